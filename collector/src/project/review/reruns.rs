//! Running tests again, to learn how much they vary by themselves.

use std::collections::BTreeSet;

use anyhow::Result;

use crate::profile::{Note, Profile, Scope, Status, Test, TestKey};
use crate::report::budget::{Selection, Subject};
use crate::report::diff::{self, BASE, Change, Diff, Edits, HEAD, METRICS, TestDiff};
use crate::report::select::{SelectedProfile, SelectedTest};

pub const DEFAULT_RUNS: usize = 5;

pub type Keys = BTreeSet<TestKey>;

/// Whether a test's figures are those of a whole, successful run.
pub fn is_usable(profile: &Profile) -> impl Fn(&Test) -> bool + use<> {
    let incompleteness = diff::incompleteness(&SelectedProfile::whole(profile));
    move |test| test.status == Some(Status::Passed) && incompleteness(&SelectedTest::whole(test)).is_none()
}

/// Gives the tests of the sorted `profile` the heap errors that they had in `again`, and each status there
/// that `stands`.
pub fn keep_faults(profile: &mut Profile, again: &Profile, stands: fn(Status) -> bool) {
    profile.add_errors(again);
    for rerun in again.tests.iter().filter(|rerun| rerun.status.is_some_and(stands)) {
        if let Some(at) = profile.position(&rerun.key) {
            profile.tests[at].status = rerun.status;
            profile.tests[at].flaky = true;
        }
    }
}

/// Puts the tests of `again`, with the binaries that they spawned, in the place of their namesakes.
pub fn substitute(profile: &mut Profile, again: Profile) {
    let (recording, replaced) =
        (profile.recording.clone(), Keys::from_iter(again.tests.iter().map(Test::owner)));
    profile.tests.retain(|test| !replaced.contains(&test.owner()));
    profile.absorb(again);
    *profile = Profile { recording, ..std::mem::take(profile).sorted() };
}

/// The statuses of a review's rerun that fail the test, for each side. Any other failure may come from running
/// the test twice. None does in the base, where a failure would lift the head's `growth` budgets.
pub const STANDS_IN_REVIEW: [fn(Status) -> bool; 2] = [|_| false, |status| status == Status::Crashed];

/// Adds one more run to the sorted `profile`. One that failed is kept apart from those that passed, and one
/// that lost events is left out, as the figures of either would pass for variation.
fn add_run(profile: &mut Profile, mut again: Profile, stands: fn(Status) -> bool) {
    keep_faults(profile, &again, stands);
    let is_usable = is_usable(&again);
    let mut unusable: Vec<Test> = again.tests.extract_if(.., |test| !is_usable(test)).collect();
    profile.add_runs(&again);
    for rerun in &unusable {
        let Some(at) = profile.position(&rerun.key) else { continue };
        let note = Note::remark(match rerun.status.filter(|status| status.is_failure()) {
            Some(failure) => format!("a repeated run {}", failure.name()),
            None => "a repeated run was left out: incomplete".to_owned(),
        });
        if !profile.tests[at].notes.contains(&note) {
            profile.tests[at].notes.push(note);
        }
    }
    unusable.retain(|test| test.status.is_some_and(Status::is_failure));
    if !unusable.is_empty() {
        profile.add_failed_runs(Profile { tests: unusable, ..again });
    }
}

/// Runs every test that passed until it has run `runs` times. `rerun` also gets the run's number.
pub fn repeat(
    profile: &mut Profile,
    runs: usize,
    mut rerun: impl FnMut(&Keys, usize) -> Result<Profile>,
) -> Result<()> {
    for number in 2..=runs {
        let is_usable = is_usable(profile);
        let keys: Keys = profile.tests.iter().filter(|test| is_usable(test)).map(Test::owner).collect();
        if !keys.is_empty() {
            add_run(profile, rerun(&keys, number)?, Status::is_failure);
        }
    }
    Ok(())
}

/// The base's and the head's keys of the tests that `is_wanted` picks, given whether they break a budget.
fn pick(
    sides: &[Profile; 2],
    selection: Selection,
    edits: &Edits,
    is_wanted: impl Fn(&TestDiff, bool) -> bool,
) -> [Keys; 2] {
    let [base, head] = selection.of_both(&sides[BASE], &sides[HEAD]);
    let diff = Diff::new(&base, &head, edits);
    let breaches = selection.budgets.map(|budgets| budgets.review(&diff).breaches).unwrap_or_default();
    let is_suite_over = breaches.iter().any(|breach| breach.subject == Subject::Suite);
    let over: BTreeSet<&str> = breaches.iter().map(|breach| breach.label.as_str()).collect();
    let is_wanted = |test: &TestDiff| {
        is_wanted(test, over.contains(&*test.label) || is_suite_over && test.change == Change::Changed)
    };
    // One-time work is run again by way of the tests that do some.
    let wants_one_time_work = diff.tests.iter().any(|test| test.is_one_time_work() && is_wanted(test));
    let tests = sides.iter().flat_map(|side| &side.tests).filter(|_| wants_one_time_work);
    let carriers =
        BTreeSet::from_iter(tests.filter(|it| it.sites.iter().any(|site| site.once)).map(|it| &it.key));
    let mut keys = [Keys::new(), Keys::new()];
    for test in
        diff.tests.iter().filter(|it| !it.is_one_time_work() && (is_wanted(it) || carriers.contains(it.key)))
    {
        keys[BASE].extend(test.base.filter(|_| test.change.is_comparable()).map(|base| base.owner()));
        keys[HEAD].insert(test.owner());
    }
    keys
}

/// Whether a test differs in either scope. Reports show both, so both need repeated runs.
fn differs(test: &TestDiff) -> bool {
    let shifts = [Scope::Library, Scope::All].into_iter().flat_map(|scope| test.shifts_in(scope));
    shifts.flatten().any(|shift| shift.gap() != 0)
}

/// Whether a noisy test still shows a change: its two ranges do not overlap, or one of its steady lines
/// differs.
fn may_have_changed(test: &TestDiff) -> bool {
    let lies_apart = METRICS.into_iter().filter_map(|metric| test.shift(metric)).any(|it| it.gap() != 0);
    test.varies() && (lies_apart || test.steady.change.moved().next().is_some())
}

/// Repeats the tests that differ until base and head each have `runs` runs of them. A test that would then
/// break a budget, or that may have changed, is repeated further, until that is no longer so or the runs are
/// conclusive. The sides take turns, so that a busy spell on the machine affects both.
pub fn repeat_changed(
    sides: &mut [Profile; 2],
    runs: usize,
    selection: Selection,
    edits: &Edits,
    mut rerun: impl FnMut(&[Keys; 2], usize) -> Result<[Profile; 2]>,
) -> Result<()> {
    let mut keys = pick(sides, selection, edits, |test, is_over| is_over || differs(test));
    for number in 2.. {
        if number > runs {
            keys = pick(sides, selection, edits, |test, is_over| {
                number <= test.steady.runs_needed && (is_over || may_have_changed(test))
            });
        }
        if runs == 1 || keys[HEAD].is_empty() {
            break;
        }
        for (side, again) in rerun(&keys, number)?.into_iter().enumerate() {
            add_run(&mut sides[side], again, STANDS_IN_REVIEW[side]);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::any;
    use proptest::strategy::{Strategy, ValueTree};
    use proptest::test_runner::TestRunner;

    use super::*;
    use crate::profile::sample;
    use crate::report::budget::{Budgets, Outcome};

    /// A test whose lines make these calls.
    fn run_of(calls: &[u64]) -> Profile {
        let frames: Vec<String> =
            (1..=calls.len()).map(|line| format!("demo::f{line}@a.rs:{line}")).collect();
        let stacks: Vec<[&str; 1]> = frames.iter().map(|frame| [frame.as_str()]).collect();
        let sites = stacks.iter().zip(calls).filter(|(_, calls)| **calls > 0);
        sample::profile(&[("t", &sites.map(|(stack, &calls)| (&stack[..], calls, 8)).collect::<Vec<_>>())])
    }

    fn run(calls: u64) -> Profile {
        run_of(&[calls])
    }

    /// In how many of `reviews` a zero-growth budget breaks. `lines` is given a random number and the side.
    fn alarms<const N: usize>(reviews: usize, lines: fn(u64, u64) -> [u64; N]) -> usize {
        let budgets = Budgets::parse("b.toml".as_ref(), "default.growth.calls = 0").unwrap();
        let (selection, edits) =
            (Selection { budgets: Some(&budgets), flags: &Default::default() }, Edits::default());
        let mut seeded = TestRunner::deterministic();
        let mut random = || any::<u64>().new_tree(&mut seeded).unwrap().current();
        let mut both = || [0, 1].map(|side| run_of(&lines(random(), side)));
        let is_alarm = |_: &usize| {
            let mut sides = both();
            repeat_changed(&mut sides, DEFAULT_RUNS, selection, &edits, |_, _| Ok(both())).unwrap();
            let [base, head] = selection.of_both(&sides[BASE], &sides[HEAD]);
            budgets.review(&Diff::new(&base, &head, &edits)).outcome() == Outcome::Broken
        };
        (0..reviews).filter(is_alarm).count()
    }

    #[test]
    fn chance_breaks_no_budget() {
        // Five runs a side of this coin all agree, with the head on top, once in 1,024 reviews.
        assert_eq!(alarms(3000, |random, _| [100 + random % 2]), 0);
        assert_eq!(alarms(500, |random, _| [100 + random % 1000]), 0);
        assert_eq!(alarms(500, |random, _| [1 << (random % 20)]), 0);
        assert_eq!(alarms::<16>(100, |random, _| std::array::from_fn(|line| random >> line & 1)), 0);
    }

    #[test]
    fn a_real_change_always_does() {
        assert_eq!(alarms(1, |_, side| [100 + side]), 1);
        assert_eq!(alarms(100, |random, side| [100 + random % 1000 + 1000 * side]), 100);
    }

    #[test]
    fn so_does_one_call_on_a_steady_line_of_a_noisy_test() {
        assert_eq!(alarms(20, |random, side| [1 + random % 1_000_000, 7 + side]), 20);
    }

    #[test]
    fn but_not_one_that_takes_the_place_of_noisy_ones() {
        assert_eq!(alarms(20, |random, side| [random % 1000, (1 + random % 9) * (1 - side), side]), 0);
    }

    #[test]
    fn a_failed_rerun_is_no_variation() {
        let (mut profile, mut failed) = (run(100), run(3));
        failed.tests[0].status = Some(Status::Failed);
        repeat(&mut profile, 3, |_, number| Ok(if number == 2 { run(100) } else { failed.clone() })).unwrap();
        let test = &profile.tests[0];
        assert_eq!((test.status, test.flaky, &test.failed_runs[..]), (Some(Status::Failed), true, &[2][..]));
    }

    /// The outcome of a review in which `run` makes the profile for each side and number of run.
    fn outcome(config: &str, run: impl Fn(usize, usize) -> Profile) -> Outcome {
        let budgets = Budgets::parse("b.toml".as_ref(), config).unwrap();
        let (selection, edits) =
            (Selection { budgets: Some(&budgets), flags: &Default::default() }, Edits::default());
        let both = |number| [BASE, HEAD].map(|side| run(side, number));
        let mut sides = both(1);
        repeat_changed(&mut sides, DEFAULT_RUNS, selection, &edits, |_, number| Ok(both(number))).unwrap();
        let [base, head] = selection.of_both(&sides[BASE], &sides[HEAD]);
        budgets.review(&Diff::new(&base, &head, &edits)).outcome()
    }

    #[test]
    fn a_first_run_counts_by_itself_only_if_the_test_changes_files() {
        // Each side has the calls of its first run, and of the later ones.
        for (calls, changes_files, expected) in [
            ([[50, 0], [5000, 0]], true, Outcome::Broken),
            ([[50, 50], [51, 1]], true, Outcome::Broken),
            ([[50, 1], [49, 2]], true, Outcome::Broken),
            ([[50, 1], [50, 1]], true, Outcome::Kept),
            ([[50, 1], [1, 1]], true, Outcome::Kept),
            ([[50, 50], [51, 50]], false, Outcome::Kept),
        ] {
            let found = outcome("default.growth.calls = 0", |side, number| {
                let mut profile = run(calls[side][usize::from(number > 1)]);
                profile.tests[0].changes_files = changes_files;
                profile
            });
            assert_eq!(found, expected, "{calls:?}");
        }
        let falls = |_, number| {
            let mut profile = run(if number == 1 { 101 } else { 100 - number as u64 });
            profile.tests[0].changes_files = true;
            profile
        };
        assert_eq!(outcome("default.max.calls = 100", falls), Outcome::Broken);
    }

    #[test]
    fn a_rerun_that_fails_hides_no_growth_and_a_crash_stands() {
        // The base makes 100 calls. The third run of the given side ends with this status and these calls.
        for (head, (failing, status, calls), expected) in [
            (101, (HEAD, Status::Failed, 3), Outcome::Broken),
            (101, (BASE, Status::Crashed, 500), Outcome::Broken),
            (99, (HEAD, Status::Failed, 3), Outcome::Kept),
            (99, (HEAD, Status::Failed, 500), Outcome::Broken),
            (99, (HEAD, Status::Crashed, 3), Outcome::Broken),
        ] {
            let found = outcome("default.growth.calls = 0", |side, number| {
                let fails = (side, number) == (failing, 3);
                let mut profile = run(if fails { calls } else { [100, head][side] });
                profile.tests[0].status = Some(if fails { status } else { Status::Passed });
                profile
            });
            assert_eq!(found, expected, "{head} {status:?} {calls}");
        }
    }
}
