//! Merges the causes that several tests have in common, so that reports tell each once.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::{Cause, Delta, Place, TestDiff};
use crate::profile::{Metric, Origin};

pub struct SharedCause<'a> {
    /// The cause as it appears in the test that it changes most.
    pub cause: &'a Cause,
    /// The sum over the tests. Peaks do not add up, and one-time work is the same work in each test, so for
    /// those it is the largest.
    pub total: Delta,
    /// Each affected test with its own change, largest first.
    pub tests: Vec<(&'a TestDiff<'a>, Delta)>,
    /// One line of the user's can reach many lines of its dependencies. This is how many of them changed.
    pub lines: usize,
}

impl SharedCause<'_> {
    /// Whether every affected test changed only in itself or its data.
    pub fn only_inputs(&self) -> bool {
        self.tests.iter().all(|(test, _)| test.only_inputs)
    }

    /// The line to name, and the line that leads there.
    pub fn route(&self) -> (&Place, Option<&Place>) {
        if self.lines > 1 {
            (self.cause.own_line(), None)
        } else {
            (&self.cause.place, self.cause.via.as_ref())
        }
    }
}

fn combine(parts: impl Iterator<Item = Delta> + Clone, takes_largest: impl Fn(Metric) -> bool) -> Delta {
    Delta::from_fn(|metric| {
        let parts = parts.clone().filter_map(|delta| delta.get(metric));
        if takes_largest(metric) { parts.max_by_key(|by| by.abs()) } else { parts.reduce(|a, b| a + b) }
    })
}

/// `hits` are in the order of their tests.
fn share<'a>(hits: Vec<(&'a TestDiff<'a>, &'a Cause)>) -> Option<SharedCause<'a>> {
    let cause = hits.iter().map(|hit| hit.1).min_by_key(|cause| Reverse(cause.delta.size()))?;
    let of_test = |hits: &[(&'a TestDiff<'a>, &Cause)]| {
        let (sum, peak) =
            (combine(hits.iter().map(|hit| hit.1.delta), |_| false), hits[0].0.delta().get(Metric::Peak));
        let most = peak.unwrap_or(0).abs();
        (
            hits[0].0,
            Delta::from_fn(|it| {
                sum.get(it).map(|by| if it == Metric::Peak { by.clamp(-most, most) } else { by })
            }),
        )
    };
    let mut tests = Vec::from_iter(hits.chunk_by(|a, b| a.0.key == b.0.key).map(of_test));
    tests.sort_by_key(|(_, delta)| Reverse(delta.size()));
    let total = combine(tests.iter().map(|test| test.1), |metric| metric == Metric::Peak || cause.is_once);
    let lines = BTreeSet::from_iter(hits.iter().map(|hit| hit.1.place.location())).len();
    Some(SharedCause { cause, total, tests, lines })
}

/// Largest first, whether it is a cost or a saving. A cause is as large as its share of the suite's calls,
/// bytes or peaks, so that one huge block does not come after a few small calls.
pub fn gather<'a>(tests: &'a [TestDiff<'a>]) -> Vec<SharedCause<'a>> {
    let mut hits: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for test in tests {
        for cause in &test.causes {
            // A reader can change only the line that calls a dependency, so all that happens below it is one cause.
            let key = match cause.via.as_ref().filter(|_| cause.place.origin != Origin::User) {
                Some(via) => Err((via.location(), via.in_base, cause.delta.is_growth())),
                None => Ok(cause.key()),
            };
            hits.entry((key, cause.is_once)).or_default().push((test, cause));
        }
    }
    let suite = [Metric::Calls, Metric::Bytes, Metric::Peak].map(|metric| {
        let shifts = tests.iter().filter_map(|test| test.shift(metric));
        (metric, shifts.map(|shift| shift.base.high.max(shift.head.high) as f64).sum::<f64>().max(1.0))
    });
    let weight = |shared: &SharedCause| {
        suite
            .iter()
            .map(|&(metric, all)| shared.total.get(metric).unwrap_or(0).abs() as f64 / all)
            .fold(0.0, f64::max)
    };
    let mut causes = Vec::from_iter(hits.into_values().filter_map(share));
    causes.sort_by(|a, b| weight(b).total_cmp(&weight(a)).then_with(|| b.total.size().cmp(&a.total.size())));
    causes
}
