//! A test on both sides, and whether the two can be compared.

use serde::Serialize;

use super::matching::matches;
use super::spread::{Steady, TIMED_MARGIN};
use super::{Cause, Delta, METRICS, Range, Shift};
use crate::profile::{Hook, Metric, Profile, Scope, Status, Test, TestKey};
use crate::report::select;
use crate::report::select::estimates::ONLY_ESTIMATES;
use crate::support::text::counted;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    /// By more than the test's own spread explains.
    Changed,
    Unchanged,
    /// It varies from run to run, and that explains any difference.
    Unstable,
    Added,
    Removed,
    /// On either side.
    Failed,
    /// On either side.
    Ignored,
    /// Events were lost, or the two sides did not record the same thing.
    Incomplete,
}

impl Change {
    pub fn name(self) -> &'static str {
        match self {
            Self::Changed => "changed",
            Self::Unchanged => "unchanged",
            Self::Unstable => "unstable",
            Self::Added => "added",
            Self::Removed => "removed",
            Self::Failed => "failed",
            Self::Ignored => "ignored",
            Self::Incomplete => "incomplete",
        }
    }

    /// Whether the two sides' figures may be set against each other.
    pub fn is_comparable(self) -> bool {
        matches!(self, Self::Changed | Self::Unchanged | Self::Unstable)
    }
}

pub struct TestDiff<'a> {
    /// The head's key, or the base's for a removed test.
    pub key: &'a TestKey,
    pub label: String,
    pub change: Change,
    /// Why a test is failed, ignored or incomplete, as a phrase.
    pub reason: Option<String>,
    pub base: Option<&'a Test>,
    pub head: Option<&'a Test>,
    /// For a changed test: by the size of `calls`, then of `bytes`.
    pub causes: Vec<Cause>,
    /// It changed, but none of the code or dependencies under it did.
    pub only_inputs: bool,
    pub steady: Steady,
}

impl TestDiff<'_> {
    /// `None` unless both sides know the metric and can be compared.
    pub fn shift(&self, metric: Metric) -> Option<Shift> {
        let (base, head) = self.base.zip(self.head).filter(|_| self.change.is_comparable())?;
        let is_proven = base.run_count().min(head.run_count()) >= self.steady.runs_needed;
        let on_steady_lines = self.steady.change.get(metric).filter(|_| is_proven).unwrap_or(0);
        Some(Shift { on_steady_lines, ..shift(base, head, metric)? })
    }

    /// The scope in which it is compared.
    pub fn scope(&self) -> Scope {
        self.head.or(self.base).map(Test::scope).unwrap_or_default()
    }

    /// Each of [`METRICS`] in that scope or the other.
    pub fn shifts_in(&self, scope: Scope) -> [Option<Shift>; METRICS.len()] {
        let Some((base, head)) = self.base.zip(self.head).filter(|_| scope != self.scope()) else {
            return METRICS.map(|metric| self.shift(metric));
        };
        let (base, head) = (base.in_scope(scope), head.in_scope(scope));
        METRICS.map(|metric| shift(&base, &head, metric).filter(|_| self.change.is_comparable()))
    }

    /// The key of this test, or of the one that spawned this binary.
    pub fn owner(&self) -> TestKey {
        self.head.or(self.base).map_or_else(|| self.key.clone(), Test::owner)
    }

    /// The name of a test that the change moved or renamed, as the base has it.
    pub fn former_name(&self) -> Option<&str> {
        let (base, head) = self.base.zip(self.head)?;
        (base.key.name != head.key.name).then_some(&base.key.name)
    }

    /// The change in each metric that the test's own spread cannot explain.
    pub fn delta(&self) -> Delta {
        Delta::from_fn(|metric| self.shift(metric).map(Shift::certain))
    }

    /// Whether a compared metric differs between two runs of one side.
    pub fn varies(&self) -> bool {
        METRICS.into_iter().filter_map(|metric| self.shift(metric)).any(Shift::varies)
    }
}

fn shift(base: &Test, head: &Test, metric: Metric) -> Option<Shift> {
    let shift = Shift::between(Range::of(base, metric)?, Range::of(head, metric)?);
    if metric.is_timed() {
        let is_by_moment = shift.gap().abs() * TIMED_MARGIN < shift.base.high.max(shift.head.high).into();
        return (head.compared == Some(metric)).then_some(Shift { is_by_moment, ..shift });
    }
    let peaks = base.whole_peak.zip(head.whole_peak).filter(|_| metric == Metric::Peak);
    let is_by_moment = peaks.is_some_and(|(base, head)| head.cmp(&base) != shift.gap().cmp(&0));
    Some(Shift { is_by_moment, ..shift })
}

/// Finds out why a test's figures cannot carry a verdict, as a phrase.
pub fn incompleteness(profile: &Profile) -> impl Fn(&Test) -> Option<String> + use<> {
    let has_unplaced_loss = profile.recording.quality.complete == Some(false)
        && profile.tests.iter().all(|test| test.quality.complete != Some(false));
    move |test| match (test.coverage.calls, test.quality.complete, test.quality.lost_events) {
        _ if test.lacks_scope() => Some(select::NO_SCOPE.to_owned()),
        (false, ..) => Some("allocations could not be seen".to_owned()),
        _ if test.coverage.sample_bytes.is_some() => Some(ONLY_ESTIMATES.to_owned()),
        (_, _, Some(lost @ 1..)) => Some(format!("{} lost", counted(lost, "event"))),
        _ if has_unplaced_loss => Some("the recording lost events".to_owned()),
        (_, Some(false), _) => Some("events are missing".to_owned()),
        _ => None,
    }
}

fn covers_measurements_only(profile: &Profile) -> Option<bool> {
    let probes = &profile.recording.probes;
    (!probes.is_empty()).then(|| probes.iter().all(|probe| probe.ends_with("_locked")))
}

/// One phrase for what is wrong with either side.
fn on_a_side(base: Option<String>, head: Option<String>) -> Option<String> {
    match (base, head) {
        (Some(before), Some(after)) if before == after => Some(format!("{after} on both sides")),
        (_, Some(after)) => Some(format!("{after} in the head")),
        (before, None) => before.map(|before| format!("{before} in the base")),
    }
}

fn hook_name(hook: Hook) -> &'static str {
    match hook {
        Hook::Allocator => "LockedAllocator",
        Hook::Malloc => "malloc",
    }
}

/// `obstacle` is why the figures of two tests that both ran cannot be compared.
fn classify(base: Option<&Test>, head: Option<&Test>, obstacle: Option<String>) -> (Change, Option<String>) {
    let with_status = |is_wanted: fn(Status) -> bool| {
        let name =
            |test: Option<&Test>| Some(test?.status.filter(|&status| is_wanted(status))?.name().to_owned());
        on_a_side(name(base), name(head))
    };
    let Some(head) = head else { return (Change::Removed, None) };
    if let Some(reason) = with_status(Status::is_failure) {
        return (Change::Failed, Some(reason));
    }
    let Some(base) = base else { return (Change::Added, None) };
    if let Some(reason) = with_status(|status| status == Status::Ignored) {
        return (Change::Ignored, Some(reason));
    }
    let hooks = base.hook.zip(head.hook).filter(|(base, head)| base != head).map(|(base, head)| {
        format!("different hooks: {} in the base, {} in the head", hook_name(base), hook_name(head))
    });
    if let Some(reason) = obstacle.or(hooks) {
        return (Change::Incomplete, Some(reason));
    }
    let shifts = METRICS.map(|metric| shift(base, head, metric));
    let change = if shifts.iter().flatten().any(|shift| shift.certain() != 0) {
        Change::Changed
    } else if shifts.iter().flatten().any(|shift| shift.varies()) {
        Change::Unstable
    } else {
        Change::Unchanged
    };
    (change, None)
}

pub fn tests<'a>(base: &'a Profile, head: &'a Profile) -> Vec<TestDiff<'a>> {
    let keyed = |[base, head]: [Option<&'a Test>; 2]| Some((&head.or(base)?.key, base, head));
    let pairs: Vec<_> = matches(base, head).into_iter().filter_map(keyed).collect();
    let labels = select::labels(pairs.iter().map(|pair| pair.0));
    let (base_incompleteness, head_incompleteness) = (incompleteness(base), incompleteness(head));
    let scopes = covers_measurements_only(base).zip(covers_measurements_only(head));
    let scope = scopes.filter(|(base, head)| base != head).map(|_| "one side covers measurements only");
    let estimates = |profile: &Profile| profile.recording.sample_bytes.map(|_| ONLY_ESTIMATES.to_owned());
    let estimates = on_a_side(estimates(base), estimates(head));
    let compare = |((key, base, head), label): ((_, Option<&'a Test>, Option<&'a Test>), _)| {
        let incomplete = on_a_side(base.and_then(&base_incompleteness), head.and_then(&head_incompleteness));
        let (change, reason) = match classify(base, head, incomplete.or(scope.map(str::to_owned))) {
            // A test without a sample has no entry.
            (Change::Added | Change::Removed, _) if estimates.is_some() => {
                (Change::Incomplete, estimates.clone())
            }
            classified => classified,
        };
        let (causes, only_inputs, steady) = Default::default();
        TestDiff { key, label, change, reason, base, head, causes, only_inputs, steady }
    };
    pairs.into_iter().zip(labels).map(compare).collect()
}
