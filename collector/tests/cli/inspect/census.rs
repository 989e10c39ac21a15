//! The advice that comes from reading the live heap by its types, on `fixtures/census`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::Value;

use super::{Build, collect, compile, items, json};
use crate::support::{Run, alloc_flame, cache_dir, entry, fixture, totals};

const KINDS: [&str; 3] = ["shrink", "box", "intern"];

fn record(build: Build, flag: &str) -> PathBuf {
    let folder = cache_dir(&format!("census/{build:?}{flag}"));
    let mut command = alloc_flame(["test", "--locked", flag, "--target-dir"]);
    command.arg(folder.join("target")).arg("--out-dir").arg(&folder).current_dir(fixture("census"));
    command.args(matches!(build, Build::Release).then_some("--release")).run().exits(0);
    folder.join("profile.json")
}

fn of_these_kinds(report: &Value) -> impl Iterator<Item = &Value> {
    items(report, "advice").filter(|it| KINDS.iter().any(|kind| it["kind"] == *kind))
}

fn assert_advice_and_savings(build: Build) {
    let source = std::fs::read_to_string(fixture("census/src/lib.rs")).unwrap();
    let comments = (2_u64..)
        .zip(source.lines())
        .filter_map(|(next, line)| Some((next, line.strip_prefix("    // ")?.split_once(": ")?)));
    let expected = BTreeMap::from_iter(comments);
    let profile = record(build, "--inspect");
    let report = json("advise", &profile, &[]);
    let found =
        of_these_kinds(&report).map(|it| (it["line"].as_u64().unwrap(), it["kind"].as_str().unwrap()));
    let mut found = Vec::from_iter(found);
    found.sort_unstable();
    assert_eq!(found, Vec::from_iter(expected.iter().map(|(&line, &(kind, _))| (line, kind))));

    let (before, after) = (totals(&profile), totals(&record(build, "--features=fixed")));
    for advice in of_these_kinds(&report) {
        let (_, words) = expected[&advice["line"].as_u64().unwrap()];
        assert!(advice.to_string().contains(words), "{advice}");
        let peak = |all| entry(all, advice["tests"][0].as_str().unwrap())["peak_bytes"].as_u64().unwrap();
        let (saved, promised) =
            (peak(&before) - peak(&after), advice["saves"]["peak_bytes"].as_u64().unwrap());
        assert!(saved.abs_diff(promised) <= saved / 50, "the fix saved {saved}: {advice}");
    }
}

#[test]
fn each_fix_saves_what_a_debug_build_promised() {
    assert_advice_and_savings(Build::Debug);
}

#[test]
fn each_fix_saves_what_a_release_build_promised() {
    assert_advice_and_savings(Build::Release);
}

#[test]
fn a_program_is_read_at_its_end_and_no_contents_are_stored() {
    let profile = collect(&compile(&fixture("census/cache"), Build::Debug), &[]);
    let report = json("advise", &profile, &["--scope", "all"]);
    let found = of_these_kinds(&report).map(|it| (it["kind"].as_str(), it["saves"]["peak_bytes"].as_u64()));
    assert_eq!(
        Vec::from_iter(found),
        [(Some("shrink"), Some(1000 * (256 - 6))), (Some("intern"), Some(999 * 256))]
    );
    assert!(!std::fs::read_to_string(&profile).unwrap().contains("secret"));
}
