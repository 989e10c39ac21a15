//! Every program and library is either counted, or has unknown figures and a cause.

use std::process::Command;

use super::{assert_one_unknown, build, unknown};
use crate::support::{BINARY, Run, has_program, is_root};
use crate::zoo;

const WAYS: [&str; 13] = [
    "execve",
    "execv",
    "execvp",
    "execvpe",
    "execl",
    "execlp",
    "execle",
    "fexecve",
    "posix_spawn",
    "posix_spawnp",
    "system",
    "popen",
    "vfork",
];

#[test]
#[ignore = "slow"]
fn a_program_is_counted_however_it_is_started() {
    let (launches, load) = (build("launches", &[]), build("load", &[]));
    for way in WAYS {
        let profiled = launches.collect(&[way, load.text()]).exits(0);
        assert_eq!(
            ["launches", "load"].map(|name| profiled.under(name, "counted", "calls")),
            [3, 7],
            "{way}"
        );
        assert_eq!(unknown(&profiled), [""; 0], "{way}");
    }
    assert!(unknown(&launches.collect(&["missing", ""]).exits(0)).is_empty());
}

#[test]
#[ignore = "slow"]
fn a_program_that_loses_the_shim_has_unknown_figures_and_the_cause() {
    let (launches, load, static_load) =
        (build("launches", &[]), build("load", &[]), build("load", &["-static"]));
    for way in WAYS {
        assert_one_unknown(
            &launches.collect(&[way, load.text(), "cleared"]).exits(0),
            &["without LD_PRELOAD"],
        );
        assert_one_unknown(&launches.collect(&[way, static_load.text()]).exits(0), &["static"]);
    }
    assert_one_unknown(&launches.collect(&["syscall", load.text()]).exits(0), &["launches", "past libc"]);
}

#[test]
#[ignore = "slow"]
fn a_program_that_cannot_open_the_shim_gets_no_loader_error() {
    if !is_root() || !has_program("unshare") {
        return;
    }
    let (launches, load) = (build("launches", &[]), build("load", &[]));
    let as_nobody = WAYS.map(|way| launches.collect(&[way, load.text(), "nobody"]));
    let with_own_proc = zoo::collect("unshare".as_ref(), &["-pf", "--mount-proc", load.text(), "alone", "1"]);
    for profiled in as_nobody.into_iter().chain([with_own_proc]).map(|profiled| profiled.exits(0)) {
        assert!(!profiled.ran.stderr.contains("ld.so"), "{}", profiled.ran.stderr);
        assert_one_unknown(&profiled, &["another user"]);
    }
}

#[test]
fn a_fork_that_outlives_the_command_shows_before_it_allocates() {
    let launches = build("launches", &[]);
    let pipe = launches.folder.path().join("pipe");
    Command::new("mkfifo").arg(&pipe).run().exits(0);
    let profiled = launches.collect(&["silent-fork", pipe.to_str().unwrap()]);
    std::fs::write(pipe, "").unwrap();
    assert_one_unknown(&profiled.exits(0), &["still running"]);
}

#[test]
#[ignore = "slow"]
fn code_that_binds_to_libc_directly_is_counted_or_unknown() {
    let (program, library) = (build("bindings", &[]), build("bindings", &["-shared", "-fPIC"]));
    for way in ["alias", "handle", "deepbind"] {
        let profiled = program.collect(&[way, library.text()]).exits(0);
        assert_eq!(
            ["calls", "frees"].map(|metric| profiled.under("bindings", "counted", metric)),
            [5, 5],
            "{way}"
        );
        assert!(unknown(&profiled).is_empty());
    }
    assert_one_unknown(&program.collect(&["namespace", library.text()]).exits(2), &["dlmopen"]);
}

#[test]
#[ignore = "slow"]
fn a_recording_within_a_recording_counts_each_call_once() {
    let load = build("load", &[]);
    let inner = load.folder.path().join("inner.json");
    let arguments = ["collect", "-o", inner.to_str().unwrap(), "--", load.text(), "alone", "7"];
    assert_one_unknown(&zoo::collect(BINARY.as_ref(), &arguments).exits(0), &["load"]);
    let tests = &crate::support::totals(&inner)["tests"];
    assert_eq!((tests.as_array().unwrap().len(), &tests[0]["allocations"]), (1, &7.into()));
}

#[test]
fn the_functions_that_redis_adds_to_jemalloc_are_watched() {
    let report = build("forked-jemalloc", &[]).collect(&[]).exits(0).totals();
    let figures = ["allocations", "reallocations", "deallocations", "leaked_bytes"];
    assert_eq!(figures.map(|key| &report["tests"][0][key]), [7, 1, 2, 4 * 100 + 320]);
}
