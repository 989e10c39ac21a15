//! Which calls each test is reported and judged by: what the budget file and the flags say.

use rustc_hash::FxHashMap;

use super::Budgets;
use crate::profile::{Profile, TestKey};
use crate::report::diff;
use crate::report::select::{self, Query, SelectedProfile};

/// Combines the budget file's queries with the command line's. Budgets must be checked only against profiles
/// that were selected by this.
#[derive(Clone, Copy)]
pub struct Selection<'a> {
    pub budgets: Option<&'a Budgets>,
    /// The flags override the keys of `[default]`, but not those of a `[[test]]`.
    pub flags: &'a Query,
}

impl Selection<'_> {
    fn query(&self, key: Option<&TestKey>) -> Query {
        self.budgets.map_or_else(|| self.flags.clone(), |budgets| budgets.query(key, self.flags))
    }

    pub fn of<'p>(&self, profile: &'p Profile) -> SelectedProfile<'p> {
        select::narrow(profile, &self.query(None), |key| self.query(Some(key)))
    }

    /// Selects from the base and the head. A renamed test gets the query of its new name on both sides.
    pub fn of_both<'p>(&self, base: &'p Profile, head: &'p Profile) -> [SelectedProfile<'p>; 2] {
        let matches = diff::matches(base, head).into_iter();
        let in_head: FxHashMap<_, _> =
            matches.filter_map(|[old, new]| Some((&old?.key, &new?.key))).collect();
        let query = |key: &TestKey| self.query(Some(in_head.get(key).copied().unwrap_or(key)));
        [select::narrow(base, &self.query(None), query), self.of(head)]
    }
}
