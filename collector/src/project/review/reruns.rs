//! Running tests again, to learn how much they vary by themselves.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::suspects::{self, Rules, Suspect, Suspects, WITNESSES, is_steady};
use crate::profile::{Note, Profile, Status, Test, TestKey};
use crate::report::diff::{self, BASE, HEAD};
use crate::report::select::{SelectedProfile, SelectedTest};
use crate::support::threads::side_by_side;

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
    profile.absorb_sorted(again);
    profile.recording = recording;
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

/// Runs the tests of a review again.
pub trait Rerun {
    /// Runs these tests of one side once.
    fn run(&mut self, side: usize, keys: &Keys) -> Result<Profile>;

    /// Called with the tests that are about to be repeated. It may replace those of the base.
    fn prepare(&mut self, _tests: &mut [Profile; 2]) -> Result<()> {
        Ok(())
    }
}

impl<F: FnMut(usize, &Keys) -> Result<Profile>> Rerun for F {
    fn run(&mut self, side: usize, keys: &Keys) -> Result<Profile> {
        self(side, keys)
    }
}

/// The tests in `keys`, with the binaries that they spawned.
fn only(profile: &Profile, keys: &Keys) -> Profile {
    let tests = profile.tests.iter().filter(|test| keys.contains(&test.owner())).cloned().collect();
    let (recording, stacks, excerpts) =
        (profile.recording.clone(), profile.stacks.clone(), profile.excerpts.clone());
    Profile { recording, stacks, tests, excerpts }.sorted()
}

/// The tests that some entry of either side shows to be unsteady, or to have failed.
fn unsteady(sides: &[Profile; 2]) -> Keys {
    let is_sound = |test: &Test| is_steady(test) && test.status == Some(Status::Passed);
    sides.iter().flat_map(|side| &side.tests).filter(|test| !is_sound(test)).map(Test::owner).collect()
}

/// Repeats the tests in `batch` until each has had the runs that it needs. The sides take turns, so that a busy
/// spell on the machine affects both. Returns whether every run was like the first, so that no other test's need
/// has changed.
fn repeat_batch(
    sides: &mut [Profile; 2],
    batch: &[(&TestKey, &Suspect)],
    rules: Rules,
    runs_made: &mut BTreeMap<TestKey, usize>,
    rerun: &mut impl Rerun,
) -> Result<bool> {
    let keys_of = |tests: &[(&TestKey, &Suspect)]| -> [Keys; 2] {
        [
            tests.iter().filter_map(|it| it.1.base.clone()).collect(),
            tests.iter().map(|it| it.0.clone()).collect(),
        ]
    };
    // The runs are added to small copies, since each round rebuilds a profile's stacks.
    let keys = keys_of(batch);
    let (base, head) = side_by_side(|| only(&sides[BASE], &keys[BASE]), || only(&sides[HEAD], &keys[HEAD]));
    let mut tests = [base, head];
    let first_totals = Vec::from_iter(tests[BASE].tests.iter().map(Test::totals));
    rerun.prepare(&mut tests)?;
    let is_base_as_it_was = tests[BASE].tests.iter().map(Test::totals).eq(first_totals);
    let mut is_first_round = true;
    loop {
        let unsteady = unsteady(&tests);
        let is_as_expected = is_base_as_it_was && unsteady.is_empty();
        // A test that varies is repeated for as long as its own runs leave a doubt.
        let in_doubt = if is_as_expected { Suspects::new() } else { rules.suspects(&tests) };
        let mut due = batch.to_vec();
        due.retain(|&(key, suspect)| {
            let is_unsteady =
                unsteady.contains(key) || suspect.base.as_ref().is_some_and(|it| unsteady.contains(it));
            let made = runs_made.get(key).copied().unwrap_or(1);
            let needed = match in_doubt.get(key) {
                Some(now) if is_unsteady => now.runs,
                None if is_unsteady => 1,
                _ => suspect.runs,
            };
            is_first_round || made < needed
        });
        if due.is_empty() {
            let ([base, head], [base_tests, head_tests]) = (sides, tests);
            side_by_side(|| substitute(base, base_tests), || substitute(head, head_tests));
            return Ok(is_as_expected);
        }
        is_first_round = false;
        let [_, head] = keys_of(&due);
        head.iter().for_each(|key| *runs_made.entry(key.clone()).or_insert(1) += 1);
        // The base may have runs from an earlier review.
        due.retain(|(key, suspect)| {
            let base = suspect
                .base
                .as_ref()
                .and_then(|key| tests[BASE].position(key))
                .map(|at| &tests[BASE].tests[at]);
            base.is_some_and(|base| base.run_count() - base.failed_runs.len() < runs_made[*key])
        });
        let [base, _] = keys_of(&due);
        for (side, keys) in [(BASE, base), (HEAD, head)].into_iter().filter(|(_, keys)| !keys.is_empty()) {
            add_run(&mut tests[side], rerun.run(side, &keys)?, STANDS_IN_REVIEW[side]);
        }
    }
}

/// Repeats tests until each difference between the sides is confirmed, or is found to be chance.
pub fn repeat_changed(sides: &mut [Profile; 2], rules: Rules, rerun: &mut impl Rerun) -> Result<()> {
    if rules.runs == 1 {
        return Ok(());
    }
    let (mut runs_made, mut most) = (BTreeMap::new(), WITNESSES);
    loop {
        let all = rules.suspects(sides);
        let picked = suspects::pick(&all, |key| runs_made.get(key).copied().unwrap_or(1), most);
        let batch = Vec::from_iter(picked.into_iter().map(|key| (key, &all[key])));
        if batch.is_empty() || repeat_batch(sides, &batch, rules, &mut runs_made, rerun)? {
            return Ok(());
        }
        // Witnesses that vary confirm nothing, so more are tried at once each time.
        most = most.saturating_mul(8);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::any;
    use proptest::strategy::{Strategy, ValueTree};
    use proptest::test_runner::TestRunner;

    use super::*;
    use crate::profile::sample;
    use crate::report::budget::{Budgets, Outcome, Selection};
    use crate::report::diff::{Diff, Edits};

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
        let mut run = |side: usize| run_of(&lines(random(), side as u64));
        let is_alarm = |_: &usize| {
            let (mut sides, rules) =
                ([BASE, HEAD].map(&mut run), Rules { runs: DEFAULT_RUNS, selection, edits: &edits });
            repeat_changed(&mut sides, rules, &mut |side, _: &Keys| Ok(run(side))).unwrap();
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

    /// Reviews 100 tests, of which `calls` gives the calls on two lines for a test, side and number of run.
    /// Returns how many runs followed the first ones, how many tests have changed, and the outcome.
    fn many(config: &str, calls: impl Fn(u64, u64, u64) -> [u64; 2]) -> (usize, usize, Outcome) {
        let budgets = Budgets::parse("b.toml".as_ref(), config).unwrap();
        let (selection, edits) =
            (Selection { budgets: Some(&budgets), flags: &Default::default() }, Edits::default());
        let (mut numbers, mut count) = ([[0; 100]; 2], 0);
        let mut run = |side: usize, keys: &Keys| {
            let mut all = Profile::default();
            for test in
                (0..100).filter(|test| keys.is_empty() || keys.iter().any(|it| it.name == test.to_string()))
            {
                (numbers[side][test], count) = (numbers[side][test] + 1, count + 1);
                let mut one = run_of(&calls(test as u64, side as u64, numbers[side][test]));
                one.tests[0].key.name = test.to_string();
                all.recording = one.recording.clone();
                all.absorb(one);
            }
            Ok(all.sorted())
        };
        let mut sides = [BASE, HEAD].map(|side| run(side, &Keys::new()).unwrap());
        repeat_changed(&mut sides, Rules { runs: DEFAULT_RUNS, selection, edits: &edits }, &mut run).unwrap();
        let [base, head] = selection.of_both(&sides[BASE], &sides[HEAD]);
        let diff = Diff::new(&base, &head, &edits);
        (count - 200, diff.ranked().len(), budgets.review(&diff).outcome())
    }

    #[test]
    fn three_tests_confirm_a_cause_that_many_share() {
        let grows = |test, side, _| [10 + test + side, 5];
        assert_eq!(many("", grows), (3 * 2 * 4, 100, Outcome::Kept));
        assert_eq!(many("default.growth.calls = 0", grows), (3 * 2 * 11, 100, Outcome::Broken));
        assert_eq!(many("suite.growth.calls = 50", grows), (3 * 2 * 11, 100, Outcome::Broken));
        // Only the largest test is over its budget, so it is its own witness.
        assert_eq!(many("default.max.calls = 114", grows), (2 * 11 + 2 * 2 * 4, 100, Outcome::Broken));
    }

    #[test]
    fn no_steady_test_vouches_for_a_line_that_varies() {
        // All tests save a call on the first line. The second line of test 99 is high in the head's first run.
        let calls = |test, side, run| [10 - side, if (test, side, run) == (99, 1, 1) { 50 } else { 5 }];
        assert_eq!(many("default.growth.calls = 0", calls).2, Outcome::Kept);
        // Every test is higher in the head's first run, by chance.
        let (_, changed, outcome) =
            many("default.growth.calls = 0", |_, side, run| [10 + (side + run + 1) % 2, 5]);
        assert_eq!((changed, outcome), (0, Outcome::Kept));
    }

    #[test]
    fn among_noisy_tests_five_equal_runs_are_no_change() {
        // Test 0 is higher in the head's first six runs, and test 1 varies all the time.
        let calls = |test, side, run| match test {
            0 => [10 + side * u64::from(run <= 6), 5],
            1 => [10, 5 + (side + run) % 2],
            _ => [10, 5],
        };
        assert_eq!(many("", calls).1, 0);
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
        let (mut sides, mut numbers) = ([BASE, HEAD].map(|side| run(side, 1)), [1, 1]);
        let mut again = |side: usize, _: &Keys| {
            numbers[side] += 1;
            Ok(run(side, numbers[side]))
        };
        repeat_changed(&mut sides, Rules { runs: DEFAULT_RUNS, selection, edits: &edits }, &mut again)
            .unwrap();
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
