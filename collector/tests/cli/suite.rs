//! `alloc-flame test` and `merge`.

mod async_code;
mod doctests;
mod harnesses;
mod project;
mod setups;

use std::fs;

use serde_json::Value;

use crate::support::{Run, alloc_flame, entry};
use crate::zoo::{self, SHIM};

fn names(report: &Value) -> Vec<&str> {
    report["tests"].as_array().unwrap().iter().map(|test| test["name"].as_str().unwrap()).collect()
}

#[test]
fn every_ending_has_its_status_and_keeps_its_allocations() {
    let profiled = zoo::test(SHIM, &["--test=endings", "--timeout=10s", "-j8"]).exits(1);
    let report = profiled.totals();
    for (name, status) in [
        ("passes", "passed"),
        ("should_panic", "passed"),
        ("fails", "failed"),
        ("aborts", "crashed"),
        ("segfaults", "crashed"),
        ("is_killed", "crashed"),
        ("hangs", "timed_out"),
    ] {
        assert_eq!(entry(&report, name)["status"], status, "{name}");
        assert_eq!(profiled.under(name, "zoo::churn", "calls"), 9, "{name}");
    }
    let ignored = entry(&report, "ignored");
    assert_eq!((&ignored["status"], &ignored["allocations"]), (&"ignored".into(), &Value::Null));
    let ran = profiled
        .ran
        .says("printed before failing")
        .says("the failure's message")
        .says("doctests are left out");
    assert!(!ran.stderr.contains("as expected"));
    assert!(ran.stdout.contains("src/lib.rs:"), "{}", ran.stdout);
}

#[test]
#[ignore = "slow"]
fn thread_pools_and_plain_programs_count() {
    let profiled =
        zoo::test(SHIM, &["--features=runtimes", "--test=runtimes", "--test=no_harness", "--lib"]).exits(0);
    assert_eq!(names(&profiled.totals()), ["no_harness", "on_rayon", "on_tokio"]);
    for (name, calls) in [("on_tokio", 300), ("on_rayon", 400), ("no_harness", 17)] {
        assert_eq!(profiled.under(name, "zoo::churn", "calls"), calls);
    }
    let key = ["package", "kind", "binary"].map(|field| entry(&profiled.totals(), "on_rayon")[field].clone());
    assert_eq!(key, ["zoo", "test", "runtimes"]);
}

#[test]
fn filters_work_before_and_after_the_dashes() {
    for (arguments, expected) in [
        (&["--test=endings", "--ignored"][..], &["ignored"][..]),
        (&["--test=counted", "same_first", "--", "--skip", "tw"], &["same_first_15_bytes::one"]),
        (&["--test=counted", "--", "--exact", "deep"], &["deep"]),
        (&["--lib"], &[]),
    ] {
        assert_eq!(names(&zoo::test(SHIM, arguments).exits(0).totals()), expected);
    }
}

#[test]
fn backtrace_settings_change_nothing() {
    let profile = |value: &str| {
        let folder = tempfile::tempdir().unwrap();
        zoo::test_command(SHIM, folder.path())
            .args(["--test=endings", "should_panic"])
            .env("RUST_BACKTRACE", value)
            .run()
            .exits(0);
        fs::read_to_string(folder.path().join("profile.json")).unwrap()
    };
    assert_eq!(profile("full"), profile("0"));
}

#[test]
fn merged_partitions_are_the_whole_run_byte_for_byte() {
    let run = |partition: &str| {
        zoo::test(SHIM, &["--test=counted", "same_first", "deep", "every_metric", "--partition", partition])
            .exits(0)
    };
    let (whole, parts) = (run("1/1"), ["3/3", "1/3", "2/3"].map(run));
    let merged = alloc_flame(["merge"]).args(parts.iter().map(zoo::Profiled::profile)).run().exits(0);
    assert_eq!(merged.stdout, fs::read_to_string(whole.profile()).unwrap());

    alloc_flame(["merge"])
        .args([parts[0].profile(), parts[1].profile()])
        .run()
        .exits(0)
        .says("only 2 of the suite's 3");
    alloc_flame(["merge"])
        .args([parts[0].profile(), parts[0].profile()])
        .run()
        .exits(2)
        .says("both hold the test");
    alloc_flame(["test", "--partition=4/3"]).run().exits(2).says("from 1 to N");
}

#[test]
fn a_new_project_with_an_odd_path_needs_no_edits_and_keeps_its_own_cache() {
    let folder = tempfile::tempdir().unwrap();
    let project = folder.path().join("mon projet à moi");
    for (file, text) in [
        (
            "Cargo.toml",
            "[workspace]\nmembers = ['one', 'two']\nresolver = '3'\n[profile.dev]\ndebug = false\nstrip = true",
        ),
        (".cargo/config.toml", "[env]\nFROM_CONFIG = 'yes'"),
        ("one/Cargo.toml", "[package]\nname = 'one'\nedition = '2024'"),
        ("two/Cargo.toml", "[package]\nname = 'two'\nedition = '2024'"),
        (
            "one/src/lib.rs",
            "#[test]\nfn same() {\n    assert_eq!(std::env::var(\"FROM_CONFIG\").unwrap(), \"yes\");\n}",
        ),
        (
            "two/src/main.rs",
            "fn main() {}\n#[test]\nfn same() {\n    std::hint::black_box(vec![1_u8; 5]);\n}",
        ),
    ] {
        fs::create_dir_all(project.join(file).parent().unwrap()).unwrap();
        fs::write(project.join(file), text).unwrap();
    }
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_cargo-alloc-flame"));
    let ran = command
        .args(["alloc-flame", "--workspace"])
        .env_remove("CARGO_TARGET_DIR")
        .current_dir(&project)
        .run()
        .exits(0);
    assert!(ran.stdout.contains("same [one/lib/one]  one/src/lib.rs:3 env::var"), "{}", ran.stdout);
    assert!(ran.stdout.contains("same [two/bin/two]  two/src/main.rs:4"), "{}", ran.stdout);
    assert!(!project.join("target/debug").exists());

    let graphs = || {
        fs::read_dir(project.join("target/alloc-flame/flamegraphs"))
            .unwrap()
            .flatten()
            .filter(|file| file.path().extension().is_some())
            .count()
    };
    assert_eq!(graphs(), 2);
    alloc_flame(["test", "-p", "two"]).env_remove("CARGO_TARGET_DIR").current_dir(&project).run().exits(0);
    assert_eq!(graphs(), 1);

    fs::write(project.join("one/src/lib.rs"), "not Rust").unwrap();
    alloc_flame(["test"])
        .env_remove("CARGO_TARGET_DIR")
        .current_dir(&project)
        .run()
        .exits(2)
        .says("could not build");
    alloc_flame(["test"]).current_dir(folder.path()).run().exits(2).says("--manifest-path");
}
