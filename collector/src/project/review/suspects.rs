//! Which tests of a review must run again, and how often, before their difference can be believed.
//!
//! A change to one line often shows in a thousand tests. If a few of them give the same figures in every run,
//! then that line has changed, and the others have nothing left to decide. Those few are its witnesses.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::profile::{Metric, Profile, Scope, Site, Test, TestKey};
use crate::report::budget::{Selection, Subject};
use crate::report::diff::{BASE, Cause, CauseKey, Change, Diff, Edits, HEAD, METRICS, Shift, TestDiff};

/// How many steady tests it takes to confirm what they have in common with others.
pub const WITNESSES: usize = 3;

/// How a review judges its tests.
#[derive(Clone, Copy)]
pub struct Rules<'a> {
    /// How many runs a side it takes to report a difference.
    pub runs: usize,
    pub selection: Selection<'a>,
    pub edits: &'a Edits,
}

/// What a test's first runs seem to show, and another test can confirm.
#[derive(PartialEq, Eq, Hash)]
enum Finding {
    Line(CauseKey),
    /// The calls and bytes of its one-time work on each side.
    OneTimeWork([[u64; 2]; 2]),
    /// It is over a budget, whether or not it has changed.
    OverBudget,
}

/// A test that needs more than one run, with the binaries that it spawns.
#[derive(Default)]
pub struct Suspect {
    /// Its key in the base, if the two sides can be compared.
    pub base: Option<TestKey>,
    /// How many runs each side needs.
    pub runs: usize,
    is_over_budget: bool,
    findings: FxHashSet<Finding>,
    /// No other test can stand in for it.
    stands_alone: bool,
    calls: u64,
}

/// The suspects by their keys in the head.
pub type Suspects = BTreeMap<TestKey, Suspect>;

/// Whether each run of the test is a sample of the same thing, and all have given the same figures.
pub fn is_steady(test: &Test) -> bool {
    !test.flaky && !test.changes_files && test.runs.as_ref().is_none_or(|runs| !runs.vary())
}

fn shifts_in_both_scopes(test: &TestDiff) -> impl Iterator<Item = Shift> {
    [Scope::Library, Scope::All].into_iter().flat_map(|scope| test.shifts_in(scope)).flatten()
}

/// Whether a noisy test still shows a change: its two ranges do not overlap, or one of its steady lines
/// differs.
fn may_have_changed(test: &TestDiff) -> bool {
    let lies_apart = METRICS.into_iter().filter_map(|metric| test.shift(metric)).any(|it| it.gap() != 0);
    test.varies() && (lies_apart || test.steady.change.moved().next().is_some())
}

/// Whether the peak has moved by more than the causes account for, as when threads race.
fn has_unexplained_peak(test: &TestDiff, causes: &[Cause]) -> bool {
    let moved =
        |metric| causes.iter().filter_map(|cause| cause.delta.get(metric)).map(i128::abs).sum::<i128>();
    let peak = test.shift(Metric::Peak).map_or(0, |shift| shift.gap().abs());
    peak > moved(Metric::Bytes).max(moved(Metric::Peak))
}

fn one_time_figures(test: Option<&Test>) -> [u64; 2] {
    let sites = || test.iter().flat_map(|test| &test.sites).filter(|site| site.once);
    [Metric::Calls, Metric::Bytes]
        .map(|it| sites().map(|site: &Site| it.of(site)).fold(0, u64::saturating_add))
}

impl Rules<'_> {
    /// `has_noisy_neighbours` says that other tests of its binary vary. Among hundreds of those, one would give five
    /// equal runs on each side by chance in many reviews.
    fn runs_for(&self, test: &TestDiff, is_over_budget: bool, has_noisy_neighbours: bool) -> usize {
        // Noise can hide growth on a steady line, but that matters only among the calls that are judged.
        let judges_all = test.head.is_some_and(|head| self.edits.spares_code_of(head));
        let is_in_doubt = |shift: Shift| shift.gap() != 0 || judges_all && shift.varies();
        if is_over_budget || may_have_changed(test) || has_noisy_neighbours && test.change == Change::Changed
        {
            self.runs.max(test.steady.runs_needed)
        } else if test.varies() || shifts_in_both_scopes(test).any(is_in_doubt) {
            self.runs
        } else {
            1
        }
    }

    /// The tests that differ, vary or are over a budget.
    pub fn suspects(&self, sides: &[Profile; 2]) -> Suspects {
        let [base, head] = self.selection.of_both(&sides[BASE], &sides[HEAD]);
        let diff = Diff::new(&base, &head, self.edits);
        let breaches = self.selection.budgets.map(|it| it.review(&diff).breaches).unwrap_or_default();
        let is_suite_over = breaches.iter().any(|breach| breach.subject == Subject::Suite);
        let over: BTreeSet<&str> = breaches.iter().map(|breach| breach.label.as_str()).collect();
        let is_over =
            |it: &TestDiff| over.contains(&*it.label) || is_suite_over && it.change == Change::Changed;
        let one_time_work = diff.tests.iter().find(|test| test.is_one_time_work());
        let one_time_runs = one_time_work.map_or(1, |work| self.runs_for(work, is_over(work), false));
        let noisy = BTreeSet::from_iter(
            diff.tests.iter().filter(|test| test.varies()).map(|test| test.key.of_binary()),
        );

        let mut suspects = Suspects::new();
        for test in diff.tests.iter().filter(|test| !test.is_one_time_work()) {
            let stored = [(BASE, test.base), (HEAD, test.head)].map(|(at, it)| sides[at].namesake(it?));
            // One-time work is run again by way of the tests that do some.
            let once = Some(stored).filter(|_| one_time_runs > 1).map(|stored| stored.map(one_time_figures));
            let once = once.filter(|&figures| figures != [[0; 2]; 2]);
            let runs = self
                .runs_for(test, is_over(test), noisy.contains(&test.key.of_binary()))
                .max(once.map_or(1, |_| one_time_runs));
            let Some(head) = stored[HEAD].filter(|_| runs > 1) else { continue };

            let suspect = suspects.entry(test.owner()).or_default();
            let base = test.base.filter(|_| test.change.is_comparable()).map(|base| base.owner());
            suspect.base = suspect.base.take().or(base);
            suspect.runs = suspect.runs.max(runs);
            suspect.calls = suspect.calls.saturating_add(head.value(Metric::Calls).unwrap_or(0));
            suspect.is_over_budget |= is_over(test) || once.is_some() && one_time_work.is_some_and(is_over);
            suspect.findings.extend(once.map(Finding::OneTimeWork));
            suspect.findings.extend(is_over(test).then_some(Finding::OverBudget));
            suspect.stands_alone |= !stored.into_iter().flatten().all(is_steady);
            if !suspect.stands_alone && shifts_in_both_scopes(test).any(|shift| shift.gap() != 0) {
                let causes = diff.causes_in_all_calls(test, self.edits);
                suspect.stands_alone |= causes.is_empty() || has_unexplained_peak(test, &causes);
                suspect.findings.extend(causes.iter().map(|cause| Finding::Line(cause.key())));
            }
        }
        suspects
    }
}

/// For each finding, and for whether it is in a test that is over a budget, a number of tests.
#[derive(Default)]
struct Tally<'a>(FxHashMap<(&'a Finding, bool), usize>);

impl<'a> Tally<'a> {
    fn add(&mut self, suspect: &'a Suspect) {
        for finding in &suspect.findings {
            *self.0.entry((finding, false)).or_default() += 1;
            *self.0.entry((finding, true)).or_default() += usize::from(suspect.is_over_budget);
        }
    }

    fn of(&self, finding: &Finding, suspect: &Suspect) -> usize {
        self.0.get(&(finding, suspect.is_over_budget)).copied().unwrap_or(0)
    }
}

/// The suspects that must now run: those that stand alone, and for each finding that is not yet confirmed,
/// up to `most` witnesses. `runs_made` tells how often a test has run.
///
/// A test that is over a budget is confirmed only by others that are. So a review never fails unless some
/// test is over its budget after a conclusive number of its own runs.
pub fn pick(suspects: &Suspects, runs_made: impl Fn(&TestKey) -> usize, most: usize) -> Vec<&TestKey> {
    let (done, mut open): (Vec<_>, Vec<_>) = suspects.iter().partition(|(key, it)| runs_made(key) >= it.runs);
    let (mut confirmed, mut picked) = (Tally::default(), Tally::default());
    done.into_iter().filter(|(_, it)| !it.stands_alone).for_each(|(_, witness)| confirmed.add(witness));
    // The tests with the fewest calls are likely to be the quickest.
    open.sort_by_key(|(_, suspect)| (!suspect.is_over_budget, suspect.calls));
    open.retain(|&(_, suspect)| {
        let lacks_witness = |it| confirmed.of(it, suspect) < WITNESSES && picked.of(it, suspect) < most;
        let is_witness = !suspect.stands_alone && suspect.findings.iter().any(lacks_witness);
        if is_witness {
            picked.add(suspect);
        }
        is_witness || suspect.stands_alone
    });
    open.into_iter().map(|(key, _)| key).collect()
}
