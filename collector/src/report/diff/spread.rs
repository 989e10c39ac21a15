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
    pub runs: usize,
}

impl Range {
    /// `None` where the source could not know the metric.
    pub fn of(test: &Test, metric: Metric) -> Option<Self> {
        let value = test.value(metric)?;
        let runs = test.runs.as_ref();
        let (low, high) = runs.and_then(|runs| runs.range(metric)).unwrap_or((value, value));
        Some(Self { low: low.min(value), high: high.max(value), runs: runs.map_or(1, |runs| runs.0.len()) })
    }

    /// A figure that does not vary.
    pub fn exactly(value: u64) -> Self {
        Self { low: value, high: value, runs: 1 }
    }

    /// The figure that a limit is held against. A test that varies is over a limit only if every run is.
    pub fn judged(self) -> u64 {
        self.low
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

    /// The signed distance between the two ranges, and 0 if they overlap.
    pub fn gap(self) -> i128 {
        i128::from(self.head.low.saturating_sub(self.base.high))
            - i128::from(self.base.low.saturating_sub(self.head.high))
    }

    /// The change that the test's own spread cannot explain.
    pub fn certain(self) -> i128 {
        match (self.certain_gap(), self.on_steady_lines) {
            _ if self.is_due_to_timing => 0,
            (0, steady) => steady,
            (gap, steady) if gap.signum() == steady.signum() && steady.abs() > gap.abs() => steady,
            (gap, _) => gap,
        }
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
        Some(self.gap()).filter(|gap| gap.abs() as f64 > margin).unwrap_or(0)
    }
}
