//! A test on both sides, and whether the two can be compared.

use std::cell::OnceCell;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::matching::matches;
use super::obstacle::{Obstacle, Reason, incompleteness};
use super::spread::{Steady, TIMED_MARGIN};
use super::{BASE, Cause, Delta, HEAD, METRICS, Range, Shift};
use crate::profile::{Metric, Role, Scope, Status, TestKey};
use crate::report::select::{self, Caveat, SelectedProfile, SelectedTest};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    /// The figures differ by more than the test's own variation explains.
    Changed,
    Unchanged,
    /// The test varies from run to run, and that explains any difference.
    Unstable,
    Added,
    Removed,
    /// The test failed on at least one side.
    Failed,
    /// The test was ignored on at least one side.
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
    /// Why a test is failed, ignored or incomplete.
    pub reason: Option<Reason>,
    pub base: Option<&'a SelectedTest<'a>>,
    pub head: Option<&'a SelectedTest<'a>>,
    /// The lines that caused the change, ordered by their change in `calls`, then in `bytes`.
    pub causes: Vec<Cause>,
    /// The test changed although no code or dependency that it uses did, so only the test or its data did.
    pub only_inputs: bool,
    pub steady: Steady,
    /// An edited line, as `file:line`, that this test's varying calls pass through and no other test has cleared.
    pub blind_spot: Option<String>,
    /// Set if the change caused growth outside the library scope, as through an iterator that the library
    /// returns. This comparison is then of all calls, and that of the library's is kept here.
    pub within_library: Option<Box<Self>>,
    /// The one timed metric that is compared, if any.
    timed: Option<Metric>,
    /// The shift of the totals in each of [`METRICS`], in all calls and in the library's, once it is needed.
    shifts: [OnceCell<Box<Shifts>>; 2],
}

type Shifts = [Option<Shift>; METRICS.len()];

impl<'a> TestDiff<'a> {
    /// A comparison whose causes are still to be found.
    fn new(
        key: &'a TestKey,
        label: String,
        [base, head]: [Option<&'a SelectedTest<'a>>; 2],
        (change, reason): (Change, Option<Reason>),
        timed: Option<Metric>,
    ) -> Self {
        let (causes, only_inputs, steady, blind_spot, within_library, shifts) = Default::default();
        Self {
            key,
            label,
            change,
            reason,
            base,
            head,
            causes,
            only_inputs,
            steady,
            blind_spot,
            within_library,
            timed,
            shifts,
        }
    }

    /// The comparison of all calls, for a test that is compared in the library scope.
    pub(super) fn widened(&self) -> Option<Self> {
        let sides = [self.base?, self.head?].map(|side| Some(side.all_calls()));
        let classified = classify(sides, None, self.timed);
        (self.scope() == Scope::Library && self.change.is_comparable())
            .then(|| Self::new(self.key, self.label.clone(), sides, classified, self.timed))
    }

    /// The comparison in the scope that was asked for.
    pub fn as_selected(&self) -> &Self {
        self.within_library.as_deref().unwrap_or(self)
    }

    /// The shift that a `growth` budget is held against, and the figure that a percentage is of. Growth
    /// outside the library counts, but a saving there makes up for nothing.
    pub fn growth(&self, metric: Metric) -> Option<(Shift, u64)> {
        let own = self.as_selected().shift(metric)?;
        let all = self.shift(metric).filter(|all| all.certain() > own.certain().max(0));
        Some((all.unwrap_or(own), own.base.high))
    }

    /// Whether its growth comes from the tests' own edits, and so breaks no budget of the library.
    pub fn is_excused(&self) -> bool {
        self.only_inputs && self.scope() == Scope::Library
    }

    /// Whether this is not a test, but the one-time work of all tests.
    pub fn is_one_time_work(&self) -> bool {
        self.head.is_some_and(|head| head.role == Role::OneTimeWork)
    }

    /// The metric's values on both sides. `None` unless both sides know the metric and can be compared.
    pub fn shift(&self, metric: Metric) -> Option<Shift> {
        let (base, head) = self.base.zip(self.head).filter(|_| self.change.is_comparable())?;
        let is_proven = base.run_count().min(head.run_count()) >= self.steady.runs_needed;
        let on_steady_lines = self.steady.change.get(metric).filter(|_| is_proven).unwrap_or(0);
        let at = METRICS.iter().position(|&compared| compared == metric);
        let of_totals =
            at.map_or_else(|| shift(base, head, metric, self.timed), |at| self.of_totals(self.scope())[at]);
        Some(Shift { on_steady_lines, ..of_totals? })
    }

    fn of_totals(&self, scope: Scope) -> &Shifts {
        self.shifts[scope as usize].get_or_init(|| {
            let sides = self.base.zip(self.head).filter(|_| self.change.is_comparable());
            let sides = sides.map(|(base, head)| [base, head].map(|side| side.in_scope(scope)));
            Box::new(
                METRICS.map(|metric| {
                    sides.as_ref().and_then(|[base, head]| shift(base, head, metric, self.timed))
                }),
            )
        })
    }

    /// The scope in which the test is compared.
    pub fn scope(&self) -> Scope {
        self.head.or(self.base).map(SelectedTest::scope).unwrap_or_default()
    }

    /// The shift of each of [`METRICS`] in `scope`, which need not be the one that the test is compared in.
    pub fn shifts_in(&self, scope: Scope) -> Shifts {
        if scope == self.scope() { METRICS.map(|metric| self.shift(metric)) } else { *self.of_totals(scope) }
    }

    /// The key of this test, or of the one that spawned this binary.
    pub fn owner(&self) -> TestKey {
        self.head.or(self.base).map_or_else(|| self.key.clone(), |test| test.owner())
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

fn shift(base: &SelectedTest, head: &SelectedTest, metric: Metric, timed: Option<Metric>) -> Option<Shift> {
    let shift = Shift::between(Range::of(base, metric)?, Range::of(head, metric)?);
    if metric.is_timed() {
        let is_due_to_timing = shift.gap().abs() * TIMED_MARGIN < shift.base.high.max(shift.head.high).into();
        return (timed == Some(metric)).then_some(Shift { is_due_to_timing, ..shift });
    }
    let peaks = if metric == Metric::Peak { base.whole_peak().zip(head.whole_peak()) } else { None };
    let is_due_to_timing = peaks.is_some_and(|(base, head)| head.cmp(&base) != shift.gap().cmp(&0));
    Some(Shift { is_due_to_timing, ..shift })
}

/// `obstacle` is why the figures cannot be compared even if the test passed on both sides.
fn classify(
    [base, head]: [Option<&SelectedTest>; 2],
    obstacle: Option<Reason>,
    timed: Option<Metric>,
) -> (Change, Option<Reason>) {
    let with_status = |is_wanted: fn(Status) -> bool| {
        let [base, head] = [base, head].map(|test| {
            test?.status.filter(|&status| is_wanted(status)).map(Caveat::Status).map(Obstacle::Caveat)
        });
        Reason::of_sides(base, head)
    };
    let Some(head) = head else { return (Change::Removed, None) };
    if let Some(reason) = with_status(Status::is_failure) {
        return (Change::Failed, Some(reason));
    }
    let Some(base) = base else { return (Change::Added, None) };
    if let Some(reason) = with_status(|status| status == Status::Ignored) {
        return (Change::Ignored, Some(reason));
    }
    let hooks = base.hook.zip(head.hook).filter(|(base, head)| base != head);
    let hooks = hooks.map(|(base, head)| Reason::Mismatch(Obstacle::DifferentHooks { base, head }));
    let is_one_sided =
        base.coverage.mappings != head.coverage.mappings && (base.maps_memory() || head.maps_memory());
    let mappings = is_one_sided.then_some(Reason::Mismatch(Obstacle::MappingsOnOneSide));
    if let Some(reason) = obstacle.or(hooks).or(mappings) {
        return (Change::Incomplete, Some(reason));
    }
    let shifts = METRICS.map(|metric| shift(base, head, metric, timed));
    let change = if shifts.iter().flatten().any(|shift| shift.certain() != 0) {
        Change::Changed
    } else if shifts.iter().flatten().any(|shift| shift.varies()) {
        Change::Unstable
    } else {
        Change::Unchanged
    };
    (change, None)
}

/// Pairs the tests of two profiles, and compares their totals.
pub fn tests<'a>(
    base: &'a SelectedProfile,
    head: &'a SelectedProfile,
    timed: Option<Metric>,
) -> Vec<TestDiff<'a>> {
    let by_key =
        [base, head].map(|side| FxHashMap::from_iter(side.tests.iter().map(|test| (&test.key, test))));
    let pairs = matches(base.stored, head.stored).into_iter().filter_map(|pair| {
        let sides = [BASE, HEAD].map(|side| by_key[side].get(&pair[side]?.key).copied());
        Some((&pair[HEAD].or(pair[BASE])?.key, sides))
    });
    let one_time_work = base.one_time_work.as_ref().zip(head.one_time_work.as_ref());
    let one_time_work = one_time_work.filter(|(base, head)| !base.sites.is_empty() || !head.sites.is_empty());
    let pairs: Vec<_> =
        pairs.chain(one_time_work.map(|(base, head)| (&head.key, [Some(base), Some(head)]))).collect();
    let labels = select::labels(pairs.iter().map(|pair| pair.0));

    let [base_incompleteness, head_incompleteness] = [base, head].map(incompleteness);
    let [before, after] = [base, head].map(|side| &side.stored.recording);
    let coverages = before.covers_measurements_only().zip(after.covers_measurements_only());
    let mismatch = coverages
        .filter(|(base, head)| base != head)
        .map(|_| Reason::Mismatch(Obstacle::MeasurementsOnOneSide));
    let [before, after] = [before, after].map(|side| side.sample_bytes.map(|_| Obstacle::OnlyEstimates));
    let sampled = Reason::of_sides(before, after);

    let mut tests = Vec::new();
    for ((key, [base, head]), label) in pairs.into_iter().zip(labels) {
        let incomplete =
            Reason::of_sides(base.and_then(&base_incompleteness), head.and_then(&head_incompleteness));
        let classified = match classify([base, head], incomplete.or(mismatch.clone()), timed) {
            // A sampled profile has no entry for a test of which no call was sampled.
            (Change::Added | Change::Removed, _) if sampled.is_some() => {
                (Change::Incomplete, sampled.clone())
            }
            classified => classified,
        };
        tests.push(TestDiff::new(key, label, [base, head], classified, timed));
    }
    tests
}
