//! Checks tests against their budgets.

use rustc_hash::FxHashSet;

use super::Budgets;
use super::accepted::Growth;
use super::amount::Amount;
use crate::profile::{Metric, Origin, Profile, Scope, Status, TestKey};
use crate::report::diff::{self, Cause, Change, Diff, Obstacle, Place, Range, Shift, TestDiff};
use crate::report::select::{self, CallSite, Detail, Grouper, Grouping, SelectedProfile, SelectedTest, View};
use crate::support::text::counted;

const NO_OWN_PEAK: &str =
    "the selected calls' own peak is not recorded, and may be over the limit; limit `peak` for all calls";

#[derive(Clone, Copy, Debug)]
pub enum Excess {
    /// Every run was above `max`.
    Max {
        value: Range,
        max: u64,
    },
    Growth {
        shift: Shift,
        allowed: Amount,
    },
}

/// One test over one of its budgets.
#[derive(Clone, Debug)]
pub struct Breach {
    /// The test's key. For a binary that a test spawned, it is the key of that test.
    pub key: TestKey,
    /// The key of the entry itself, whether that is a test or a spawned binary.
    pub own_key: TestKey,
    pub label: String,
    pub metric: Metric,
    pub excess: Excess,
    /// The line that grew most, or else the one that holds most.
    pub place: Option<Place>,
    /// As in [`Cause::via`].
    pub via: Option<Place>,
}

impl Breach {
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
    /// The tests that keep a budget only because their growth was accepted.
    pub accepted: FxHashSet<TestKey>,
    pub breaches: Vec<Breach>,
    /// The label of each test whose budgets could not be checked, and the reason.
    pub unjudged: Vec<(String, String)>,
    /// The labels of the tests that have a budget and failed.
    pub failed: Vec<String>,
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

    /// The breaches that can be accepted.
    pub fn growths(&self) -> Vec<Growth<'_>> {
        let growths = self.breaches.iter().filter_map(|breach| {
            let Excess::Growth { shift, .. } = breach.excess else { return None };
            let location = breach.via.as_ref().or(breach.place.as_ref()).map(Place::location);
            Some(Growth { key: &breach.own_key, metric: breach.metric, shift, location })
        });
        growths.collect()
    }

    /// The verdict as a phrase.
    pub fn summary(&self) -> String {
        let mut parts = Vec::new();
        let tests = |count: usize| counted(count as u64, "test");
        let over = FxHashSet::from_iter(self.breaches.iter().map(|breach| &breach.key)).len();
        if over > 0 {
            parts.push(format!("{} over budget", tests(over)));
        }
        if !self.failed.is_empty() {
            parts.push(format!("{} with a budget failed", tests(self.failed.len())));
        }
        if !self.unjudged.is_empty() {
            parts.push(format!("no verdict on the budget of {}", tests(self.unjudged.len())));
        }
        let summary = match self.held.len() {
            _ if !parts.is_empty() => parts.join("; "),
            0 => "no budget applies".to_owned(),
            judged => format!("{} within budget", tests(judged)),
        };
        match self.accepted.len() {
            0 => summary,
            accepted => format!("{summary}; growth accepted in {}", tests(accepted)),
        }
    }
}

fn heaviest_line(view: &View, test: &SelectedTest, metric: Metric) -> Option<Place> {
    let mut sites = Grouper::new(view, Grouping::Line).rank([test], metric);
    select::break_ties_by_function(&mut sites);
    let CallSite { key, function, .. } = &*sites.first()?.site;
    let (function, file) = (function.clone()?, key.file.clone());
    Some(Place { function, file, line: key.line, origin: Origin::User, in_base: false, edited: false })
}

fn largest_rise<'a>(compared: &'a TestDiff, metric: Metric) -> Option<&'a Cause> {
    let rise = |cause: &&Cause| cause.delta.get(metric).filter(|&by| by > 0);
    compared
        .causes
        .iter()
        .filter(|cause| rise(cause).is_some())
        .max_by_key(|cause| (rise(cause), cause.is_edited()))
}

/// Whether the selected calls' own peak may be over `max`. Only their share of the whole test's peak is
/// recorded, and their own peak can be as high as that whole peak or their total bytes.
fn may_exceed(test: &SelectedTest, metric: Metric, max: u64) -> bool {
    let ceiling = test.whole_peak().zip(test.value(Metric::Bytes)).map(|(peak, bytes)| peak.min(bytes));
    metric == Metric::Peak && ceiling.is_some_and(|ceiling| ceiling > max)
}

/// A test of the head, its label, and its comparison with the base.
type Subject<'a> = (&'a SelectedTest<'a>, &'a str, Option<&'a TestDiff<'a>>);

impl Budgets {
    /// Applies the absolute limits to one profile.
    pub fn check(&self, profile: &SelectedProfile) -> Verdict {
        self.judge_all(profile, profile.tests.iter().map(|test| (test, &*test.label, None)))
    }

    /// Applies the absolute limits to the head, and the allowed growth to the change.
    pub fn review(&self, diff: &Diff) -> Verdict {
        self.judge_all(diff.head, diff.tests.iter().filter_map(|it| Some((it.head?, &*it.label, Some(it)))))
    }

    /// Whether some test of the profile has a budget for growth, which only a diff can judge.
    pub fn limits_growth(&self, profile: &Profile) -> bool {
        profile.tests.iter().any(|test| !self.rule(&test.key).growth.is_empty())
    }

    fn judge_all<'a>(&self, profile: &SelectedProfile, tests: impl Iterator<Item = Subject<'a>>) -> Verdict {
        let file = self.path.file_name().unwrap_or_default().display();
        let unused = |glob| format!("{file}: `{glob}` matches no test; correct or remove that entry");
        let warnings = self.unused_globs(profile.stored).into_iter().map(unused).collect();
        let mut verdict = Verdict { warnings, ..Verdict::default() };
        let (view, incompleteness) =
            (View::new(profile.stored, Detail::Trimmed), diff::incompleteness(profile));
        for subject in tests {
            self.judge(&mut verdict, &view, subject, incompleteness(subject.0));
        }
        // A sampled profile has no entry for a test of which no call was sampled, so it never passes.
        if profile.stored.recording.sample_bytes.is_some() && verdict.unjudged.is_empty() {
            verdict.unjudged.push(("the recording".to_owned(), Obstacle::OnlyEstimates.to_string()));
        }
        verdict
    }

    fn judge(
        &self,
        verdict: &mut Verdict,
        view: &View,
        (test, label, compared): Subject,
        why_incomplete: Option<Obstacle>,
    ) {
        let mut rule = self.rule(&test.owner());
        let is_failure = test.status.is_some_and(Status::is_failure);
        // A `max` applies only to the test's own process, and not to a binary that it spawns.
        if test.parent.is_some() {
            rule.max.clear();
            rule.growth.retain(|_, _| !is_failure);
        }
        // A test that is new, or that the base did not finish, has nothing to grow from.
        if !compared
            .is_some_and(|it| it.change.is_comparable() || it.change == Change::Incomplete || is_failure)
        {
            rule.growth.clear();
        }
        if rule.max.is_empty() && rule.growth.is_empty() || !test.ran() {
            return;
        }
        if is_failure {
            return verdict.failed.push(label.to_owned());
        }
        if let Some(obstacle) = why_incomplete {
            return verdict.unjudged.push((label.to_owned(), obstacle.to_string()));
        }

        let limits = rule.max.iter().map(|(&metric, max)| {
            let max = max.allows(0);
            let value = Range::of(test, metric).filter(|it| it.low > max || !may_exceed(test, metric, max));
            (metric, value.map(|value| (value.low > max).then_some(Excess::Max { value, max })))
        });
        let is_excused = compared.is_some_and(|it| it.only_inputs && it.scope() == Scope::Library);
        let mut needs_acceptance = false;
        let growths = rule.growth.iter().map(|(&metric, &budget)| {
            let excess = |shift: Shift| {
                let exceeds =
                    |allowed: Amount| !is_excused && shift.certain() > allowed.allows(shift.base.high).into();
                let allowed = self.accepted.raise(budget, &test.key, metric, shift.base.high);
                needs_acceptance |= exceeds(budget) && !exceeds(allowed);
                exceeds(allowed).then_some(Excess::Growth { shift, allowed })
            };
            (metric, compared.and_then(|compared| compared.shift(metric)).map(excess))
        });
        let mut unknown = Vec::new();
        for (metric, finding) in limits.chain(growths) {
            match finding {
                None => unknown.push(metric),
                Some(None) => {}
                Some(Some(excess)) => {
                    let cause = compared.and_then(|compared| largest_rise(compared, metric));
                    verdict.breaches.push(Breach {
                        key: test.owner(),
                        own_key: test.key.clone(),
                        label: label.to_owned(),
                        metric,
                        excess,
                        place: cause
                            .map(|cause| cause.place.clone())
                            .or_else(|| heaviest_line(view, test, metric)),
                        via: cause.and_then(|cause| cause.via.clone()),
                    });
                }
            }
        }
        verdict.accepted.extend(needs_acceptance.then(|| test.owner()));
        match unknown.first() {
            None => verdict.held.extend(test.parent.is_none().then(|| label.to_owned())),
            Some(metric) => {
                let is_share = *metric == Metric::Peak && test.whole_peak().is_some();
                let reason = compared.and_then(|compared| compared.reason.as_ref()).map(ToString::to_string);
                let reason = reason.or_else(|| is_share.then(|| NO_OWN_PEAK.to_owned()));
                let needs = if metric.needs_inspection() { "; it needs --inspect" } else { "" };
                let reason = reason.unwrap_or_else(|| format!("{} was not recorded{needs}", metric.name()));
                verdict.unjudged.push((label.to_owned(), reason));
            }
        }
    }
}
