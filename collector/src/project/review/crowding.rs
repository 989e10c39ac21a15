//! Judges tests by runs of their own, where running them side by side has disturbed them.
//!
//! Tests that share a folder often take turns through a static, which does not work across processes. A run
//! that met another test then looks like a cold cache or a flaky test, and would count against the change.

use anyhow::Result;

use super::reruns::{self, Keys};
use super::suspects::Rules;
use crate::profile::{Metric, Profile, Test, TestKey};
use crate::report::diff::{BASE, Change, Diff, HEAD, METRICS, Range};

/// How many of the base's tests are tried alone. Each costs several runs, one after the other.
const MOST_WITNESSES: usize = 8;

/// A first run that stands apart is left out, since a cache explains that as well.
fn varies(test: &Test) -> bool {
    let ranges = [Metric::Calls, Metric::Bytes].into_iter().filter_map(|metric| Range::of(test, metric));
    test.flaky || ranges.map(Range::of_usual_runs).any(|range| range.width() > 0)
}

/// The tests that change files, and have changed or have a run that stands apart. One that is over a `max`
/// budget is left out, because that holds for its worst run whatever the cause.
fn suspects(sides: &[Profile; 2], Rules { selection, edits, .. }: Rules) -> [Keys; 2] {
    let [base, head] = selection.of_both(&sides[BASE], &sides[HEAD]);
    let diff = Diff::new(&base, &head, edits);
    let breaches = selection.budgets.map(|budgets| budgets.review(&diff).breaches).unwrap_or_default();
    let over_max: Keys = breaches.into_iter().filter(|it| !it.is_growth()).map(|it| it.key).collect();
    let mut keys = [Keys::new(), Keys::new()];
    for test in diff.tests.iter().filter(|test| test.change.is_comparable() && !test.is_one_time_work()) {
        let Some((base, head)) = test.base.zip(test.head) else { continue };
        let stands_apart =
            |metric| Range::of(head.all_calls(), metric).is_some_and(Range::is_highest_unusual);
        let is_in_doubt = test.change == Change::Changed || METRICS.into_iter().any(stands_apart);
        if head.changes_files && is_in_doubt && !over_max.contains(&head.owner()) {
            keys[BASE].insert(base.owner());
            keys[HEAD].insert(head.owner());
        }
    }
    keys
}

/// Puts the usable tests of `alone` in the place of their namesakes, which keep their faults and `flaky` marks.
fn adopt(profile: &mut Profile, mut alone: Profile, side: usize) {
    reruns::keep_faults(profile, &alone, reruns::STANDS_IN_REVIEW[side]);
    let (was_usable, is_usable) = (reruns::is_usable(profile), reruns::is_usable(&alone));
    let is_sound = |test: &Test| was_usable(test) && test.errors.is_empty();
    let faulty = profile.tests.iter().filter(|test| !is_sound(test));
    let kept: Keys = faulty.chain(alone.tests.iter().filter(|it| !is_usable(it))).map(Test::owner).collect();
    let flaky: Keys = profile.tests.iter().filter(|test| test.flaky).map(|test| test.key.clone()).collect();
    alone.tests.retain(|test| !kept.contains(&test.owner()));
    alone.tests.iter_mut().for_each(|test| test.flaky |= flaky.contains(&test.key));
    reruns::substitute(profile, alone);
}

/// The evidence comes from the base, so no change can forge it: some tests of a binary vary side by side, and
/// are steady one at a time. `run_alone` runs the given tests of one side in turn.
pub fn judge_alone(
    sides: &mut [Profile; 2],
    rules: Rules,
    mut run_alone: impl FnMut(usize, &Keys) -> Result<Profile>,
) -> Result<()> {
    let varying = sides[BASE].tests.iter().filter(|test| test.changes_files && varies(test));
    let varying: Keys = varying.map(Test::owner).collect();
    if varying.is_empty() {
        return Ok(());
    }
    let mut keys = suspects(sides, rules);
    let binaries: Keys = keys[BASE].iter().map(TestKey::of_binary).collect();
    let witnesses = varying.into_iter().filter(|key| binaries.contains(&key.of_binary()));
    let witnesses: Keys = witnesses.take(MOST_WITNESSES).collect();
    if witnesses.is_empty() {
        return Ok(());
    }
    let mut calm = run_alone(BASE, &witnesses)?;
    reruns::repeat(&mut calm, rules.runs, |keys, _| run_alone(BASE, keys))?;
    let is_usable = reruns::is_usable(&calm);
    if calm.tests.iter().any(|test| varies(test) || !is_usable(test)) {
        return Ok(());
    }

    let binaries: Keys = witnesses.iter().map(TestKey::of_binary).collect();
    keys.iter_mut().for_each(|keys| keys.retain(|key| binaries.contains(&key.of_binary())));
    let mut alone = [run_alone(BASE, &keys[BASE])?, run_alone(HEAD, &keys[HEAD])?];
    reruns::repeat_changed(&mut alone, rules, &mut run_alone)?;
    for (side, alone) in alone.into_iter().enumerate() {
        adopt(&mut sides[side], alone, side);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::sample;
    use crate::report::budget::{Budgets, Outcome, Selection};
    use crate::report::diff::Edits;

    /// Runs of the tests `a` and `b`, which change files and make these calls.
    fn runs(calls: &[[u64; 2]]) -> Profile {
        let run = |[a, b]: [u64; 2]| {
            let stack = &["demo::f@a.rs:1"];
            let mut profile = sample::profile(&[("a", &[(stack, a, 8)]), ("b", &[(stack, b, 8)])]);
            profile.tests.iter_mut().for_each(|test| test.changes_files = true);
            profile
        };
        let mut profile = run(calls[0]);
        calls[1..].iter().for_each(|&calls| profile.add_runs(&run(calls)));
        profile
    }

    /// The head's `a` made 90 more calls in its first run. `alone` gives the calls of a side's nth run alone.
    fn outcome(budgets: &str, base: &[[u64; 2]], alone: fn(usize, u64) -> [u64; 2]) -> Outcome {
        let budgets = Budgets::parse("b.toml".as_ref(), budgets).unwrap();
        let (selection, edits) =
            (Selection { budgets: Some(&budgets), flags: &Default::default() }, Edits::default());
        let (mut sides, mut count) = ([runs(base), runs(&[[100, 5], [10, 5], [10, 5]])], 0);
        judge_alone(&mut sides, Rules { runs: 5, selection, edits: &edits }, |side, keys| {
            count += 1;
            let mut run = runs(&[alone(side, count)]);
            run.tests.retain(|test| keys.contains(&test.key));
            Ok(run)
        })
        .unwrap();
        let [base, head] = selection.of_both(&sides[BASE], &sides[HEAD]);
        budgets.review(&Diff::new(&base, &head, &edits)).outcome()
    }

    #[test]
    fn a_first_run_is_set_aside_only_if_the_base_proves_that_tests_disturb_each_other() {
        let (growth, disturbed) = ("default.growth.calls = 0", &[[10, 5], [10, 9], [10, 5]]);
        assert_eq!(outcome(growth, disturbed, |_, _| [10, 5]), Outcome::Kept);
        // The head does make more calls.
        assert_eq!(outcome(growth, disturbed, |side, _| [10 + side as u64, 5]), Outcome::Broken);
        // `b` varies by itself.
        assert_eq!(outcome(growth, disturbed, |_, nth| [10, 5 + nth % 2]), Outcome::Broken);
        // The base only fills a cache too.
        assert_eq!(outcome(growth, &[[20, 9], [10, 5], [10, 5]], |_, _| [10, 5]), Outcome::Broken);
        assert_eq!(outcome("default.max.calls = 50", disturbed, |_, _| [10, 5]), Outcome::Broken);
    }
}
