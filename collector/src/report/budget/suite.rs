//! The sums over a suite's tests, which `[suite]` has budgets for.

use crate::profile::Metric;
use crate::report::diff::{Range, Shift, TestDiff};
use crate::report::select::SelectedTest;

/// The sum of what each test's own limits are held against. `None` if some test does not know the metric.
pub fn total<'a>(tests: impl Iterator<Item = &'a SelectedTest<'a>>, metric: Metric) -> Option<Range> {
    let mut figures = tests.map(|test| Range::of(test, metric).map(Range::judged));
    figures.try_fold(0_u64, |sum, figure| Some(sum.saturating_add(figure?))).map(Range::exactly)
}

/// The net growth that no test's own spread explains, and the figure that a percentage is of. `None` if
/// some test cannot be compared in the metric.
pub fn growth(tests: &[&TestDiff], metric: Metric) -> Option<(Shift, u64)> {
    let (mut by, mut base) = (0_i128, 0_u64);
    for test in tests {
        let (shift, own_base) = test.growth(metric)?;
        by += if test.is_excused() { 0 } else { shift.certain() };
        base = base.saturating_add(own_base);
    }
    let head = u64::try_from((i128::from(base) + by).max(0)).unwrap_or(u64::MAX);
    Some((Shift::between(Range::exactly(base), Range::exactly(head)), base))
}
