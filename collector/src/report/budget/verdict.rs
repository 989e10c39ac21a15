//! What came of holding a profile or a diff against the budgets.

use rustc_hash::FxHashSet;

use super::amount::Amount;
use crate::profile::{Metric, Origin, Recording, TestKey};
use crate::report::diff::{Place, Range, Shift};
use crate::report::select::wording::unit;
use crate::support::text::{counted, grouped};

#[derive(Clone, Copy, Debug)]
pub enum Excess {
    Max { value: Range, max: u64 },
    Growth { shift: Shift, allowed: Amount },
}

/// The label of the sum over the tests.
pub(super) const SUITE: &str = "(the suite)";

/// What a budget is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    Test,
    OneTimeWork,
    Suite,
}

/// A budget that could not be checked.
#[derive(Clone, Debug)]
pub struct Unjudged {
    pub subject: Subject,
    pub label: String,
    pub reason: String,
}

/// Growth that is over a `growth` budget and breaks none, because it is within the floor.
#[derive(Clone, Debug)]
pub struct Tolerated {
    pub label: String,
    pub metric: Metric,
    pub by: i128,
}

/// One test over one of its budgets.
#[derive(Clone, Debug)]
pub struct Breach {
    pub subject: Subject,
    /// The test's key. For a binary that a test spawned, it is the key of that test.
    pub key: TestKey,
    /// The key of the entry itself, whether that is a test or a spawned binary.
    pub own_key: TestKey,
    pub label: String,
    pub metric: Metric,
    pub excess: Excess,
    /// The line that grew most, or else the one that holds most.
    pub place: Option<Place>,
    /// As in [`Cause::via`](crate::report::diff::Cause::via).
    pub via: Option<Place>,
    /// How much of the growth is that of [`Self::own_line`].
    pub rise: Option<i128>,
}

impl Breach {
    /// As in [`Cause::own_line`](crate::report::diff::Cause::own_line).
    pub fn own_line(&self) -> Option<&Place> {
        let place = self.place.as_ref()?;
        self.via.as_ref().filter(|_| place.origin != Origin::User).or(Some(place))
    }

    pub fn is_growth(&self) -> bool {
        matches!(self.excess, Excess::Growth { .. })
    }
}

/// The variants are ordered from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Kept,
    /// The recorded figures cannot show whether some budget was kept.
    NoVerdict,
    /// A budget was broken, or a test that has one failed.
    Broken,
}

#[derive(Debug, Default)]
pub struct Verdict {
    /// The labels of the tests for which every budget could be checked.
    pub held: Vec<String>,
    /// A budget of the suite or of one-time work could be checked.
    pub held_sums: bool,
    /// The tests that keep a budget only because their growth was accepted.
    pub accepted: FxHashSet<TestKey>,
    pub breaches: Vec<Breach>,
    pub tolerated: Vec<Tolerated>,
    pub unjudged: Vec<Unjudged>,
    /// The labels of the tests that have a budget and failed.
    pub failed: Vec<String>,
    /// The labels of the tests that have a budget and are flaky.
    pub flaky: Vec<String>,
    pub warnings: Vec<String>,
}

impl Verdict {
    pub fn outcome(&self) -> Outcome {
        if !self.breaches.is_empty() || !self.failed.is_empty() {
            Outcome::Broken
        } else if !self.unjudged.is_empty() {
            Outcome::NoVerdict
        } else {
            Outcome::Kept
        }
    }

    /// Whether `alloc-flame accept` could allow some breach.
    pub fn has_growth_to_accept(&self) -> bool {
        self.breaches.iter().any(Breach::is_growth)
    }

    /// A partition that a stored profile lacks may be over budget, so such a profile never passes.
    pub fn doubt_missing_partitions(&mut self, recording: &Recording) {
        if let Some(partition) = &recording.partition {
            let (held, of) = (partition.parts.len(), partition.of);
            let reason = format!(
                "only {held} of the {of} partitions are here; join them all with `alloc-flame merge`"
            );
            self.unjudged.push(Unjudged { subject: Subject::Suite, label: SUITE.to_owned(), reason });
        }
    }

    /// The verdict as a phrase.
    pub fn summary(&self) -> String {
        let mut parts = Vec::new();
        let tests = |count: usize| counted(count as u64, "test");
        // `3 tests and the suite`, or `None` if there are no subjects.
        let list = |subjects: Vec<Subject>| {
            let count = |subject| subjects.iter().filter(|&&it| it == subject).count();
            let words = [
                (count(Subject::Test), tests(count(Subject::Test))),
                (count(Subject::OneTimeWork), "one-time work".to_owned()),
                (count(Subject::Suite), "the suite".to_owned()),
            ];
            words
                .into_iter()
                .filter(|it| it.0 > 0)
                .map(|it| it.1)
                .reduce(|all, next| format!("{all} and {next}"))
        };
        let over = FxHashSet::from_iter(self.breaches.iter().map(|breach| (&breach.key, breach.subject)));
        parts.extend(list(over.into_iter().map(|it| it.1).collect()).map(|who| format!("{who} over budget")));
        if !self.failed.is_empty() {
            parts.push(format!("{} with a budget failed", tests(self.failed.len())));
        }
        let unjudged = list(self.unjudged.iter().map(|it| it.subject).collect());
        parts.extend(unjudged.map(|who| format!("no verdict on the budget of {who}")));
        let summary = match self.held.len() {
            _ if !parts.is_empty() => parts.join("; "),
            0 if self.held_sums => "within budget".to_owned(),
            0 => "no budget applies".to_owned(),
            judged => format!("{} within budget", tests(judged)),
        };
        let accepted =
            (!self.accepted.is_empty()).then(|| format!("growth accepted in {}", tests(self.accepted.len())));
        let largest = self.tolerated.iter().max_by_key(|it| (std::cmp::Reverse(it.metric), it.by));
        let tolerated = largest.map(|largest| {
            let count = FxHashSet::from_iter(self.tolerated.iter().map(|it| &it.label)).len();
            let by = u64::try_from(largest.by).unwrap_or(u64::MAX);
            format!(
                "{} grew within the floor, by up to {} {}",
                tests(count),
                grouped(by),
                unit(largest.metric, by)
            )
        });
        [Some(summary), accepted, tolerated].into_iter().flatten().collect::<Vec<_>>().join("; ")
    }
}
