//! The pprof export, as Go's `pprof` reads it.

use std::path::Path;
use std::process::Command;

use crate::html::profiles::{self, AWKWARD};
use crate::support::{Run, alloc_flame, has_program, totals};

/// What pprof prints for the export of `profile`.
#[track_caller]
fn pprof(profile: &Path, render_options: &[&str], options: &[&str]) -> String {
    let export = profile.with_extension("pb.gz");
    alloc_flame(["render", "-o"]).arg(&export).arg(profile).args(render_options).run().exits(0);
    assert!(std::fs::read(&export).unwrap().starts_with(&[0x1f, 0x8b]));
    // Go builds the tool on first use, and needs no C compiler for it.
    let mut go = Command::new("go");
    go.env("CGO_ENABLED", "0").args(["tool", "pprof"]).args(options).arg(export).run().exits(0).stdout
}

/// The sum of the shown samples, from "Showing nodes accounting for 12B, 40% of 30B total".
#[track_caller]
fn shown_total(profile: &Path, sample_type: &str, focus: &str) -> u64 {
    let unit = if sample_type.ends_with("space") { "-unit=B" } else { "-unit=count" };
    let top = pprof(
        profile,
        &[],
        &["-top", "-nodefraction=0", unit, "-sample_index", sample_type, "-tagfocus", focus],
    );
    let (_, rest) = top.split_once("accounting for ").unwrap();
    rest.split(|c: char| !c.is_ascii_digit()).next().unwrap().parse().unwrap()
}

#[test]
#[ignore = "slow"]
fn pprof_shows_the_same_totals() {
    if !has_program("go") {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let profile = profiles::exact(folder.path());
    let report = totals(&profile);
    let sum = |field: &str| {
        report["tests"].as_array().unwrap().iter().filter_map(|test| test[field].as_u64()).sum::<u64>()
    };
    let ours = [sum("allocations") + sum("reallocations"), sum("bytes"), 2, sum("leaked_bytes")];
    assert_eq!(ours, [1046, 9050, 2, 64]);

    let types = ["alloc_objects", "alloc_space", "inuse_objects", "inuse_space"];
    assert_eq!(types.map(|sample_type| shown_total(&profile, sample_type, "")), ours);
    assert_eq!(
        types.map(|sample_type| shown_total(&profile, sample_type, "test=^parse_small$")),
        [37, 5000, 0, 0]
    );
}

#[test]
#[ignore = "slow"]
fn stacks_lines_and_names_arrive_whole() {
    if !has_program("go") {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let profile = profiles::exact(folder.path());
    let traces = pprof(&profile, &["--test", "parse_small"], &["-traces", "-lines"]);
    let words = traces.split_whitespace().collect::<Vec<_>>().join(" ");
    let expected = "37 String::clone library/string.rs:1 demo::parse src/parser.rs:88 demo::run src/lib.rs:5";
    assert!(words.contains(expected), "{traces}");
    assert!(pprof(&profile, &[], &["-tags"]).contains(AWKWARD));
    assert!(pprof(&profile, &[], &["-top", "-nodefraction=0"]).contains(AWKWARD));
    assert!(pprof(&profile, &["--metric", "peak"], &["-top", "-unit=B"]).contains("of 3000B total"));
}

#[test]
#[ignore = "slow"]
fn unknown_figures_are_left_out_and_losses_are_told() {
    if !has_program("go") {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let raw = pprof(&profiles::head(folder.path()), &[], &["-raw"]);
    assert!(raw.contains("alloc_objects/count") && !raw.contains("alloc_space/bytes"), "{raw}");
    assert!(
        raw.contains("alloc_space is left out") && raw.contains("lossy: incomplete: 7 events lost"),
        "{raw}"
    );
}
