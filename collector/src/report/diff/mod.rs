//! What changed between two profiles, and which lines caused it.
//!
//! `matching` finds each test's base, and `pair` compares the two unless there is an `obstacle`. `spread`
//! says whether a difference is more than the test's own variation, and `steady` does the same line by line.
//! `identity` tells which frames are the same function. `search`, `align` and `reserve` find the lines that
//! are the `cause` of a difference, `shared` merges those across tests, and `total` sums up. `blind_spots` are
//! the edited lines on which a test's variation could hide a difference.

mod align;
mod blind_spots;
mod cause;
mod delta;
mod edits;
mod identity;
mod matching;
mod obstacle;
mod pair;
mod reserve;
mod search;
mod shared;
mod spread;
mod stacks;
mod steady;
#[cfg(test)]
mod tests;
mod total;
mod warnings;

pub use cause::{Cause, CauseKey, Place};
pub use delta::{Delta, METRICS, USUAL_METRICS};
pub use edits::{Edits, Impact};
pub use matching::matches;
pub use obstacle::{Obstacle, incompleteness};
pub use pair::{Change, TestDiff};
pub use shared::SharedCause;
pub use spread::{Range, Shift};
pub use stacks::{CallNode, MatchedStep};
pub use total::{Sum, Total};

use std::borrow::Cow;
use std::cell::OnceCell;

use anyhow::Result;
use rustc_hash::FxHashSet;

use crate::profile::Metric;
use crate::report::select::errors::{self, LineError};
use crate::report::select::{self, SelectedProfile, View};
use identity::Sides;

/// Indexes into an array that has one item for each side of a comparison.
pub const BASE: usize = 0;
pub const HEAD: usize = 1;

pub struct Diff<'a> {
    pub base: &'a SelectedProfile<'a>,
    pub head: &'a SelectedProfile<'a>,
    /// Every test of either side, sorted by key.
    pub tests: Vec<TestDiff<'a>>,
    /// Reasons to doubt the comparison as a whole, as sentences.
    pub warnings: Vec<String>,
    sides: Sides<'a>,
    /// The suite's change in all calls and in the library's, once it has been worked out.
    totals: [OnceCell<Option<Total>>; 2],
}

impl<'a> Diff<'a> {
    /// Compares two profiles. `edits` says how the source changed between them; pass the default if that is
    /// not known.
    pub fn new(base: &'a SelectedProfile<'a>, head: &'a SelectedProfile<'a>, edits: &Edits) -> Self {
        Self::with_timed_metric(base, head, edits, None)
    }

    /// Like [`Self::new`], and also compares `timed`, if that is `lag`, `drag` or `void`. Those differ in
    /// every run, so they are compared only on request.
    pub fn with_timed_metric(
        base: &'a SelectedProfile<'a>,
        head: &'a SelectedProfile<'a>,
        edits: &Edits,
        timed: Option<Metric>,
    ) -> Self {
        let mut diff = Self::of_totals(base, head, timed);
        let explain = |test: &mut TestDiff| {
            if matches!(test.change, Change::Changed | Change::Unstable) {
                search::explain(test, &diff.sides, edits);
            }
        };
        for test in &mut diff.tests {
            explain(test);
            test.only_inputs =
                test.change == Change::Changed && test.head.is_some_and(|head| edits.spares_library_of(head));
            // If the test itself is as it was, then whatever else grew is the change's doing too.
            let is_unedited = test.head.is_some_and(|head| edits.spares_code_of(head));
            let Some(mut all) = is_unedited.then(|| test.widened()).flatten() else { continue };
            let own = test.delta();
            let grew_more = |all: &TestDiff| {
                all.delta().moved().any(|(metric, by)| by > own.get(metric).unwrap_or(0).max(0))
            };
            // Only in a test that varies can the lines show a change that its totals do not.
            if all.varies() || grew_more(&all) {
                explain(&mut all);
            }
            if grew_more(&all) {
                let within_library = std::mem::replace(test, all);
                test.within_library = Some(Box::new(within_library));
            }
        }
        blind_spots::mark(&mut diff.tests, head.stored, edits);
        diff
    }

    /// Finds only which tests' totals changed, and by how much.
    pub fn without_causes(base: &'a SelectedProfile<'a>, head: &'a SelectedProfile<'a>) -> Self {
        Self::of_totals(base, head, None)
    }

    fn of_totals(
        base: &'a SelectedProfile<'a>,
        head: &'a SelectedProfile<'a>,
        timed: Option<Metric>,
    ) -> Self {
        let (tests, warnings) = (pair::tests(base, head, timed), warnings::between(base, head));
        Self { base, head, tests, warnings, sides: identity::sides(base, head), totals: Default::default() }
    }

    /// The causes of a test's change in all of its calls, even if it is compared in the library scope.
    pub fn causes_in_all_calls<'t>(&self, test: &'t TestDiff<'a>, edits: &Edits) -> Cow<'t, [Cause]> {
        let counts = |test: &TestDiff| [Metric::Calls, Metric::Bytes].map(|metric| test.delta().get(metric));
        match test.widened().filter(|all| test.causes.is_empty() || counts(all) != counts(test)) {
            Some(mut all) => {
                search::explain(&mut all, &self.sides, edits);
                Cow::Owned(all.causes)
            }
            None => Cow::Borrowed(&test.causes),
        }
    }

    /// The tests with this kind of change.
    pub fn with(&self, change: Change) -> impl Iterator<Item = &TestDiff<'a>> {
        self.tests.iter().filter(move |test| test.change == change)
    }

    /// Keeps the tests that `--test` picks, by their names in either side.
    pub fn select(&mut self, wanted: &str) -> Result<()> {
        let keys = |profile: &'a SelectedProfile<'a>| -> Result<FxHashSet<_>> {
            Ok(select::select(profile.stored, wanted)?.into_iter().map(|at| &profile.tests[at].key).collect())
        };
        let (in_base, in_head) = match (keys(self.base), keys(self.head)) {
            (Err(_), Err(error)) => return Err(error),
            (base, head) => (base.unwrap_or_default(), head.unwrap_or_default()),
        };
        self.totals = Default::default();
        self.tests.retain(|test| {
            test.head.is_some_and(|it| in_head.contains(&it.key))
                || test.base.is_some_and(|it| in_base.contains(&it.key))
        });
        Ok(())
    }

    /// Which calls were compared, as a sentence, unless it is all of them.
    pub fn selection(&self) -> Option<String> {
        self.head.calls.as_ref().map(|calls| format!("Compared by {calls}."))
    }

    /// The head's heap errors, each with the labels of the tests that have it.
    pub fn errors(&self) -> Vec<(LineError<'_>, Vec<&str>)> {
        let tests = self.tests.iter().filter_map(|test| Some((test.label.as_str(), &**test.head?)));
        errors::across(&self.sides[HEAD].view, tests)
    }

    /// The changed tests, largest change first.
    pub fn ranked(&self) -> Vec<&TestDiff<'a>> {
        let mut tests: Vec<_> = self.with(Change::Changed).collect();
        tests.sort_by_cached_key(|test| std::cmp::Reverse(test.delta().size()));
        tests
    }

    /// Each cause once, with the tests that it hit, largest first.
    pub fn shared_causes(&self) -> Vec<SharedCause<'_>> {
        shared::gather(&self.tests)
    }

    /// The trimmed stacks of the base and of the head.
    pub fn views(&self) -> [&View<'a>; 2] {
        self.sides.each_ref().map(|side| &side.view)
    }
}
