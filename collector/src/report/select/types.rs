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
pub struct Types<'t> {
    parts: SmallVec<[TypePart<'t>; 2]>,
    /// The figure is the growth of a site that does not grow. That is noise, so the types are named and ordered by
    /// the bytes that they hold.
    pub(super) go_by_live_bytes: bool,
}

#[derive(Clone, Copy, Debug)]
struct TypePart<'t> {
    type_: Option<&'t Arc<str>>,
    value: u64,
    live: u64,
}

impl<'t> Types<'t> {
    /// Adds a part, whose figure for `metric` is `value`. All parts must come from one grouper.
    pub(super) fn add(&mut self, part: &Part<'t>, metric: Metric, value: u64) {
        // A ranking by growth also lists active sites that do not grow, and those need their types too.
        if value > 0 || metric == Metric::Growth && part.figures.series.as_deref().is_some_and(is_active) {
            let address = |type_: Option<&Arc<str>>| type_.map(std::ptr::from_ref);
            let found = self.parts.binary_search_by_key(&address(part.type_), |it| address(it.type_));
            let at = found.unwrap_or_else(|at| {
                self.parts.insert(at, TypePart { type_: part.type_, value: 0, live: 0 });
                at
            });
            let sum = &mut self.parts[at];
            sum.value = sum.value.saturating_add(value);
            sum.live =
                sum.live.saturating_add(if metric == Metric::Growth { part.figures.live() } else { 0 });
        }
    }

    fn weight(&self, part: &TypePart) -> u64 {
        if self.go_by_live_bytes { part.live } else { part.value }
    }

    /// Each type with its `figure`, heaviest first.
    fn ranked(&self, figure: impl Fn(&TypePart) -> u64) -> Shares<Option<&'t str>> {
        let mut parts = self.parts.clone();
        parts.sort_by_key(|it| (Reverse(self.weight(it)), it.type_.is_none(), it.type_));
        parts.iter().map(|it| (it.type_.map(|name| &**name), figure(it))).collect()
    }

    /// Each type with its part of the figure. The one that stands for the site comes first.
    pub fn shares(&self) -> Shares<Option<&'t str>> {
        self.ranked(|part| part.value)
    }

    pub fn largest(&self) -> Option<&str> {
        self.shares().first()?.0
    }

    /// `Vec<Token>`, or `String 80%, Vec<Token> 15% and 2 more`. `None` if no type is known.
    pub fn phrase(&self) -> Option<String> {
        let shares = self.ranked(|part| self.weight(part));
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
