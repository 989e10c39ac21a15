//! Running tests again, to learn how much they vary by themselves.

use std::collections::BTreeSet;

use anyhow::Result;

use crate::profile::{Profile, Runs, Status, Test, TestKey};
use crate::report::budget::Budgets;
use crate::report::diff::{self, BASE, CONCLUSIVE_RUNS, Change, Diff, HEAD, METRICS, TestDiff};

pub const DEFAULT_RUNS: usize = 5;

pub type Keys = BTreeSet<TestKey>;

/// Whether a test's figures are those of a whole, successful run.
pub fn is_usable(profile: &Profile) -> impl Fn(&Test) -> bool + use<> {
    let incompleteness = diff::incompleteness(profile);
    move |test| test.status == Some(Status::Passed) && incompleteness(test).is_none()
}

/// Adds the totals of one more run to the sorted `profile`. A run that failed or lost events is
/// noted and left out, as its figures would pass for variation.
fn add_run(profile: &mut Profile, again: &Profile, fails_the_test: bool) {
    let is_usable = is_usable(again);
    for rerun in &again.tests {
        let Ok(at) = profile.tests.binary_search_by(|test| test.key.cmp(&rerun.key)) else { continue };
        let test = &mut profile.tests[at];
        if is_usable(rerun) {
            let first = test.totals();
            test.runs.get_or_insert_with(|| Runs(vec![first])).0.push(rerun.totals());
            continue;
        }
        let failure = rerun.status.filter(|status| status.is_failure());
        let note = format!("a repeated run was left out: {}", failure.map_or("incomplete", Status::name));
        if !test.notes.contains(&note) {
            test.notes.push(note);
        }
        test.status = failure.filter(|_| fails_the_test).or(test.status);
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
        let keys: Keys =
            profile.tests.iter().filter(|test| is_usable(test)).map(|test| test.key.clone()).collect();
        if !keys.is_empty() {
            add_run(profile, &rerun(&keys, number)?, true);
        }
    }
    Ok(())
}

/// The base's and the head's keys of the tests that `is_wanted` picks, given whether they break a budget.
fn pick(
    sides: &[Profile; 2],
    budgets: Option<&Budgets>,
    is_wanted: impl Fn(&TestDiff, bool) -> bool,
) -> [Keys; 2] {
    let diff = Diff::without_causes(&sides[BASE], &sides[HEAD]);
    let breaches = budgets.map(|budgets| budgets.review(&diff).breaches).unwrap_or_default();
    let over: Keys = breaches.into_iter().map(|breach| breach.key).collect();
    let mut keys = [Keys::new(), Keys::new()];
    for test in diff.tests.iter().filter(|test| is_wanted(test, over.contains(test.key))) {
        keys[BASE].extend(test.base.filter(|_| test.change.is_comparable()).map(|base| base.key.clone()));
        keys[HEAD].insert(test.key.clone());
    }
    keys
}

/// Runs the tests that changed until base and head each have `runs` runs of them. A test that would
/// then break a budget, or that varies and whose ranges lie apart, goes on until that ends or the
/// runs are conclusive. The sides take turns, so that a busy spell of the machine hits both.
pub fn repeat_changed(
    sides: &mut [Profile; 2],
    runs: usize,
    budgets: Option<&Budgets>,
    mut rerun: impl FnMut(&[Keys; 2], usize) -> Result<[Profile; 2]>,
) -> Result<()> {
    let last = if runs > 1 { runs.max(CONCLUSIVE_RUNS) } else { 1 };
    let mut keys = pick(sides, budgets, |test, is_over| is_over || test.change == Change::Changed);
    for number in 2..=last {
        if number > runs {
            let lies_apart =
                |test: &TestDiff| METRICS.into_iter().filter_map(|m| test.shift(m)).any(|it| it.gap() != 0);
            keys = pick(sides, budgets, |test, is_over| is_over || test.varies() && lies_apart(test));
        }
        if keys[HEAD].is_empty() {
            break;
        }
        for (profile, again) in sides.iter_mut().zip(rerun(&keys, number)?) {
            add_run(profile, &again, false);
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
    use crate::report::budget::Outcome;

    fn run(calls: u64) -> Profile {
        sample::profile(&[("t", &[(&["demo::t@a.rs:1"], calls, 8)])])
    }

    /// In how many of `reviews` a zero-growth budget breaks, if the head adds `extra` to `calls`.
    fn alarms(reviews: usize, extra: u64, calls: fn(u64) -> u64) -> usize {
        let budgets = Budgets::parse("b.toml".as_ref(), "default.growth.calls = 0").unwrap();
        let mut seeded = TestRunner::deterministic();
        let mut random = || any::<u64>().new_tree(&mut seeded).unwrap().current();
        let mut both = || [0, extra].map(|extra| run(calls(random()) + extra));
        let is_alarm = |_: &usize| {
            let mut sides = both();
            repeat_changed(&mut sides, DEFAULT_RUNS, Some(&budgets), |_, _| Ok(both())).unwrap();
            budgets.review(&Diff::without_causes(&sides[BASE], &sides[HEAD])).outcome() == Outcome::Broken
        };
        (0..reviews).filter(is_alarm).count()
    }

    #[test]
    fn chance_breaks_no_budget() {
        // Five runs a side of this coin all agree, with the head on top, once in 1,024 reviews.
        assert_eq!(alarms(5000, 0, |random| 100 + random % 2), 0);
        assert_eq!(alarms(2000, 0, |random| 100 + random % 1000), 0);
        assert_eq!(alarms(2000, 0, |random| 1 << (random % 20)), 0);
    }

    #[test]
    fn a_real_change_always_does() {
        assert_eq!(alarms(1, 1, |_| 100), 1);
        assert_eq!(alarms(100, 1000, |random| 100 + random % 1000), 100);
    }

    #[test]
    fn a_failed_rerun_is_no_variation() {
        let (mut profile, mut failed) = (run(100), run(3));
        failed.tests[0].status = Some(Status::Failed);
        repeat(&mut profile, 3, |_, number| Ok(if number == 2 { run(100) } else { failed.clone() })).unwrap();
        let test = &profile.tests[0];
        assert_eq!((test.status, test.runs.as_ref().unwrap().vary()), (Some(Status::Failed), false));
    }
}
