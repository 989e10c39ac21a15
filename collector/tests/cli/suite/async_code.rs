//! Async functions and runtimes in reports, and the regions of futures and tail calls.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::{Run, alloc_flame, fixture, has_program, is_root};
use crate::zoo::{self, LOCKED, Profiled, SHIM};

fn sites(profile: &Path, flags: &[&str]) -> Vec<Value> {
    let report = alloc_flame(["sites", "--format=json"]).arg(profile).args(flags).run().exits(0).json();
    report["sites"].as_array().unwrap().clone()
}

#[test]
#[ignore = "slow"]
fn a_runtime_is_folded_and_async_functions_have_their_names() {
    let profiled = zoo::test(SHIM, &["--features=runtimes", "--test=runtimes", "on_tokio"]).exits(0);
    let task = "runtimes::task;Iterator::for_each;runtimes::task::{{closure}};zoo::churn;zoo::block;Vec::with_capacity";
    let folded = profiled.folded("on_tokio", &[]);
    assert!(folded.contains(&(task.to_owned(), 300)), "{folded:#?}");
    let full = profiled.folded("on_tokio", &["--full"]);
    assert!(
        full.iter().any(|(stack, _)| stack.contains("Harness<T,S>::poll") && stack.contains("zoo::churn"))
    );

    let source = std::fs::read_to_string(fixture("zoo/tests/runtimes.rs")).unwrap();
    let line = source.lines().position(|line| line.contains("tokio::spawn")).unwrap() + 1;
    let spawn = sites(&profiled.profile(), &["--focus=tokio::task::spawn::spawn"]);
    let found: Vec<_> =
        spawn.iter().map(|it| json!([it["file"], it["line"], it["function"], it["value"]])).collect();
    assert_eq!(found, [json!(["tests/runtimes.rs", line, "runtimes::on_tokio::{async block}", 1])]);
    // Globs that were written for the unfolded stacks keep their meaning.
    for glob in ["tokio", "runtimes::task::{{closure}}", "runtimes::task"] {
        assert_eq!(sites(&profiled.profile(), &["--focus", glob])[0]["value"], 300, "{glob}");
    }
}

/// The calls of `zoo::block` by the regions around them.
fn by_region(profiled: &Profiled, test: &str) -> BTreeMap<String, u64> {
    let text = profiled.render(&["--format=folded", "--regions-only", "--focus=zoo::block", "--test", test]);
    let line =
        |line: &str| line.rsplit_once(' ').map(|(stack, calls)| (stack.to_owned(), calls.parse().unwrap()));
    text.lines().filter_map(line).collect()
}

#[track_caller]
fn assert_regions(profiled: &Profiled) {
    let expected =
        |stacks: &[(&str, u64)]| stacks.iter().map(|&(it, calls)| (it.to_owned(), calls)).collect();
    assert_eq!(
        by_region(profiled, "tail_calls"),
        expected(&[
            ("tail_calls", 5),
            ("tail_calls;a", 4),
            ("tail_calls;a;b", 1),
            ("tail_calls;a;b;c", 2),
            ("tail_calls;a;b;c;d", 3),
            ("tail_calls;a;loop;even", 50),
            ("tail_calls;a;loop;even;odd", 50),
        ])
    );
    let futures =
        [("futures", 6), ("futures;cancelled", 1 + 1), ("futures;get", 2 + 4), ("futures;put", 2 + 6)];
    assert_eq!(by_region(profiled, "futures"), expected(&futures));
    // What is held across a poll, or freed by a cancellation, does not outlive the region.
    let text = profiled.render(&["--format=text", "--test=futures"]);
    assert_eq!(text.matches("outlive").count(), 2, "{text}");
    assert!(text.contains("30 bytes per repeat outlive get (1 repeat)"), "{text}");
}

#[test]
#[ignore = "slow"]
fn regions_follow_futures_and_tail_calls_and_reports_name_them() {
    let profiled = zoo::test(LOCKED, &["--test=regions"]).exits(0);
    assert_regions(&profiled);
    assert_eq!(profiled.under("futures", "get;regions::request;zoo::churn", "calls"), 4);
    let text = profiled.render(&["--format=text", "--test=tail_calls"]);
    assert!(text.contains("; in regions even (50), odd (50), "), "{text}");

    let (profile, flags) = (profiled.profile(), ["--test=futures", "--focus=zoo::block"]);
    let in_regions =
        json!([{"name": "put", "value": 8}, {"name": "get", "value": 6}, {"name": "cancelled", "value": 2}]);
    assert_eq!(sites(&profile, &flags)[0]["regions"], in_regions);
    let text = alloc_flame(["sites"]).arg(&profile).args(flags).run().exits(0).stdout;
    assert!(text.contains("in regions put (8), get (6), cancelled (2)\n"), "{text}");
    let ranked = sites(&profile, &[&flags[..], &["--regions-only"]].concat());
    let ranked: Value = ranked.iter().map(|site| json!([site["function"], site["value"]])).collect();
    assert_eq!(ranked, json!([["put", 8], ["(no region)", 6], ["get", 6], ["cancelled", 2]]));
    let page =
        profiled.render(&["--format=html", "--regions-only", "--focus=zoo::block", "--test=tail_calls"]);
    assert!(["even", "odd"].iter().any(|region| page.contains(&format!("\"{region} makes 50 of "))));

    let without = alloc_flame(["collect"]).arg(fixture("perf-script/default.txt")).run().exits(0);
    alloc_flame(["render", "--regions-only"]).run_with_input(without.stdout).exits(2).says("in a region");
}

#[test]
#[ignore = "slow"]
fn the_kernel_backends_give_the_same_regions() {
    if !(is_root() && has_program("perf")) {
        return;
    }
    let copy = tempfile::tempdir().unwrap();
    let binary = zoo::binary(LOCKED, "regions", &[], copy.path());
    for backend in ["ebpf", "perf"] {
        let folder = tempfile::tempdir().unwrap();
        let mut command = alloc_flame(["collect", "--backend", backend, "-o"]);
        command.arg(folder.path().join("profile.json")).arg("--").arg(&binary).arg("--test-threads=2");
        assert_regions(&Profiled { ran: command.run(), folder }.exits(0));
    }
}
