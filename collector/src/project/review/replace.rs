//! Puts a fresh run of some tests in the place of their earlier one, without losing evidence.

use super::reruns::{self, Keys};
use crate::profile::{Metric, Profile, Test};
use crate::report::diff::HEAD;

/// The keys of the tests that produce these entries. A child process's entry maps to its test.
pub fn keys<'a>(tests: impl IntoIterator<Item = &'a Test>) -> Keys {
    tests.into_iter().map(Test::owner).collect()
}

/// Replaces tests of one side with their complete, passed runs in `again`, and returns their keys. A run that
/// has evidence which the new one may lack stays.
pub fn replace(sides: &mut [Profile; 2], side: usize, mut again: Profile) -> Keys {
    let profile = &mut sides[side];
    reruns::keep_faults(profile, &again, reruns::STANDS_IN_REVIEW[side]);
    let loses_evidence = |new: &Test| {
        profile.namesake(new).is_some_and(|old| {
            let has_more = |metric| old.value(metric) > new.value(metric);
            let may_be_worse = old.changes_files || old.flaky && side == HEAD;
            !old.errors.is_empty() || may_be_worse && (has_more(Metric::Calls) || has_more(Metric::Bytes))
        })
    };
    let is_usable = reruns::is_usable(&again);
    let replaced = keys(
        again.tests.iter().filter(|test| test.parent.is_none() && is_usable(test) && !loses_evidence(test)),
    );
    again.tests.retain(|test| replaced.contains(&test.owner()));
    reruns::substitute(profile, again);
    replaced
}
