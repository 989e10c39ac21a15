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
