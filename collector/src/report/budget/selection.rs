//! Which calls each test is reported and judged by: what the budget file and the flags say.

use rustc_hash::FxHashMap;

use super::Budgets;
use crate::profile::{Profile, Status, Test, TestKey};
use crate::report::diff::{self, BASE, HEAD};
use crate::report::select::{self, Narrowing, Query, SelectedProfile};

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
        self.select(profile, &profile.tests.iter().collect::<Vec<_>>(), |_| None)
    }

    /// Selects from the base and the head. A renamed test gets the query of its new name on both sides.
    pub fn of_both<'p>(&self, base: &'p Profile, head: &'p Profile) -> [SelectedProfile<'p>; 2] {
        let pairs =
            Vec::from_iter(diff::matches(base, head).into_iter().filter_map(|[old, new]| Some([old?, new?])));
        let is_whole_run = |test: &&Test| test.status.is_none_or(|status| status == Status::Passed);
        [(BASE, base), (HEAD, head)].map(|(side, profile)| {
            let by_key = FxHashMap::from_iter(pairs.iter().map(|pair| (&pair[side].key, *pair)));
            // A test that only one side has run would make its statics look new, or gone.
            let compared = pairs.iter().filter(|pair| pair.iter().all(is_whole_run)).map(|pair| pair[side]);
            self.select(profile, &Vec::from_iter(compared), |test| by_key.get(&test.key).copied())
        })
    }

    /// `pair_of` gives a test on both sides. One-time work is gathered from the `compared` tests.
    fn select<'p>(
        &self,
        profile: &'p Profile,
        compared: &[&'p Test],
        pair_of: impl Fn(&Test) -> Option<[&'p Test; 2]>,
    ) -> SelectedProfile<'p> {
        let only_recurring = self.budgets.is_some_and(Budgets::judges_one_time_work);
        let query_for = |test: &Test| {
            let pair = pair_of(test);
            let shares_peak = pair.is_some_and(|pair| pair.iter().any(|side| !side.coverage.own_peaks));
            let owner = pair.map_or(test, |pair| pair[HEAD]).owner();
            (self.query(Some(&owner)), Narrowing { only_recurring, shares_peak })
        };
        let with_figures = compared.iter().copied().filter(|test| test.coverage.calls);
        let one_time_work = only_recurring.then(|| profile.one_time_work(with_figures));
        select::narrow(profile, &self.query(None), query_for, one_time_work)
    }
}
