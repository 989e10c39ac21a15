//! Inspected profiles in budgets and diffs, and what inspection leaves alone.

use serde_json::Value;

use super::{Build, collect, items, json, program, suite, test_command};
use crate::support::{Run, alloc_flame, entry, totals};
use crate::zoo;

const OTHERS: [&str; 7] =
    ["calls", "bytes", "reallocations", "deallocations", "peak_bytes", "leaked_bytes", "temporary"];

#[test]
#[ignore = "slow"]
fn no_other_figure_changes_and_a_plain_profile_has_none_of_these() {
    let folder = tempfile::tempdir().unwrap();
    test_command(folder.path()).run().exits(0);
    let profile = folder.path().join("profile.json");
    let (plain, inspected) = (totals(&profile), totals(suite(Build::Debug)));
    for name in ["written", "lost", "weak", "peak"] {
        let [plain, inspected] = [&plain, &inspected].map(|report| entry(report, name));
        assert_eq!(OTHERS.map(|key| &plain[key]), OTHERS.map(|key| &inspected[key]), "{name}");
        assert_eq!(
            [&plain["unused_bytes"], &plain["unreachable_bytes"], &plain["lag_bytes"]],
            [&Value::Null; 3]
        );
    }
    alloc_flame(["why"]).arg(&profile).run().exits(2).says("--inspect");
    alloc_flame(["sites", "--metric=drag"]).arg(&profile).run().exits(2).says("--inspect");
    alloc_flame(["diff", "--metric=unused"])
        .args([&profile, suite(Build::Debug)])
        .run()
        .exits(2)
        .says("--inspect");

    let config = folder.path().join("budgets.toml");
    let check = |profile, budget: &str| {
        std::fs::write(&config, format!("[[test]]\nname = 'lost'\n{budget}")).unwrap();
        alloc_flame(["check", "--config"]).arg(&config).arg(profile).run()
    };
    check(suite(Build::Debug), "max.unreachable = 1494\nmax.unused = '1 KiB'").exits(0);
    check(suite(Build::Debug), "max.unreachable = 1493").exits(1);
    check(&profile, "max.unreachable = 1494").exits(2);
    check(suite(Build::Debug), "max.drag = 1").exits(2).says("unknown key");
}

#[test]
fn a_diff_names_the_line_that_lost_memory() {
    let [base, head] = ["exit", "lost"].map(|case| collect(program(Build::Debug), &[case]));
    let report = json("diff", &base, &[head.to_str().unwrap()]);
    let lost = items(&report["tests"][0], "causes").map(|cause| cause["unreachable_bytes"].as_i64().unwrap());
    assert_eq!(lost.sum::<i64>(), 1494);
    let text = alloc_flame(["diff", "--metric=unreachable"]).args([&base, &head]).run().exits(0).stdout;
    assert!(text.contains("unreachable 0 → 1,494 (+1,494)"), "{text}");
}

#[test]
#[ignore = "slow"]
fn a_locked_allocator_is_inspected_too() {
    let folder = tempfile::tempdir().unwrap();
    let binary = zoo::binary(zoo::LOCKED, "counted", &[], folder.path());
    // One needs cargo's variables. The other calls `malloc` in a signal handler, which can deadlock.
    let arguments = ["--test-threads=1", "--skip=environment", "--skip=signal_storm"];
    let plain = zoo::collect(&binary, &arguments).exits(0).totals();
    let inspected = totals(&collect(&binary, &arguments));
    let mut lost = 0;
    for test in items(&inspected, "tests") {
        assert_eq!(test["hook"], "allocator");
        assert_eq!(test["calls"], entry(&plain, test["name"].as_str().unwrap())["calls"], "{test:#}");
        let is_fork = test["name"].as_str().unwrap().contains("forked child");
        assert_eq!(test["unreachable_bytes"].is_null(), is_fork, "{test:#}");
        lost += test["unreachable_bytes"].as_u64().unwrap_or(0);
    }
    assert!(lost > 0);
}

#[test]
fn other_backends_refuse() {
    alloc_flame(["collect", "--inspect", "--backend=ebpf", "--", "true"])
        .run()
        .exits(2)
        .says("builtin backend");
}
