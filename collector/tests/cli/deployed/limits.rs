//! The collector and its modes under limits, and what they may cost a program.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::recorder::{Built, build, build_with};
use crate::support::{BINARY, Ran, Run, alloc_flame, entry, has_program, is_root, skip, totals};

/// Runs the words of `launcher`, and then `collect FLAG -- PROGRAM ARGUMENTS`.
fn collect(launcher: &[&str], flag: &str, built: &Built, command: &[&str]) -> (Ran, Value) {
    let (profile, mut env) = (built.folder.path().join("profile.json"), Command::new("env"));
    let ran =
        env.args(launcher).args([BINARY, "collect", flag, "-o"]).arg(&profile).arg("--").args(command).run();
    assert!(profile.exists(), "{ran:?}");
    (ran, totals(&profile))
}

const PLAIN: &str = "--backend=builtin";

#[test]
fn a_collector_that_runs_out_of_memory_keeps_what_it_has() {
    let built = build("steps", &[]);
    let command = ["prlimit", "--as=unlimited", built.text(), "keep", "10000000"];
    let (ran, report) = collect(&["prlimit", "--as=500000000:unlimited"], PLAIN, &built, &command);
    ran.exits(0).says("running out of memory");
    assert_eq!(report["complete"], false);
    assert!((100_000..10_000_000).contains(&entry(&report, "steps")["allocations"].as_u64().unwrap()));
}

#[test]
fn a_program_keeps_most_of_its_address_space() {
    let built = build("steps", &[]);
    // These blocks take 64 MB, and the program aborts at none.
    let (ran, report) =
        collect(&[], PLAIN, &built, &["prlimit", "--as=100000000", built.text(), "keep", "2000000"]);
    ran.exits(0);
    assert_eq!(entry(&report, "steps")["allocations"], 2_000_000);
}

#[test]
fn a_replaced_file_keeps_its_mode() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for mode in [0o600, 0o640, 0o666] {
        fs::set_permissions(&file, Permissions::from_mode(mode)).unwrap();
        alloc_flame(["collect", "-o"]).arg(file.path()).args(["--", "true"]).run().exits(0);
        assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, mode);
    }
}

#[test]
fn a_guarded_buffer_seldom_moves_and_its_errors_are_still_found() {
    let built = build("steps", &[]);
    for (fault, kind) in [("grow", None), ("overrun", Some("overrun")), ("stale", Some("write_after_free"))] {
        let (ran, report) = collect(&[], "--guard", &built, &[built.text(), fault, "3999"]);
        let test = entry(&report, "steps");
        assert_eq!((&test["status"], &test["reallocations"]), (&"passed".into(), &3998.into()), "{ran:?}");
        let kinds = test["errors"].as_array().unwrap().iter().map(|error| error["kind"].as_str().unwrap());
        assert_eq!(Vec::from_iter(kinds), Vec::from_iter(kind));
    }
}

#[test]
fn a_block_from_malloc_that_another_allocator_is_given_is_an_error() {
    if has_program("gcc") {
        let built = build_with("gcc", "misdirected", &[]);
        let (ran, report) = collect(&[], "--guard", &built, &[built.text()]);
        ran.exits(1).says("wrong allocator at").says("misdirected.c:16").says("found 1 heap error");
        assert_eq!(entry(&report, "misdirected")["status"], "passed");
    }
}

#[test]
#[ignore = "slow"]
fn ended_children_cost_little_more_under_guard() {
    if !has_program("time") {
        return;
    }
    let built = build("steps", &[]);
    let [plain, guarded] = [PLAIN, "--guard"].map(|flag| {
        let script = format!("for i in $(seq 500); do {} grow 9; done", built.text());
        let (ran, _) = collect(&["time", "-f%M"], flag, &built, &["sh", "-c", &script]);
        ran.stderr.lines().last().unwrap().parse::<u64>().unwrap()
    });
    assert!(guarded < plain + 500 * 20, "{guarded} KiB against {plain}");
}

#[test]
#[ignore = "slow"]
fn a_slow_exit_is_no_child() {
    let built = build("steps", &[]);
    let command = ["python3", "-c", "import os; kept = b'x' * (2000 << 20); os._exit(0)"];
    if has_program("python3") {
        let (_, report) = collect(&[], "--inspect", &built, &command);
        assert!(!report.to_string().contains("not recorded"), "{report:#}");
    }
}

#[test]
fn libcs_own_allocator_counts_beside_a_preloaded_one() {
    let built = build("steps", &[]);
    let library =
        Path::new("/usr/lib").join(format!("{}-linux-gnu/libjemalloc.so.2", std::env::consts::ARCH));
    if library.exists() || skip("needs libjemalloc") {
        let preload = format!("LD_PRELOAD={}", library.display());
        collect(&[&preload], PLAIN, &built, &[built.text(), "direct", "50"]).0.exits(0);
        assert_eq!(
            crate::kernel::through(&built.folder.path().join("profile.json"), "calls", "counted"),
            100
        );
    }
}

#[test]
fn the_recorder_works_in_a_static_executable_on_musl() {
    if has_program("musl-gcc") {
        // This is how `test` links it. Debian's unwinder wants a function of glibc, which only a panic would call.
        let wrapped = env!("WRAPPED_FUNCTIONS").replace(' ', ",--wrap=");
        let options = format!("-Wl,--eh-frame-hdr,--gc-sections,--defsym=_dl_find_object=0,--wrap={wrapped}");
        let built =
            build_with("musl-gcc", "steps", &["-static", concat!(env!("OUT_DIR"), "/recorder.o"), &options]);
        assert_eq!(built.collect(&["keep", "100"]).exits(0).under("steps", "counted", "calls"), 100);
    }
}

#[test]
#[ignore = "slow"]
fn under_gvisor_the_heap_is_scanned_and_what_is_missing_has_its_true_cause() {
    if !is_root() || !has_program("runsc") {
        return;
    }
    let built = build("steps", &[]);
    let script = format!(
        "{BINARY} track -- sleep 1; {BINARY} collect --inspect -o /tmp/p.json -- {} keep 10; {BINARY} why /tmp/p.json",
        built.text()
    );
    let mut runsc = Command::new("runsc");
    let ran = runsc.args(["--network=none", "--ignore-cgroups", "do", "sh", "-c", &script]).run().exits(0);
    assert!(ran.stdout.contains("steps::kept") || ran.stdout.contains("static kept"), "{ran:?}");
    ran.says("this kernel keeps no high-water marks").says("this kernel has no /proc/PID/clear_refs");
}
