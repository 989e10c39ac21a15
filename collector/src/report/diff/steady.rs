//! What the steady lines of a test that varies prove. `docs/budgets.md` states the rule for users.

use super::align::Pair;
use super::spread::{Steady, runs_needed};
use super::{BASE, Delta, HEAD, METRICS, Range, Shift, TestDiff};
use crate::profile::{Metric, Test};

/// The test on both sides, if it varies and its sites hold every run.
pub fn runs<'a>(test: &TestDiff<'a>) -> Option<[&'a Test; 2]> {
    let sides: [&Test; 2] = [test.base?, test.head?];
    (test.varies() && sides.iter().all(|side| side.has_runs_by_site())).then_some(sides)
}

/// A line's figure in each run of one side.
fn values(pair: &Pair, side: usize, metric: Metric, runs: [&Test; 2]) -> Vec<u64> {
    let value = |run| pair[side].as_ref().map_or(0, |line| metric.of(&line.figures.in_run(run).into()));
    (0..runs[side].run_count().max(1)).map(value).collect()
}

fn median(mut values: Vec<u64>) -> i128 {
    values.sort_unstable();
    values[values.len() / 2].into()
}

pub fn line_shift(pair: &Pair, metric: Metric, runs: [&Test; 2]) -> Shift {
    let [base, head] = [BASE, HEAD].map(|side| Range::over(&values(pair, side, metric, runs), runs[side]));
    Shift::between(base, head)
}

/// The change on the steady lines. An opposite change on varying lines is deducted, since work may only have
/// moved between them.
fn net_change(pairs: &[Pair], metric: Metric, runs: [&Test; 2]) -> i128 {
    let (mut steady, mut gains, mut losses) = (0, 0, 0);
    for pair in pairs {
        let shift = line_shift(pair, metric, runs).of_usual_runs();
        let median = |side| median(values(pair, side, metric, runs));
        // A line that began or ceased to vary was changed, though its ranges may overlap.
        let is_changed = shift.base.width() == 0 || shift.head.width() == 0;
        match if is_changed { median(HEAD) - median(BASE) } else { shift.gap() } {
            by if !shift.varies() => steady += by,
            by if by > 0 => gains += by,
            by => losses += by,
        }
    }
    if steady > 0 { (steady + losses).max(0) } else { (steady + gains).min(0) }
}

pub fn of(test: &TestDiff, pairs: &[Pair], runs: [&Test; 2]) -> Steady {
    // The peak is not judged by lines, since their shares change whenever it moves to another moment.
    let is_judged = |metric: Metric| metric != Metric::Peak && test.shift(metric).is_some_and(Shift::varies);
    let uneven_lines = |metric| {
        let shifts = pairs.iter().map(|pair| line_shift(pair, metric, runs));
        shifts.filter(|shift| shift.varies() || shift.gap() != 0).count()
    };
    let lines = METRICS.into_iter().filter(|&metric| is_judged(metric)).map(uneven_lines).max();
    Steady {
        change: Delta::from_fn(|metric| is_judged(metric).then(|| net_change(pairs, metric, runs))),
        runs_needed: runs_needed(lines.unwrap_or(0)),
    }
}
