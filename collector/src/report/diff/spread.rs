//! Telling a change from a test's own variation. `docs/budgets.md` states the rule for users.

use super::Delta;
use crate::profile::{Metric, Test};

/// With this many runs on each side, ranges that do not overlap need no further margin. If nothing changed,
/// every order of the 24 values is equally likely, whatever their distribution, and only one order in C(24,
/// 12) = 2,704,156 puts all of the head's on top.
pub const CONCLUSIVE_RUNS: usize = 12;
/// A timed figure has changed once it differs by one part in this many.
pub const TIMED_MARGIN: i128 = 5;
/// With fewer runs on a side, a range says little about the true spread, so the margin is multiplied by
/// [`FEW_RUNS_FACTOR`].
const FEW_RUNS: usize = 5;
const FEW_RUNS_FACTOR: f64 = 4.0;

/// How many runs each side needs to keep the false-alarm rate of [`CONCLUSIVE_RUNS`], when `uneven_lines`
/// lines are not the same in all runs. Each such line, and the test's total, is one more chance of a false
/// alarm.
pub fn runs_needed(uneven_lines: usize) -> usize {
    // The count is doubled, since a test that stops at `CONCLUSIVE_RUNS` has already had one such chance.
    let wanted = if uneven_lines > 1 { 2.0 * (uneven_lines as f64 + 1.0) } else { 1.0 };
    let (mut runs, mut rarer) = (CONCLUSIVE_RUNS, 1.0);
    while rarer < wanted {
        runs += 1;
        // This factor is C(2n, n) divided by C(2n - 2, n - 1).
        rarer *= (4 * runs - 2) as f64 / runs as f64;
    }
    runs
}

/// What the steady lines prove in a test whose totals vary.
#[derive(Clone, Copy, Debug)]
pub struct Steady {
    /// The net change of the lines that gave one figure in every run of each side.
    pub change: Delta,
    /// With fewer runs on a side than this, `change` may be due to chance.
    pub runs_needed: usize,
}

impl Default for Steady {
    fn default() -> Self {
        Self { change: Delta::default(), runs_needed: CONCLUSIVE_RUNS }
    }
}

/// The values of one metric over a test's runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    pub low: u64,
    pub high: u64,
    /// How many runs passed.
    pub runs: usize,
    /// The lowest and highest value of the runs that are samples of the same thing. That leaves out those that
    /// failed, and a first run that stands apart because the later ones found what it left on disk.
    usual: (u64, u64),
    judged: u64,
}

fn bounds(values: &[u64]) -> Option<(u64, u64)> {
    Some((*values.iter().min()?, *values.iter().max()?))
}

/// The bounds of the later values, if the first is too far from them to be more of the same.
fn bounds_after_distant_first(values: &[u64]) -> Option<(u64, u64)> {
    let (&first, later) = values.split_first()?;
    let (low, high) = bounds(later)?;
    let distance = first.saturating_sub(high).max(low.saturating_sub(first));
    (distance as f64 > FEW_RUNS_FACTOR * (high - low) as f64).then_some((low, high))
}

impl Range {
    /// `None` where the source could not know the metric.
    pub fn of(test: &Test, metric: Metric) -> Option<Self> {
        let first = test.value(metric)?;
        let Some(runs) = &test.runs else { return Some(Self::exactly(first)) };
        let values = Vec::from_iter(runs.0.iter().map(|run| run.get(metric).unwrap_or(first)));
        let range = Self::over(&values, test);
        Some(Self { low: range.low.min(first), high: range.high.max(first), ..range })
    }

    /// `values` has a figure for each run of `test`, in their order.
    pub(super) fn over(values: &[u64], test: &Test) -> Self {
        let (low, high) = bounds(values).unwrap_or_default();
        let passed = values.iter().enumerate().filter(|(run, _)| !test.failed_runs.contains(run));
        let passed = Vec::from_iter(passed.map(|(_, &value)| value));
        let later = bounds_after_distant_first(&passed).filter(|_| test.changes_files);
        let usual = later.or(bounds(&passed)).unwrap_or((low, high));
        let may_be_cold = test.changes_files && values.iter().skip(1).all(|&later| later < high);
        let judged = if may_be_cold || !test.failed_runs.is_empty() { high } else { low };
        Self { low, high, runs: passed.len(), usual, judged }
    }

    /// A figure that does not vary.
    pub fn exactly(value: u64) -> Self {
        Self { low: value, high: value, runs: 1, usual: (value, value), judged: value }
    }

    /// The figure that a limit is held against. A test that merely varies is over a limit only if every run
    /// is. The worst run counts if the test failed in some, or if it changes files and did most in its first.
    pub fn judged(self) -> u64 {
        self.judged
    }

    /// The range without failed runs, and without a first run that stands apart.
    pub fn of_usual_runs(self) -> Self {
        Self { low: self.usual.0, high: self.usual.1, ..self }
    }

    /// Whether the highest value is that of a failed run, or of a first run that stands apart.
    pub fn is_highest_unusual(self) -> bool {
        self.high > self.usual.1
    }

    pub fn width(self) -> u64 {
        self.high - self.low
    }

    fn relative_width(self) -> f64 {
        self.width() as f64 / self.high.max(1) as f64
    }
}

/// One metric of one test, before and after.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shift {
    pub base: Range,
    pub head: Range,
    /// The change that the steady lines prove, in a test that varies.
    pub on_steady_lines: i128,
    /// The difference may be due to timing alone. Either this is a share of a peak that did not itself move
    /// the same way, or it is `lag`, `drag` or `void` and moved by less than [`TIMED_MARGIN`] allows.
    pub is_due_to_timing: bool,
}

impl Shift {
    pub fn between(base: Range, head: Range) -> Self {
        Self { base, head, on_steady_lines: 0, is_due_to_timing: false }
    }

    pub fn varies(self) -> bool {
        self.base.width() > 0 || self.head.width() > 0
    }

    /// The same comparison without failed runs, and without a first run that stands apart.
    pub(super) fn of_usual_runs(self) -> Self {
        Self { base: self.base.of_usual_runs(), head: self.head.of_usual_runs(), ..self }
    }

    /// The signed distance between the two sides, and 0 if their ranges overlap.
    pub fn gap(self) -> i128 {
        self.with_unusual_runs(self.usual_gap())
    }

    /// The largest growth that the usual runs leave possible: from the base's lowest to the head's highest.
    pub fn most(self) -> i128 {
        i128::from(self.head.usual.1) - i128::from(self.base.usual.0)
    }

    fn usual_gap(self) -> i128 {
        let Self { base, head, .. } = self.of_usual_runs();
        i128::from(head.low.saturating_sub(base.high)) - i128::from(base.low.saturating_sub(head.high))
    }

    /// A failed run, or a first run that stands apart, cannot be repeated. So if that is the head's highest,
    /// it is set against the base's highest, and the worse of that change and `usual` counts.
    fn with_unusual_runs(self, usual: i128) -> i128 {
        let by = i128::from(self.head.high) - i128::from(self.base.high);
        let spread = self.base.of_usual_runs().width() as f64 + self.head.of_usual_runs().width() as f64;
        match by {
            _ if !self.head.is_highest_unusual() || by.abs() as f64 <= FEW_RUNS_FACTOR * spread => usual,
            1.. => by.max(usual),
            _ if usual == 0 && self.base.is_highest_unusual() => by,
            _ => usual,
        }
    }

    /// The change that the test's own spread cannot explain.
    pub fn certain(self) -> i128 {
        let usual = match (self.of_usual_runs().certain_gap(), self.on_steady_lines) {
            _ if self.is_due_to_timing => return 0,
            (0, steady) => steady,
            (gap, steady) if gap.signum() == steady.signum() && steady.abs() > gap.abs() => steady,
            (gap, _) => gap,
        };
        self.with_unusual_runs(usual)
    }

    fn certain_gap(self) -> i128 {
        let factor = match self.base.runs.min(self.head.runs) {
            CONCLUSIVE_RUNS.. => 0.0,
            FEW_RUNS.. => 1.0,
            _ => FEW_RUNS_FACTOR,
        };
        // The spread is relative, since a change that multiplies the work multiplies its spread too.
        let spread = self.base.relative_width() + self.head.relative_width();
        let margin = factor * spread * self.base.high.min(self.head.high) as f64;
        Some(self.usual_gap()).filter(|gap| gap.abs() as f64 > margin).unwrap_or(0)
    }
}
