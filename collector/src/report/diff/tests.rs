use super::*;
use crate::profile::sample::totals_with;
use crate::profile::sample::{self, SampleSite};
use crate::profile::{Growth, Hook, Profile, Runs, Scope, Status};
use crate::report::select::Query;

/// Compares all calls of two profiles, and returns what `read` takes from the diff.
fn compare<T>(base: &Profile, head: &Profile, edits: &Edits, read: impl Fn(Diff) -> T) -> T {
    read(Diff::new(&SelectedProfile::whole(base), &SelectedProfile::whole(head), edits))
}

fn one(sites: &[SampleSite]) -> Profile {
    sample::profile(&[("t", sites)])
}

/// The first test's causes as `location calls`, with the line that leads there.
fn blamed(base: &Profile, head: &Profile, edits: &Edits) -> Vec<String> {
    let describe = |cause: &Cause| {
        let via = cause.via.as_ref().map(|via| format!(" via {}", via.location())).unwrap_or_default();
        format!("{} {:+}{via}", cause.place.location(), cause.delta.get(Metric::Calls).unwrap())
    };
    compare(base, head, edits, |diff| diff.tests[0].causes.iter().map(describe).collect())
}

fn change(base: &Profile, head: &Profile) -> Change {
    compare(base, head, &Edits::default(), |diff| diff.tests[0].change)
}

const CLONE: &str = "<alloc::string::String as core::clone::Clone>::clone";

fn insertion(line: u32) -> Edits {
    Edits::parse(&format!("--- a.rs\n+++ a.rs\n@@ -{},0 +{line} @@\n", line - 1))
}

#[test]
fn a_new_line_is_told_from_its_twin_by_git_or_by_its_text() {
    let mut base = one(&[(&["demo::f@a.rs:10", CLONE], 100, 800)]);
    let mut head = one(&[(&["demo::f@a.rs:10", CLONE], 100, 800), (&["demo::f@a.rs:11", CLONE], 100, 800)]);
    assert_eq!(blamed(&base, &head, &insertion(10)), ["a.rs:10 +100"]);
    assert_eq!(blamed(&base, &head, &insertion(11)), ["a.rs:11 +100"]);
    base.excerpts.insert("a.rs".into(), [(10, "old.clone()".into())].into());
    head.excerpts.insert("a.rs".into(), [(10, "new.clone()".into()), (11, "  old.clone()".into())].into());
    assert_eq!(blamed(&base, &head, &Edits::default()), ["a.rs:10 +100"]);
}

#[test]
fn moved_and_renamed_code_does_not_hide_the_real_cause() {
    let base = one(&[
        (&["demo::t@a.rs:1", "demo::a::moved::{closure#0}@a.rs:5", CLONE], 500, 900),
        (&["demo::t@a.rs:2", "demo::old_name@a.rs:9", CLONE], 700, 700),
    ]);
    let head = one(&[
        (&["demo::t@a.rs:21", "demo::b::moved::{closure#3}@b.rs:50", CLONE], 501, 908),
        (&["demo::t@a.rs:22", "demo::new_name@a.rs:30", CLONE], 700, 700),
    ]);
    assert_eq!(blamed(&base, &head, &Edits::default()), ["b.rs:50 +1"]);
    let [base, head] = [&base, &head].map(SelectedProfile::whole);
    let diff = Diff::new(&base, &head, &Edits::default());
    let nodes = diff.call_tree(&diff.tests[0], Metric::Calls);
    assert!(nodes.iter().any(|node| (node.base, node.head, node.own_width) == (500, 501, 501)));
}

#[test]
fn an_async_function_pairs_with_the_closure_that_an_older_profile_has() {
    let base = one(&[(&["demo::serve::{{closure}}@a.rs:5", CLONE], 500, 900)]);
    let head = one(&[(&["demo::serve::{async_fn}@a.rs:5", CLONE], 501, 908)]);
    assert_eq!(blamed(&base, &head, &Edits::default()), ["a.rs:5 +1"]);
    let [base, head] = [&base, &head].map(SelectedProfile::whole);
    let diff = Diff::new(&base, &head, &Edits::default());
    let [_, serve, _] = &diff.call_tree(&diff.tests[0], Metric::Calls)[..] else {
        panic!("the stacks do not pair")
    };
    assert_eq!((&*serve.frame.name, serve.base, serve.head), ("demo::serve", 500, 501));
}

#[test]
fn a_spawn_is_blamed_on_the_line_that_calls_it() {
    let stack = ["demo::serve::{async_fn}@a.rs:5", "dep::spawn@tokio-1.0.0/src/spawn.rs:9", CLONE];
    let (base, head) = (one(&[(&stack, 1, 128)]), one(&[(&stack, 3, 384)]));
    assert_eq!(blamed(&base, &head, &Edits::default()), ["a.rs:5 +2"]);
}

#[test]
fn a_new_call_of_old_code_names_the_edited_line() {
    let helper = "demo::helper@b.rs:3";
    let base = one(&[(&["demo::t@a.rs:5", helper, CLONE], 900, 900)]);
    let head =
        one(&[(&["demo::t@a.rs:6", helper, CLONE], 900, 900), (&["demo::t@a.rs:5", helper, CLONE], 7, 7)]);
    assert_eq!(blamed(&base, &head, &insertion(5)), ["b.rs:3 +7 via a.rs:5"]);
}

#[test]
fn a_line_whose_share_of_an_unchanged_peak_moved_is_no_cause() {
    let with_peaks = |calls, peaks: [u64; 2]| {
        let mut profile =
            one(&[(&["demo::f@a.rs:1", CLONE], calls, 90), (&["demo::g@a.rs:5", CLONE], 2, 90)]);
        profile.tests[0].sites.iter_mut().zip(peaks).for_each(|(site, peak)| site.peak = peak);
        profile
    };
    assert_eq!(blamed(&with_peaks(3, [50, 0]), &with_peaks(4, [0, 50]), &Edits::default()), ["a.rs:1 +1"]);
}

#[test]
fn a_dependency_is_blamed_with_the_line_that_calls_it() {
    let base = one(&[(&["demo::t@a.rs:5", "dep::f@dep-1.0.0/src/x.rs:3", CLONE], 9, 9)]);
    let head = one(&[(&["demo::t@a.rs:5", "dep::f@dep-2.0.0/src/x.rs:8", CLONE], 4, 4)]);
    assert_eq!(blamed(&base, &head, &Edits::default()), ["dep-2.0.0/src/x.rs:8 -5 via a.rs:5"]);
}

#[test]
fn a_shared_cause_is_told_once_and_the_largest_first() {
    let sites: &[SampleSite] =
        &[(&["demo::big@b.rs:1", CLONE], 900, 900), (&["demo::f@a.rs:4", CLONE], 2, 2)];
    let (base, head) =
        (sample::profile(&[("a", &[]), ("b", &[])]), sample::profile(&[("a", sites), ("b", sites)]));
    let [base, head] = [&base, &head].map(SelectedProfile::whole);
    let diff = Diff::new(&base, &head, &insertion(4));
    let summary =
        |shared: &SharedCause| (shared.cause.place.line, shared.total.get(Metric::Calls), shared.tests.len());
    let shared: Vec<_> = diff.shared_causes().iter().map(summary).collect();
    assert_eq!(shared, [(Some(1), Some(1800), 2), (Some(4), Some(4), 2)]);
    assert_eq!(diff.tests[0].causes[0].place.line, Some(1));
}

#[test]
fn growth_suggests_a_reservation() {
    let base = one(&[(&["demo::wrap@wrap.rs:57", "alloc::vec::Vec<T>::push"], 1, 1400)]);
    let mut head = base.clone();
    head.tests[0].sites[0].reallocations = 9;
    head.tests[0].sites[0].growth = Some(Growth { steps: 9, to_bytes: 1400 });
    let hint = compare(&base, &head, &Edits::default(), |diff| diff.tests[0].causes[0].hint(str::to_owned));
    assert_eq!(hint.unwrap(), "grew 9 times to 1,400 bytes; reserve at wrap.rs:57");
    head.tests[0].sites[0].reallocations = 2;
    let hint = compare(&base, &head, &Edits::default(), |diff| diff.tests[0].causes[0].hint(str::to_owned));
    assert_eq!(hint.unwrap(), "grew to 1,400 bytes in 9 steps over several lines; reserve at wrap.rs:57");
}

#[test]
fn doubtful_data_gets_no_verdict() {
    let base = one(&[(&["demo::t"], 9, 9)]);
    let after = |spoil: fn(&mut Profile)| {
        let mut head = one(&[(&["demo::t"], 1, 1)]);
        spoil(&mut head);
        assert_eq!(change(&base, &head), change(&head, &base));
        change(&base, &head)
    };
    assert_eq!(after(|_| {}), Change::Changed);
    assert_eq!(after(|head| head.tests[0].status = Some(Status::Crashed)), Change::Failed);
    assert_eq!(after(|head| head.tests[0].status = Some(Status::Ignored)), Change::Ignored);
    assert_eq!(after(|head| head.tests[0].hook = Some(Hook::Allocator)), Change::Incomplete);
    assert_eq!(after(|head| head.tests[0].coverage.mappings = true), Change::Changed);
    let map_memory = |head: &mut Profile| {
        head.tests[0].coverage.mappings = true;
        head.tests[0].sites.iter_mut().for_each(|site| site.mapped = Some(Default::default()));
    };
    assert_eq!(after(map_memory), Change::Incomplete);
    assert_eq!(after(|head| head.tests[0].quality.complete = Some(false)), Change::Incomplete);
    assert_eq!(after(|head| head.recording.quality.complete = Some(false)), Change::Incomplete);
    assert_eq!(after(|head| head.tests[0].key.package = Some("renamed".into())), Change::Changed);
}

/// A test with one site whose runs made these calls.
fn with_runs(calls: &[u64]) -> Profile {
    let mut profile = one(&[(&["demo::t@a.rs:1"], calls[0], 8)]);
    let first = profile.tests[0].totals();
    profile.tests[0].runs = Some(Runs(calls.iter().map(|&n| totals_with(first, Metric::Calls, n)).collect()));
    profile
}

#[test]
fn only_what_the_spread_cannot_explain_is_a_change() {
    let verdict = |base: &[u64], head: &[u64]| change(&with_runs(base), &with_runs(head));
    let noisy = [100, 120, 110, 105, 115];
    assert_eq!(verdict(&[100; 5], &[101; 5]), Change::Changed);
    assert_eq!(verdict(&noisy, &[100; 5]), Change::Unstable);
    assert_eq!(verdict(&noisy, &noisy.map(|n| n + 25)), Change::Unstable);
    assert_eq!(verdict(&noisy.repeat(3), &noisy.map(|n| n + 25).repeat(3)), Change::Changed);
    assert_eq!(verdict(&noisy, &noisy.map(|n| n * 2)), Change::Changed);
    assert_eq!(verdict(&noisy, &[150]), Change::Unstable);
}

#[test]
fn a_steady_metric_is_judged_even_if_another_varies() {
    let (mut base, head) = (with_runs(&[100; 5]), with_runs(&[101; 5]));
    let run = &mut base.tests[0].runs.as_mut().unwrap().0[3];
    *run = totals_with(*run, Metric::Peak, 4096);
    assert_eq!(blamed(&base, &head, &Edits::default()), ["a.rs:1 +1"]);
}

#[test]
fn a_share_of_the_peak_changes_only_with_the_peak() {
    let library = |share: u64, rest: u64| {
        let mut profile = one(&[(&["demo::f@a.rs:1"], 1, 50), (&["demo::t@t.rs:1"], 1, 500)]);
        let test = &mut profile.tests[0];
        (test.knows_library, test.sites[0].library) = (true, true);
        (test.sites[0].peak, test.sites[1].peak) = (share, rest);
        profile
    };
    let change = |base: &Profile, head: &Profile| {
        let query = Query { scope: Some(Scope::Library), ..Query::default() };
        Diff::new(&query.apply(base), &query.apply(head), &Edits::default()).tests[0].change
    };
    assert_eq!(change(&library(0, 500), &library(50, 10)), Change::Unchanged);
    assert_eq!(change(&library(0, 500), &library(50, 500)), Change::Changed);
}

#[test]
fn different_settings_are_named() {
    let (mut base, mut head) = (one(&[]), one(&[]));
    base.recording.build = Some(Default::default());
    head.recording.build = Some(crate::profile::Build { profile: "release".into(), ..Default::default() });
    head.recording.source = crate::profile::Source::Ebpf;
    let warnings = compare(&base, &head, &Edits::default(), |diff| diff.warnings);
    assert!(
        matches!(&warnings[..], [a, b] if a.contains("backend") && b.contains("release")),
        "{warnings:?}"
    );
}
