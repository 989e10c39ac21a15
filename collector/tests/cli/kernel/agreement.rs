//! Every source gives the builtin recorder's numbers and stacks.

use std::fs::File;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use super::subject::{Subject, assert_complete, folded, through, turn};
use crate::support::{Run, alloc_flame, cache_dir, entry, fixture, repository, totals};

const FIELDS: [&str; 7] =
    ["name", "allocations", "reallocations", "deallocations", "bytes", "peak_bytes", "leaked_bytes"];

#[track_caller]
fn assert_same(profile: &Path, expected: &Path) {
    let numbers = |profile| -> Vec<[Value; 7]> {
        let report = totals(profile);
        report["tests"]
            .as_array()
            .unwrap()
            .iter()
            .map(|test| FIELDS.map(|field| test[field].clone()))
            .collect()
    };
    assert_complete(profile);
    assert_eq!(numbers(profile), numbers(expected), "{}", profile.display());
    for metric in ["calls", "bytes"] {
        assert_eq!(folded(profile, metric), folded(expected, metric), "{}", profile.display());
    }
}

/// Checks each way of recording the subject's own probes, and returns builtin's report.
fn compare_all(target: &str) -> Value {
    let mut subject = Subject::new(target);
    let (path, expected) = (subject.path.clone(), subject.file("builtin"));
    for backend in ["builtin", "ebpf", "perf"] {
        subject.trace(backend).run().exits(0);
        assert_same(&subject.file(backend), &expected);
    }
    subject.trace("ebpf").env("__ALLOC_FLAME_SINGLE_UPROBES", "1").run().exits(0);
    assert_same(&subject.file("ebpf"), &expected);

    subject
        .perf_record(&["LockedAllocator", "AllocFlame"])
        .args(["-m16M", "-o", "probe.data"])
        .arg(&path)
        .run()
        .exits(0);
    // Room for every sample, so that none is lost however slow perf is.
    let dwarf = ["-m256M", "--call-graph", "dwarf,16384", "-o", "dwarf.data"];
    subject.perf_record(&["LockedAllocator"]).args(dwarf).arg(&path).run().exits(0);
    let text = File::create(subject.file("script.txt")).unwrap();
    let mut script = Command::new("perf");
    script
        .args(["script", "--show-task-events", "-i"])
        .arg(subject.file("probe.data"))
        .stdout(text)
        .run()
        .exits(0);
    for recording in ["probe.data", "dwarf.data", "script.txt"] {
        let (ran, profile) = subject.collect(recording);
        ran.exits(0);
        assert_same(&profile, &expected);
    }
    totals(&expected)
}

#[test]
#[ignore = "slow"]
fn all_sources_agree_on_the_example() {
    let Some(_turn) = turn(&["perf"]) else { return };
    // The three allocations that the example asserts, and the name that it prints.
    assert_eq!(entry(&compare_all("example"), "parse_one_line")["allocations"], 3 + 1);
}

#[test]
#[ignore = "slow"]
fn all_sources_agree_on_tests_with_threads() {
    let Some(_turn) = turn(&["perf"]) else { return };
    let report = compare_all("threaded");
    assert_eq!(entry(&report, "plain::grows_and_leaks")["leaked_bytes"], 128 * 8);
    assert!(entry(&report, "plain::workers_hand_their_blocks_back")["allocations"].as_u64() > Some(300));
}

#[test]
#[ignore = "slow"]
fn the_backends_agree_through_the_shim() {
    let Some(_turn) = turn(&["perf"]) else { return };
    let subject = Subject::new("plain");
    // One test alone: libc allocates for a new thread only if no other has left it a stack.
    for backend in ["builtin", "ebpf", "perf"] {
        subject.trace(backend).args(["--nocapture", "workers_have_names"]).run().exits(0);
        assert_same(&subject.file(backend), &subject.file("builtin"));
    }
    assert_eq!(through(&subject.file("ebpf"), "calls", "plain::boxes"), 30 + 1);
}

#[test]
#[ignore = "slow"]
fn the_backends_agree_on_a_suite_run_in_parallel() {
    let Some(_turn) = turn(&["perf"]) else { return };
    let out = tempfile::tempdir().unwrap();
    let profile = |backend: &str| out.path().join(backend).join("profile.json");
    for backend in ["builtin", "ebpf", "perf"] {
        let mut command = alloc_flame(["test", "-j4", "--backend", backend, "--out-dir"]);
        command.arg(out.path().join(backend)).current_dir(fixture("kernel"));
        // The zoo's build has compiled the build-dependencies already.
        command.env("CARGO_TARGET_DIR", cache_dir("zoo")).run().exits(0);
        assert_same(&profile(backend), &profile("builtin"));
    }
    assert_eq!(totals(&profile("ebpf"))["tests"].as_array().unwrap().len(), 5 + 3 + 3);
}

#[test]
#[ignore = "slow"]
fn bpftrace_agrees_on_the_example() {
    let Some(_turn) = turn(&["bpftrace"]) else { return };
    let subject = Subject::new("example");
    subject.trace("builtin").run().exits(0);
    let mut bpftrace = Command::new("bpftrace");
    bpftrace
        .env("BPFTRACE_PERF_RB_PAGES", "8192")
        .arg("-o")
        .arg(subject.file("hits"))
        .arg("-c")
        .arg(&subject.path);
    bpftrace.arg(repository().join("scripts/alloc-flame.bt")).arg(&subject.path).run().exits(0);
    let (ran, profile) = subject.collect("hits");
    assert!(!ran.exits(0).stderr.contains("already running"));
    assert_same(&profile, &subject.file("builtin"));
}
