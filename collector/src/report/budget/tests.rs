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
    let [base, head] = [base, head].map(SelectedProfile::whole);
    budgets(text).review(&Diff::new(&base, &head, &Edits::default()))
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
        ("default.growth.calls = -1", "cannot be -1"),
    ] {
        let error = Budgets::parse(Path::new(FILE_NAME), text).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}
