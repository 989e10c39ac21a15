//! Profiles with very many stacks, or very deep ones. `scripts/bench/large-profiles.sh` has the full sizes.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{Run, alloc_flame, fixture, has_program, totals};

/// Builds a program of `fixtures/large` in `folder`, and records it.
fn record(folder: &Path, source: &str, flags: &[&str], arguments: &[&str]) -> PathBuf {
    let (program, profile) = (folder.join("program"), folder.join("profile.json"));
    let mut compiler = Command::new("cc");
    compiler.args(["-g", "-O0", "-o"]).arg(&program).args(flags).arg(fixture("large").join(source));
    compiler.run().exits(0);
    alloc_flame(["collect", "-o"]).arg(&profile).arg("--").arg(program).args(arguments).run().exits(0);
    profile
}

fn render(profile: &Path, format: &str) -> String {
    alloc_flame(["render", "--format", format]).arg(profile).run().exits(0).stdout
}

#[test]
#[ignore = "slow"]
fn a_stack_that_inlining_makes_too_deep_is_whole_or_counted_as_cut() {
    if !has_program("cc") {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    // 16 frames a level, against a limit of 32,768.
    for (levels, cut_stacks) in [(2000, 0), (2048, 1), (4000, 1)] {
        let profile = record(folder.path(), "inlined.c", &[], &[&levels.to_string()]);
        let (report, folded) = (totals(&profile), render(&profile, "folded"));
        assert_eq!([&report["cut_stacks"], &report["tests"][0]["cut_stacks"]], [cut_stacks; 2]);
        assert_eq!(folded.contains("(stack cut)"), cut_stacks == 1);
        let kept = folded.matches(";recurse").count();
        assert!(if cut_stacks == 0 { kept == levels + 1 } else { kept >= 1024 }, "{kept} of {levels}");
    }
}

#[test]
#[ignore = "slow"]
fn many_stacks_stay_small_on_disk_and_all_are_counted() {
    if !has_program("cc") {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let profile = record(folder.path(), "paths.c", &["-DTWO_NAMES"], &["10000", "48"]);
    // A tenth of the stacks that may take 10 MB.
    assert!(profile.metadata().unwrap().len() < 1_000_000);
    assert_eq!(totals(&profile)["tests"][0]["allocations"], 10_000);
    let folded = render(&profile, "folded");
    assert_eq!(folded.lines().filter(|line| line.ends_with(" 1")).count(), 10_000);
    assert!(folded.lines().is_sorted_by(|a, b| a < b));

    let page = render(&profile, "html");
    assert!(page.len() < 5_000_000 && page.contains(r#""has_joined_stacks":true"#));
    let svg = render(&profile, "svg");
    assert!(svg.contains("frames of under 2 calls are not drawn"));
    assert!(svg.contains(">main (10,000 calls") && svg.contains(">left (5,000 calls"));
}
