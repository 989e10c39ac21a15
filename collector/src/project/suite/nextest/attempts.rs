//! One result for each test that nextest has tried several times, or not at all.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::Turn;
use crate::profile::{Metric, Profile, Status, Test};
use crate::project::suite::Case;
use crate::project::suite::failures::{Failure, Retries};

const PASSED_ON_RETRY: &str = "It is flaky: it failed, and passed when nextest tried it again.";

/// `attempts` has each attempt of a test from its first failure on. A test that then passed counts as passed,
/// because the project has asked for retries, and keeps its heaviest failed run. A crash or a heap error stands.
pub fn join(attempts: Vec<Failure<'_>>) -> Retries<'_> {
    let (mut by_test, mut retries) = (BTreeMap::<_, Vec<Failure>>::new(), Retries::default());
    attempts.into_iter().for_each(|attempt| by_test.entry(&attempt.0.key).or_default().push(attempt));
    for mut attempts in by_test.into_values() {
        let passed = attempts.extract_if(.., |(_, it)| !it.status.is_failure()).last();
        let badness = |(_, it): &Failure| {
            (it.has_fault(), it.draft.profile.tests.last().and_then(|test| test.value(Metric::Calls)))
        };
        let Some((case, mut worst)) = attempts.into_iter().max_by_key(badness) else { continue };
        match passed {
            Some((_, mut passed)) if !worst.has_fault() => {
                passed.add_note(PASSED_ON_RETRY);
                retries.passed.push(passed.draft);
                retries.first_runs.absorb(worst.draft);
            }
            _ => {
                worst.draft.profile.tests.iter_mut().for_each(|test| test.flaky = passed.is_some());
                retries.failures.push((case, worst));
            }
        }
    }
    retries
}

/// The entries of the ignored tests among `cases` that did not run. There are none if the user's filters have left
/// out other tests, since they may exclude these too.
pub fn ignored(cases: &[&Case], ran: &Profile, turn: Turn) -> Vec<Test> {
    let ran = FxHashSet::from_iter(ran.tests.iter().map(|test| &test.key));
    let (ignored, filtered): (Vec<&Case>, Vec<&Case>) =
        cases.iter().filter(|case| !ran.contains(&case.key)).partition(|case| case.is_ignored);
    let entry =
        |case: &Case| Test { key: case.key.clone(), status: Some(Status::Ignored), ..Test::default() };
    ignored.into_iter().filter(|_| filtered.is_empty() || turn != Turn::First).map(entry).collect()
}
