use std::path::Path;

use super::*;
use crate::profile::{Hook, Profile, Runs, Status, sample};
use crate::report::diff::{Diff, Edits};
use crate::report::select::SelectedProfile;

fn budgets(text: &str) -> Budgets {
    Budgets::parse(Path::new(FILE_NAME), text).unwrap()
}

/// Two tests that each make `calls` allocations of 1 KiB.
fn suite(calls: u64) -> Profile {
    let sites: &[sample::SampleSite] =
        &[(&["demo::f@a.rs:7", "alloc::vec::Vec<T>::push"], calls, calls << 10)];
    sample::profile(&[("parse::large", sites), ("print::all", sites)])
}

fn review(text: &str, base: &Profile, head: &Profile) -> Verdict {
    with_diff(&mut budgets(text), [base, head], &Edits::default(), |budgets, diff| budgets.review(diff))
}

fn with_diff<T>(
    budgets: &mut Budgets,
    [base, head]: [&Profile; 2],
    edits: &Edits,
    act: impl FnOnce(&mut Budgets, &Diff) -> T,
) -> T {
    let [base, head] = Selection { budgets: Some(budgets), flags: &Default::default() }.of_both(base, head);
    act(budgets, &Diff::new(&base, &head, edits))
}

fn check(budgets: &Budgets, profile: &Profile) -> Verdict {
    budgets.check(&SelectedProfile::whole(profile))
}

fn over(verdict: Verdict) -> Vec<String> {
    let name =
        |b: &Breach| format!("{} {} {}", b.label, b.metric.name(), b.place.as_ref().unwrap().location());
    verdict.breaches.iter().map(name).collect()
}

#[test]
fn a_limit_may_be_reached_but_not_passed() {
    let limit = budgets("[[test]]\nname = 'parse::*'\nmax.bytes = '64 KiB'");
    assert_eq!(check(&limit, &suite(64)).outcome(), Outcome::Kept);
    assert_eq!(over(check(&limit, &suite(65))), ["parse::large bytes a.rs:7"]);
}

#[test]
fn later_entries_override_earlier_ones_key_by_key() {
    let text = "default.growth = { calls = 0, bytes = '10%' }\n[[test]]\nname = 'demo::print*'\ngrowth.calls = 'unlimited'";
    assert_eq!(over(review(text, &suite(100), &suite(110))), ["parse::large calls a.rs:7"]);
    assert_eq!(over(review(text, &suite(100), &suite(111))).len(), 3);
    assert_eq!(review(text, &suite(100), &suite(1)).outcome(), Outcome::Kept);
}

#[test]
fn a_limit_within_the_spread_holds() {
    let mut profile = suite(70);
    for test in &mut profile.tests {
        test.runs = Some(Runs(vec![
            test.totals(),
            sample::totals_with(test.totals(), crate::profile::Metric::Calls, 60),
        ]));
    }
    assert_eq!(check(&budgets("default.max.calls = 60"), &profile).outcome(), Outcome::Kept);
    assert_eq!(check(&budgets("default.max.calls = 59"), &profile).outcome(), Outcome::Broken);
}

#[test]
fn doubtful_figures_never_pass() {
    let outcome = |spoil: fn(&mut crate::profile::Test)| {
        let mut spoilt = suite(5);
        spoil(&mut spoilt.tests[0]);
        let text = "default.growth.bytes = 0";
        [review(text, &suite(5), &spoilt).outcome(), review(text, &spoilt, &suite(5)).outcome()]
    };
    assert_eq!(outcome(|test| test.quality.complete = Some(false)), [Outcome::NoVerdict; 2]);
    assert_eq!(outcome(|test| test.hook = Some(Hook::Allocator)), [Outcome::NoVerdict; 2]);
    assert_eq!(outcome(|test| test.coverage.sizes = false), [Outcome::NoVerdict; 2]);
    assert_eq!(outcome(|test| test.status = Some(Status::Failed)), [Outcome::Broken, Outcome::Kept]);
    assert_eq!(outcome(|test| test.status = Some(Status::Ignored)), [Outcome::Kept; 2]);
}

#[test]
fn an_idle_glob_is_named_only_for_a_whole_suite() {
    let (limit, mut profile) = (budgets("[[test]]\nname = 'prase::*'\nmax.calls = 1"), suite(1));
    assert!(check(&limit, &profile).warnings[0].contains("`prase::*`"));
    profile.recording.unfiltered = false;
    assert!(check(&limit, &profile).warnings.is_empty());
}

#[test]
fn mistakes_are_named() {
    for (text, expected) in [
        ("[defaults]", "`defaults`"),
        ("[default]\ncalls = 1", "`calls`"),
        ("[default]\n\nmax.cals = 1", "line 3: unknown key `max.cals`"),
        ("[[test]]\nname = 'a'\ngrow.calls = 1", "`grow`"),
        ("[[test]]\nmax.calls = 1", "`name`"),
        ("default.max.peak = '5%'", "percentage"),
        ("default.floor.calls = '5%'", "`floor.calls` cannot be a percentage"),
        ("suite.scope = 'all'", "`scope`"),
        ("default.growth.calls = -1", "cannot be -1"),
    ] {
        let error = Budgets::parse(Path::new(FILE_NAME), text).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn growth_up_to_the_floor_gets_only_a_remark() {
    let text = "default = { growth = { calls = 0, bytes = 0 }, floor = { calls = 10, bytes = '10 KiB' } }";
    let verdict = review(text, &suite(100), &suite(110));
    assert_eq!(verdict.summary(), "2 tests within budget; 2 tests grew within the floor, by up to 10 calls");
    assert_eq!(review(text, &suite(100), &suite(111)).breaches.len(), 4);
    let lifted = format!("{text}\n[[test]]\nname = 'parse::*'\nfloor.calls = 0");
    assert_eq!(over(review(&lifted, &suite(100), &suite(101))), ["parse::large calls a.rs:7"]);
}

#[test]
fn the_suite_is_the_sum_over_the_tests_that_both_sides_have() {
    let (text, mut head) = ("suite = { growth.calls = '5%', max.calls = 400 }", suite(105));
    head.absorb(sample::profile(&[("new", &[(&["demo::g@a.rs:1"], 1000, 8)])]));
    assert_eq!(review(text, &suite(100), &head.sorted()).summary(), "within budget");
    let verdict = review(text, &suite(100), &suite(106));
    assert_eq!(verdict.summary(), "the suite over budget");
    assert_eq!(over(verdict), ["(the suite) calls a.rs:7"]);
    assert_eq!(
        [200, 201].map(|calls| check(&budgets(text), &suite(calls)).outcome()),
        [Outcome::Kept, Outcome::Broken]
    );

    let mut lossy = suite(100);
    lossy.tests[0].quality.complete = Some(false);
    assert_eq!(review(text, &suite(100), &lossy).outcome(), Outcome::NoVerdict);
    assert_eq!(check(&budgets(text), &lossy).outcome(), Outcome::NoVerdict);
}

/// Two tests that each reach an initialiser, which makes `calls` allocations.
fn with_initialiser(runner: &str, calls: u64) -> Profile {
    let stacks = ["demo::a@a.rs:1", "demo::b@a.rs:2"].map(|test| [test, runner, "demo::table@a.rs:9"]);
    let [a, b] = stacks.each_ref().map(|stack| [(&stack[..1], 5, 8), (&stack[..], calls, calls)]);
    let mut profile = sample::profile(&[("a", &a), ("b", &b)]);
    profile.mark_one_time_work();
    profile
}

#[test]
fn one_time_work_is_judged_once_and_only_with_its_own_table() {
    let [base, head] =
        [2, 102].map(|calls| with_initialiser("std::sync::lazy_lock::LazyLock<T,F>::force", calls));
    let strict = "default.growth.calls = 0\n";
    assert_eq!(review(strict, &base, &head).summary(), "2 tests over budget");
    assert_eq!(review(&format!("{strict}once.growth.calls = 100"), &base, &head).outcome(), Outcome::Kept);
    let verdict = review(&format!("{strict}once.growth.calls = 99"), &base, &head);
    assert_eq!(over(verdict), ["(one-time work) calls a.rs:9"]);
}

#[test]
fn a_cell_that_is_filled_for_each_item_is_no_one_time_work() {
    let text = "default.growth.calls = 0\nonce.growth.calls = 1000";
    let with_cell = |calls| with_initialiser("std::sync::once_lock::OnceLock<T>::initialize", calls);
    assert_eq!(review(text, &with_cell(0), &with_cell(1)).outcome(), Outcome::Kept);
    assert_eq!(review(text, &with_cell(0), &with_cell(100)).summary(), "2 tests over budget");
}

#[test]
fn growth_outside_the_library_counts_if_the_test_is_as_it_was() {
    let side = |outside: u64| {
        let sites: &[sample::SampleSite] =
            &[(&["demo::t@t.rs:1", "demo::f@a.rs:7"], 100, 8), (&["demo::t@t.rs:2"], outside, 8)];
        let mut profile = sample::profile(&[("t", sites)]);
        profile.tests[0].knows_library = true;
        profile.tests[0].sites.iter_mut().for_each(|site| site.library = site.allocations == 100);
        profile
    };
    let (mut limit, mut edits) =
        (budgets("default = { scope = 'library', growth.calls = '10%', max.calls = 100 }"), Edits::default());
    let mut found = |head: u64, edits: &Edits| {
        over(with_diff(&mut limit, [&side(1000), &side(head)], edits, |it, diff| it.review(diff)))
    };
    assert!(found(1011, &edits).is_empty());
    edits.impact.unedited_tests.insert(side(1).tests[0].key.clone());
    // The percentage is of the library's calls, and so is the limit.
    assert!(found(1010, &edits).is_empty());
    assert_eq!(found(1011, &edits), ["t calls t.rs:2"]);
}

#[test]
fn an_accepted_cause_covers_all_its_tests_and_no_more_growth() {
    let mut limit = budgets("default.growth.calls = 0\nsuite.growth.calls = 0");
    let mut accept = |head| {
        with_diff(&mut limit, [&suite(100), &suite(head)], &Edits::default(), |it, diff| {
            it.accept(diff).unwrap()
        })
    };
    let first = accept(110).unwrap();
    assert!(
        first.ends_with(
            "\n\n[[cause]]\nfunction = \"demo::f\"\nfile = \"a.rs\"\ngrowth.calls = 20 # a.rs:7\n"
        ),
        "{first}"
    );
    assert_eq!([accept(110), accept(105)], [None, None]);
    assert!(accept(111).unwrap().ends_with("growth.calls = 2 # a.rs:7\n"));
}

#[test]
fn accepted_names_stay_text() {
    let side = |calls| {
        sample::profile(&[("a\"'''*\n[[test]]\\", &[(&["demo::\"f\n[[cause]]@a\nb.rs:1"], calls, 8)])])
    };
    let (mut limit, sides) = (budgets("default.growth.calls = 0"), [&side(1), &side(2)]);
    let text = with_diff(&mut limit, sides, &Edits::default(), |it, diff| it.accept(diff).unwrap()).unwrap();
    assert_eq!(text.parse::<toml::Table>().unwrap()["cause"][0]["file"].as_str(), Some("a\nb.rs"));
    assert_eq!(
        with_diff(&mut limit, sides, &Edits::default(), |it, diff| it.review(diff)).outcome(),
        Outcome::Kept
    );
}

#[test]
fn growth_that_was_accepted_test_by_test_still_counts() {
    let mut limit = budgets("[[test]]\nname = 'parse::*'\ngrowth.calls = 0");
    for _ in 0..2 {
        limit
            .accepted
            .add("[[test]]\nname = 'parse::large [demo/lib/demo]'\ngrowth.calls = 5 # a.rs:7")
            .unwrap();
    }
    let mut outcome = |head| {
        with_diff(&mut limit, [&suite(100), &suite(head)], &Edits::default(), |it, diff| {
            it.review(diff).outcome()
        })
    };
    assert_eq!([outcome(110), outcome(111)], [Outcome::Kept, Outcome::Broken]);
}
