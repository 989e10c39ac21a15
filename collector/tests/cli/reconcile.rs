//! Each recording is held against the kernel's figures.

use serde_json::Value;

use crate::recorder::{Built, build};
use crate::review::scratch::Scratch;
use crate::support::{Run, entry};
use crate::zoo::{self, Profiled};

/// What `unseen.c` uses in each way.
const BYTES: u64 = 32 << 20;

fn collect(program: &Built, ways: &str) -> Profiled {
    zoo::collect(program.text().as_ref(), &Vec::from_iter(ways.split_whitespace()))
}

#[track_caller]
fn assert_unexplained(entry: &Value, place: &str) {
    let bytes = entry["unexplained_bytes"].as_u64().unwrap();
    assert!(
        bytes.abs_diff(BYTES) < 2 << 20 && entry["notes"][0].as_str().unwrap().contains(place),
        "{entry:#}"
    );
}

#[test]
fn memory_that_passes_every_hook_is_unexplained_and_has_its_place() {
    let program = build("unseen", &[]);
    for (ways, place) in [
        ("static", "the static `arena`"),
        ("bare", "an anonymous mapping"),
        // The kernel joins a bare mapping with that of a block, or with an arena.
        ("block bare", "an anonymous mapping"),
        ("bare-below-arena", "an anonymous mapping"),
        ("untouched-block static", "the static `arena`"),
        ("bare-and-gone", "given back"),
        ("block bare-and-gone free", "given back"),
    ] {
        let profiled = collect(&program, ways).exits(0);
        assert_unexplained(entry(&profiled.totals(), "unseen"), place);
        profiled.ran.says("that no recorded block explains");
    }
}

#[test]
fn blocks_files_and_stacks_that_are_gone_by_the_end_raise_no_alarm() {
    let program = build("unseen", &[]);
    for ways in ["", "block", "block free", "small-blocks", "file", "stack", "stack-and-exit"] {
        let report = collect(&program, ways).exits(0).totals();
        assert_eq!(entry(&report, "unseen")["unexplained_bytes"], 0, "{ways}: {report:#}");
    }
}

#[test]
fn neither_a_fork_nor_an_exec_passes_its_memory_on() {
    let program = build("unseen", &[]);
    for (ways, later) in [("static exec", "unseen #2"), ("static block fork", "unseen (forked child)")] {
        let report = collect(&program, ways).exits(0).totals();
        assert_unexplained(entry(&report, "unseen"), "arena");
        assert_eq!(entry(&report, later)["unexplained_bytes"], 0, "{report:#}");
    }
    let report = collect(&program, "block fork bare-and-gone").exits(0).totals();
    assert_unexplained(entry(&report, "unseen (forked child)"), "given back");
}

#[test]
fn a_process_that_is_killed_is_not_checked() {
    let report = collect(&build("unseen", &[]), "static kill").totals();
    assert_eq!(entry(&report, "unseen")["unexplained_bytes"], Value::Null);
}

/// A test that maps and fills `mebibytes` by a bare system call, as rustix does, and unmaps them again.
fn mapping(mebibytes: usize) -> String {
    format!(
        "extern \"C\" {{ fn syscall(number: i64, ...) -> *mut u8; }}\n\
         #[test] fn maps() {{ unsafe {{\n\
             let length = {mebibytes}_usize << 20;\n\
             let memory = syscall({}, 0_usize, length, 3_usize, 0x22_usize, -1_isize, 0_usize);\n\
             memory.write_bytes(1, length);\n\
             syscall({}, memory, length);\n\
         }} }}\n",
        libc::SYS_mmap,
        libc::SYS_munmap
    )
}

#[test]
#[ignore = "slow"]
fn a_budget_that_the_rest_could_break_has_no_verdict() {
    let scratch = Scratch::new(&[("src/lib.rs", &mapping(16))]);
    scratch.command(&["test", "--out-dir=../base"]).run().exits(0).says("no recorded block explains");
    scratch.write(&[("src/lib.rs", &mapping(32))]);
    scratch.command(&["test", "--out-dir=../head"]).run().exits(0);
    for (command, budget, status) in [
        ("check ../head/profile.json", "default.max.peak = '30 MiB'", 2),
        ("check ../head/profile.json", "suite.max.bytes = '30 MiB'", 2),
        ("check ../head/profile.json", "default.max = { peak = '34 MiB', calls = 0, leaked = 0 }", 0),
        ("diff ../base/profile.json ../head/profile.json", "default.growth.peak = '14 MiB'", 2),
        ("diff ../base/profile.json ../head/profile.json", "suite.growth.bytes = '14 MiB'", 2),
        ("diff ../base/profile.json ../head/profile.json", "default.growth.peak = '18 MiB'", 0),
        ("diff ../head/profile.json ../head/profile.json", "default.growth.peak = 0", 0),
    ] {
        scratch.write(&[("alloc-flame.toml", budget)]);
        let ran = scratch.command(&[]).args(command.split(' ')).run().exits(status);
        assert!(
            status == 0 || (ran.stdout + &ran.stderr).contains("is unexplained, and could break"),
            "{budget}"
        );
    }
}
