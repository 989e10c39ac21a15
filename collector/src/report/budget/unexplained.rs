//! Whether memory that the recording does not explain could break a budget that the recorded figures keep.

use crate::profile::{Metric, Test, Unexplained};
use crate::report::diff::TestDiff;
use crate::support::text::size;

/// The unexplained memory of unchanged code differs by less than this from run to run.
const JITTER_BYTES: u64 = 1 << 20;

/// By how much a test may have grown unseen. Where the base has nothing unexplained, it may still have had noise.
pub fn growth(compared: &TestDiff, metric: Metric) -> u64 {
    let [base, head] =
        [compared.base, compared.head].map(|side| side.map_or(0, |it| it.unexplained_in(metric)));
    let may_have_grown = head > base.max(Unexplained::NOISE_BYTES).saturating_add(JITTER_BYTES);
    if may_have_grown { head - base } else { 0 }
}

/// Why a budget for `metric` has no verdict, if the tests have unexplained memory that bears on it.
pub fn reason<'a>(tests: impl IntoIterator<Item = &'a Test>, metric: Metric) -> Option<String> {
    let bytes = tests.into_iter().map(|test| test.unexplained_in(metric)).fold(0, u64::saturating_add);
    (bytes > 0).then(|| {
        format!(
            "{} of resident memory is unexplained, and could break the budget for {}",
            size(bytes),
            metric.name()
        )
    })
}
