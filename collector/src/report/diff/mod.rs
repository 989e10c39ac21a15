//! What changed between two profiles, and which lines caused it.
//!
//! `pair` decides which tests can be compared, `spread` whether a difference is more than the
//! test's own variation, `identity` which frames are the same function, and `search` and `align`
//! which lines are the `cause` of a difference.

mod align;
mod cause;
mod delta;
mod edits;
mod identity;
mod pair;
mod search;
mod shared;
mod spread;
mod stacks;
#[cfg(test)]
mod tests;
mod warnings;

pub use cause::{Cause, Place};
pub use delta::{Delta, METRICS};
pub use edits::Edits;
pub use pair::{Change, TestDiff, incompleteness};
pub use shared::SharedCause;
pub use spread::{CONCLUSIVE_RUNS, Range, Shift};
pub use stacks::{MatchedFrame, MatchedStack};

use anyhow::{Context, Result};

use crate::profile::Profile;
use crate::report::select;
use identity::Identities;

/// Indexes into an array that has one item for each side of a comparison.
pub const BASE: usize = 0;
pub const HEAD: usize = 1;

pub struct Diff<'a> {
    pub base: &'a Profile,
    pub head: &'a Profile,
    /// Every test of either side, sorted by key.
    pub tests: Vec<TestDiff<'a>>,
    /// Reasons to doubt the comparison as a whole, as sentences.
    pub warnings: Vec<String>,
    identities: Identities<'a>,
}

impl<'a> Diff<'a> {
    /// Compares two profiles. `edits` is how the source changed between them; the default stands
    /// for "not known".
    pub fn new(base: &'a Profile, head: &'a Profile, edits: &Edits) -> Self {
        let mut diff = Self::without_causes(base, head);
        for test in diff.tests.iter_mut().filter(|test| test.change == Change::Changed) {
            test.causes = search::causes(test, &diff.identities, edits);
        }
        diff
    }

    /// Only which tests changed, and by how much.
    pub fn without_causes(base: &'a Profile, head: &'a Profile) -> Self {
        let (tests, warnings) = (pair::tests(base, head), warnings::between(base, head));
        Self { base, head, tests, warnings, identities: Identities::new(base, head) }
    }

    /// The tests of one kind.
    pub fn with(&self, change: Change) -> impl Iterator<Item = &TestDiff<'a>> {
        self.tests.iter().filter(move |test| test.change == change)
    }

    /// The test that `wanted` names, as `--test` does: in the head, or else in the base.
    pub fn select(&self, wanted: &str) -> Result<&TestDiff<'a>> {
        let find = |profile: &'a Profile| select::select(profile, wanted).map(|index| &profile.tests[index]);
        let found = find(self.head).or_else(|error| find(self.base).map_err(|_| error))?;
        let holds =
            |test: &&TestDiff| test.head.iter().chain(&test.base).any(|&side| std::ptr::eq(side, found));
        self.tests.iter().find(holds).context("the test is on neither side")
    }

    /// The changed tests, largest change first.
    pub fn ranked(&self) -> Vec<&TestDiff<'a>> {
        let mut tests: Vec<_> = self.with(Change::Changed).collect();
        tests.sort_by_cached_key(|test| std::cmp::Reverse(test.delta().size()));
        tests
    }

    /// Each cause once, with the tests that it hit, in the order for people: those in edited
    /// lines first, then by size.
    pub fn shared_causes(&self) -> Vec<SharedCause<'_>> {
        shared::gather(&self.tests)
    }

    /// A test's trimmed stacks with their figures on both sides, matched by function.
    pub fn stacks(&self, test: &TestDiff) -> Vec<MatchedStack> {
        stacks::matched(test, &self.identities)
    }
}
