//! Whether a test's own spread could hide growth on a line that the change wrote.

use crate::profile::Metric;
use crate::report::diff::TestDiff;
use crate::report::select::wording::unit;
use crate::support::text::grouped;

/// By how much more than is certain the test may have grown.
pub fn growth(compared: &TestDiff, metric: Metric) -> u64 {
    let shift = compared.growth(metric).filter(|_| compared.blind_spot.is_some());
    shift.map_or(0, |(shift, _)| u64::try_from(shift.most() - shift.certain()).unwrap_or(0))
}

/// Why a budget for `metric` has no verdict, if the spread of one of the tests bears on it.
pub fn reason<'a>(tests: impl IntoIterator<Item = &'a TestDiff<'a>>, metric: Metric) -> Option<String> {
    let amounts = tests.into_iter().map(|test| (growth(test, metric), &test.blind_spot));
    let (by, Some(line)) = amounts.max().filter(|&(by, _)| by > 0)? else { return None };
    Some(format!(
        "the calls through the edited line {line} vary from run to run, which could hide {} more {}; seed the \
         random input, or allow that much growth in a [[test]] entry",
        grouped(by),
        unit(metric, by)
    ))
}
