//! The change of a whole suite, in a few figures.

use rustc_hash::FxHashSet;

use super::{BASE, Diff, HEAD, METRICS, Shift, TestDiff};
use crate::profile::{Metric, Scope, Site, Test};

/// The suite's change in one metric. For `peak`, the tests' peaks are added up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sum {
    pub metric: Metric,
    pub by: i128,
    /// The base's figure, over all the tests that were compared.
    pub base: i128,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Total {
    /// Calls, bytes and peak, as far as they are known. If none of those changed, the first metric that did.
    pub sums: Vec<Sum>,
    pub tests: usize,
}

impl Diff<'_> {
    /// Returns `None` if no change is known in that scope.
    pub fn total(&self, scope: Scope) -> Option<Total> {
        self.totals[scope as usize].get_or_init(|| self.add_up(scope)).clone()
    }

    /// The scope in which the suite is compared, apart from tests that have one of their own.
    pub fn scope(&self) -> Scope {
        self.head.scope
    }

    /// The change in one metric, which may be 0. Returns `None` if no test can be compared in it.
    pub fn sum(&self, scope: Scope, metric: Metric) -> Option<Sum> {
        let at = METRICS.iter().position(|&it| it == metric)?;
        let known =
            Vec::from_iter(self.tests.iter().filter_map(|test| Some((test, test.shifts_in(scope)[at]?))));
        let changed = || known.iter().filter(|(_, shift)| shift.certain() != 0);
        let repeats = |tests: &mut dyn Iterator<Item = &(&TestDiff, Shift)>, side| {
            self.repeated_work(tests.map(|it| it.0), side, scope, metric)
        };
        let by = changed().map(|(_, shift)| shift.certain()).sum::<i128>();
        let base = known.iter().map(|(_, shift)| i128::from(shift.base.high)).reduce(|a, b| a + b)?;
        let by = by - repeats(&mut changed(), HEAD) + repeats(&mut changed(), BASE);
        Some(Sum { metric, by, base: base - repeats(&mut known.iter(), BASE) })
    }

    fn add_up(&self, scope: Scope) -> Option<Total> {
        let tests = Vec::from_iter(self.tests.iter().map(|test| (test, test.shifts_in(scope))));
        let has_moved = |shift: &Option<Shift>| shift.is_some_and(|it| it.certain() != 0);
        let first = (0..METRICS.len()).filter(|&at| tests.iter().any(|(_, shifts)| has_moved(&shifts[at])));
        let moved = Vec::from_iter(first.map(|at| METRICS[at]));
        let usual = [Metric::Calls, Metric::Bytes, Metric::Peak];
        let shown =
            if moved.iter().any(|metric| usual.contains(metric)) { &usual } else { moved.get(..1)? };

        let sums = shown.iter().filter_map(|&metric| self.sum(scope, metric)).collect();
        let changed =
            tests.iter().filter(|(test, shifts)| !test.is_one_time_work() && shifts.iter().any(has_moved));
        Some(Total { sums, tests: FxHashSet::from_iter(changed.map(|(test, _)| test.owner())).len() })
    }

    /// By how much the sum over `tests` is too high, because each of them does the same one-time work again.
    fn repeated_work<'t>(
        &self,
        tests: impl Iterator<Item = &'t TestDiff<'t>>,
        side: usize,
        scope: Scope,
        metric: Metric,
    ) -> i128 {
        if !matches!(metric, Metric::Calls | Metric::Bytes) {
            return 0;
        }
        let tests = tests.filter_map(|test| [test.base, test.head][side]);
        let tests = tests.filter(|test| test.all_calls().sites.iter().any(|site| site.once));
        let is_wanted = |site: &Site| site.once && (scope == Scope::All || site.library);
        let tests = Vec::from_iter(tests.map(|test| test.all_calls().narrowed(is_wanted)));
        let of = |test: &Test| test.sites.iter().map(|site| i128::from(metric.of(site))).sum::<i128>();
        let once = [self.base, self.head][side].stored.one_time_work(&tests);
        tests.iter().map(of).sum::<i128>() - of(&once)
    }
}
