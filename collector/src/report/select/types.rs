//! The types behind one figure. A line in generic code, or one that calls other code, has several.

use std::cmp::Reverse;
use std::sync::Arc;

use smallvec::SmallVec;

use super::Part;
use super::growth::is_active;
use crate::profile::Metric;

pub const UNKNOWN_TYPE: &str = "(unknown type)";
const TYPES_NAMED: usize = 2;

/// Types with their parts of a figure. Most figures have one or two.
pub type Shares<T> = SmallVec<[(T, u64); 2]>;

/// Each type's share of the figure. `None` stands for blocks of unknown type.
#[derive(Clone, Debug, Default)]
pub struct Types<'t>(Shares<Option<&'t Arc<str>>>);

impl<'t> Types<'t> {
    /// Adds a part, whose figure for `metric` is `value`. All parts must come from one grouper.
    pub(super) fn add(&mut self, part: &Part<'t>, metric: Metric, value: u64) {
        // A ranking by growth also lists active sites that do not grow, and those need their types too.
        if value > 0 || metric == Metric::Growth && part.figures.series.as_deref().is_some_and(is_active) {
            let address = |type_: Option<&Arc<str>>| type_.map(std::ptr::from_ref);
            match self.0.binary_search_by_key(&address(part.type_), |&(type_, _)| address(type_)) {
                Ok(at) => self.0[at].1 = self.0[at].1.saturating_add(value),
                Err(at) => self.0.insert(at, (part.type_, value)),
            }
        }
    }

    /// Each type with its share, largest first.
    pub fn shares(&self) -> Shares<Option<&'t str>> {
        let mut shares: Shares<_> =
            self.0.iter().map(|(type_, value)| (type_.map(|it| &**it), *value)).collect();
        shares.sort_by_key(|&(type_, value)| (Reverse(value), type_.is_none(), type_));
        shares
    }

    pub fn largest(&self) -> Option<&str> {
        self.shares().first()?.0
    }

    /// `Vec<Token>`, or `String 80%, Vec<Token> 15% and 2 more`. `None` if no type is known.
    pub fn phrase(&self) -> Option<String> {
        let shares = self.shares();
        if let [] | [_] = shares[..] {
            return self.largest().map(str::to_owned);
        }
        let total: u128 = shares.iter().map(|&(_, value)| u128::from(value)).sum();
        if total == 0 {
            let named = shares.iter().take(TYPES_NAMED).map(|&(type_, _)| type_.unwrap_or(UNKNOWN_TYPE));
            return Some(named.collect::<Vec<_>>().join(", "));
        }
        let named = shares.iter().take(TYPES_NAMED).map(|&(type_, value)| {
            let percent = Some(u128::from(value) * 100 / total).filter(|&percent| percent > 0);
            let percent = percent.map_or_else(|| "under 1".into(), |percent| percent.to_string());
            format!("{} {percent}%", type_.unwrap_or(UNKNOWN_TYPE))
        });
        let more =
            Some(shares.len() - TYPES_NAMED).filter(|&more| more > 0).map(|it| format!(" and {it} more"));
        Some(format!("{}{}", named.collect::<Vec<_>>().join(", "), more.unwrap_or_default()))
    }
}
