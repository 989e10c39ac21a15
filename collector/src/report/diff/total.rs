//! The change of a whole suite as one figure.

use rustc_hash::FxHashSet;

use super::{Diff, METRICS, Shift};
use crate::profile::{Metric, Scope};

/// The suite's change in the first of [`METRICS`] that changed in any test.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Total {
    pub metric: Metric,
    /// The sum over the tests that changed. Peaks do not add up, so for `peak` it is the largest.
    pub by: i128,
    /// The base's figure for the same tests.
    pub base: i128,
    pub tests: usize,
    /// How many of the changed tests went up.
    pub grown: usize,
}

impl Diff<'_> {
    /// Returns `None` if no change is known in that scope.
    pub fn total(&self, scope: Scope) -> Option<Total> {
        let tests: Vec<_> = self.tests.iter().map(|test| (test, test.shifts_in(scope))).collect();
        METRICS.into_iter().enumerate().find_map(|(at, metric)| {
            let moved = || {
                tests.iter().filter_map(|(test, all)| Some((test, all[at].filter(|it| it.certain() != 0)?)))
            };
            let parts = moved().map(|(_, shift)| (shift.certain(), i128::from(shift.base.high)));
            let (by, base) = match metric {
                Metric::Peak => parts.max_by_key(|(by, _)| by.abs())?,
                _ => parts.reduce(|a, b| (a.0 + b.0, a.1 + b.1))?,
            };
            let count = |is_wanted: fn(Shift) -> bool| {
                FxHashSet::from_iter(moved().filter(|it| is_wanted(it.1)).map(|(test, _)| test.owner())).len()
            };
            Some(Total { metric, by, base, tests: count(|_| true), grown: count(|it| it.certain() > 0) })
        })
    }
}
