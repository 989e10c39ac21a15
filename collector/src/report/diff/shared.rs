//! Merges the causes that several tests have in common, so that reports tell each once.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{Cause, Delta, TestDiff};
use crate::profile::Metric;

pub struct SharedCause<'a> {
    /// The cause as it appears in the test that it changes most.
    pub cause: &'a Cause,
    /// The sum over the tests. Peaks do not add up, so for `peak` it is the largest.
    pub total: Delta,
    /// Each affected test with its own instance of the cause, largest change first.
    pub tests: Vec<(&'a TestDiff<'a>, &'a Cause)>,
}

impl SharedCause<'_> {
    /// Whether every affected test changed only in itself or its data.
    pub fn only_inputs(&self) -> bool {
        self.tests.iter().all(|(test, _)| test.only_inputs)
    }
}

pub fn gather<'a>(tests: &'a [TestDiff<'a>]) -> Vec<SharedCause<'a>> {
    let mut hits: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for test in tests {
        for cause in &test.causes {
            hits.entry(cause.key()).or_default().push((test, cause));
        }
    }
    let share = |mut tests: Vec<(&'a TestDiff<'a>, &'a Cause)>| {
        tests.sort_by_key(|(_, cause)| Reverse(cause.delta.size()));
        let total = Delta::from_fn(|metric| {
            let parts = tests.iter().filter_map(|(_, cause)| cause.delta.get(metric));
            if metric == Metric::Peak { parts.max_by_key(|by| by.abs()) } else { parts.reduce(|a, b| a + b) }
        });
        SharedCause { cause: tests[0].1, total, tests }
    };
    let mut causes: Vec<_> = hits.into_values().map(share).collect();
    causes.sort_by_cached_key(|shared| {
        Reverse((shared.tests.iter().any(|(_, cause)| cause.is_edited()), shared.total.size()))
    });
    causes
}
