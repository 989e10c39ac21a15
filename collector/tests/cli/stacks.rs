//! The recorder's unwinder against libgcc's, and the symbolizer on each way to store debug info.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use crate::support::{Run, has_program};
use crate::zoo::{self, BOTH_HOOKS_AND_PROFILES, Profiled, SHIM};

/// The frames from the test function down to `leaf`, without hashes.
fn path<'a>(frames: impl Iterator<Item = &'a str>) -> String {
    let frames = frames.map(|frame| {
        frame.rsplit_once("::h").filter(|(_, hash)| hash.len() == 16).map_or(frame, |(name, _)| name)
    });
    let frames =
        frames.skip_while(|&frame| frame != "stacks::walks").take_while(|&frame| frame != "stacks::leaf");
    frames.collect::<Vec<_>>().join(";")
}

/// `profiled` is a run of `walks`, which prints the stacks that libgcc finds.
#[track_caller]
pub fn assert_same_as_libgcc(profiled: &Profiled) {
    let mut expected: BTreeMap<String, u64> = BTreeMap::new();
    for line in profiled.ran.stderr.lines().filter_map(|line| line.strip_prefix("stack ")) {
        let (calls, stack) = line.split_once(' ').unwrap();
        let frames =
            stack.split(';').rev().map(|frame| frame.split_once(" - ").map_or(frame, |(_, name)| name));
        *expected.entry(path(frames)).or_default() += calls.parse::<u64>().unwrap();
    }
    let mut recorded: BTreeMap<String, u64> = BTreeMap::new();
    for (stack, calls) in
        profiled.folded("walks", &["--full"]).iter().filter(|(stack, _)| stack.contains("zoo::block"))
    {
        *recorded.entry(path(stack.split(';'))).or_default() += calls;
    }
    assert!(expected.len() > 200, "{expected:?}");
    for kind in
        ["left", "right", "inlined", "over_aligned", "recursive", "c_plain", "c_alloca", "c_aligned_alloca"]
    {
        assert!(expected.keys().any(|stack| stack.contains(kind)), "no path has {kind}");
    }
    assert_eq!(recorded, expected);
}

#[test]
#[ignore = "slow"]
fn every_stack_is_the_one_that_libgcc_finds() {
    for build in BOTH_HOOKS_AND_PROFILES {
        let folder = tempfile::tempdir().unwrap();
        let profiled =
            zoo::collect(&zoo::binary(build, "stacks", &[], folder.path()), &["walks", "--nocapture"])
                .exits(0);

        assert_same_as_libgcc(&profiled);
    }
}

#[test]
#[ignore = "slow"]
fn a_signal_handler_does_not_garble_the_stacks_that_it_interrupts() {
    let profiled = zoo::test(SHIM, &["--test=stacks", "interrupted"]).exits(0);
    let stacks = profiled.folded("interrupted", &["--full"]);
    let calls = |in_handler: bool| -> u64 {
        let is_it = |stack: &str| stack.contains("zoo::block") && stack.contains("::handler") == in_handler;
        stacks.iter().filter(|(stack, _)| is_it(stack)).map(|(_, calls)| calls).sum()
    };
    assert!(calls(true) > 1);
    assert_eq!(calls(false), 6 * 20_000);
}

/// The line of `every_metric` that reallocates, if the profile has it, and the warnings.
fn blamed_line(binary: &Path) -> (bool, String) {
    let profiled = zoo::collect(binary, &["every_metric"]).exits(0);
    let source = include_str!("../fixtures/zoo/tests/counted.rs");
    let line = source.lines().position(|line| line.contains("reserve_exact(50)")).unwrap() + 1;
    let text = profiled.render(&["--format=text"]);
    (
        text.contains(&format!("tests/counted.rs:{line}  counted::every_metric > Vec::reserve_exact")),
        profiled.ran.stderr,
    )
}

#[test]
#[ignore = "slow"]
fn lines_survive_every_mangling_layout_and_kind_of_debug_info() {
    for flag in [
        "-Csymbol-mangling-version=v0",
        "-Crelocation-model=static",
        "-Csplit-debuginfo=unpacked",
        "-Clink-arg=-Wl,--compress-debug-sections=zlib",
        "-Cforce-frame-pointers",
    ] {
        let folder = tempfile::tempdir().unwrap();
        let (has_line, warnings) = blamed_line(&zoo::binary(SHIM, "counted", &[flag], folder.path()));
        assert!(has_line && !warnings.contains("warning"), "{flag}: {warnings}");
    }
}

#[test]
fn a_debuglink_is_followed_only_to_the_right_file() {
    if !has_program("objcopy") {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let (binary, debug) =
        (zoo::binary(SHIM, "counted", &[], folder.path()), folder.path().join("counted.debug"));
    Command::new("objcopy").arg("--only-keep-debug").arg(&binary).arg(&debug).run().exits(0);
    Command::new("objcopy")
        .arg("--strip-all")
        .arg("--add-gnu-debuglink")
        .arg(&debug)
        .arg(&binary)
        .run()
        .exits(0);
    assert!(blamed_line(&binary).0);

    let mut other_build = std::fs::read(&debug).unwrap();
    let build_id = other_build.windows(8).position(|note| note == b"\x03\0\0\0GNU\0").unwrap() + 8;
    other_build[build_id] ^= 1;
    std::fs::write(&debug, other_build).unwrap();
    assert!(!blamed_line(&binary).0);
}
