//! Targets with `harness = false`: libtest-mimic, criterion, divan, and those written by hand.

use super::project::{MAKE, Project, Row, rows, rows_of};
use crate::support::{Run, alloc_flame, cache_dir, entry, fixture};
use crate::zoo::Profiled;

fn profiled(arguments: &[&str]) -> Profiled {
    let folder = tempfile::tempdir().unwrap();
    let mut command = alloc_flame(["test", "--locked"]);
    command.current_dir(fixture("harnesses")).arg("--target-dir").arg(cache_dir("harnesses"));
    let ran = command.arg("--out-dir").arg(folder.path()).args(arguments).run();
    Profiled { ran, folder }.exits(0)
}

fn found(arguments: &[&str]) -> Vec<Row> {
    rows_of(&profiled(arguments).totals())
}

#[test]
#[ignore = "slow"]
fn each_case_of_libtest_mimic_has_only_its_own_calls() {
    let all = profiled(&["--test=mimic"]);
    let report = all.totals();
    assert_eq!(
        rows_of(&report)[..7],
        rows(&[
            ("--odd", "passed", Some(3)),
            ("[kind] seven", "passed", Some(21)),
            ("gives_up", "ignored", None),
            ("ignored", "ignored", None),
            ("none", "passed", Some(0)),
            ("seven", "passed", Some(7)),
            ("seven more", "passed", Some(14)),
        ])
    );
    assert_eq!(crate::zoo::figures(entry(&report, "seven")), [7, 0, 7, 700, 100, 0]);
    assert_eq!(entry(&report, "threaded")["library"]["calls"], 50);
    assert_eq!(found(&["--test=mimic", "--ignored"]), rows(&[("ignored", "passed", Some(9))]));
}

#[test]
#[ignore = "slow"]
fn each_benchmark_has_the_calls_of_one_pass() {
    assert_eq!(
        found(&["--benches"]),
        rows(&[
            ("f(x) + 1", "passed", Some(7)),
            ("none", "passed", Some(0)),
            ("sized/1", "passed", Some(1)),
            ("sized/10", "passed", Some(10)),
            ("with_divan::ignored", "ignored", None),
            ("with_divan::none", "passed", Some(0)),
            ("with_divan::prepared", "passed", Some(7)),
            ("with_divan::sized::1", "passed", Some(1)),
            ("with_divan::sized::10", "passed", Some(10)),
        ])
    );
    assert_eq!(found(&["--benches", "--ignored"]), rows(&[("with_divan::ignored", "passed", Some(9))]));
}

#[test]
#[ignore = "slow"]
fn a_harness_written_by_hand_is_split_only_if_it_lists_its_cases() {
    // It lists the same cases whatever else it is told.
    let lists = "fn main() {
        let has = |word: &str| std::env::args().any(|it| it == word);
        for (name, calls) in [(\"small\", 1), (\"large\", 1000)] {
            if has(\"--list\") { println!(\"{name}: test\") } else if has(name) { demo::make(calls) }
        }
    }";
    let refuses = "fn main() { assert_eq!(std::env::args().count(), 1); demo::make(5) }";
    let runs_once = "fn main() { std::fs::File::create_new(\"once\").unwrap(); demo::make(6) }";
    let manifest =
        ["lists", "refuses", "runs_once"].map(|name| format!("[[test]]\nname = '{name}'\nharness = false\n"));
    let files = [
        ("src/lib.rs", MAKE),
        ("tests/lists.rs", lists),
        ("tests/refuses.rs", refuses),
        ("tests/runs_once.rs", runs_once),
    ];
    let project = Project::new(&manifest.concat(), &files);
    project.test(&["-j1"]).run().exits(0);
    let report = project.report();
    assert_eq!(super::names(&report), ["large", "small", "refuses", "runs_once"]);
    for (name, calls) in [("large", 1000), ("small", 1), ("refuses", 5), ("runs_once", 6)] {
        assert_eq!(entry(&report, name)["library"]["calls"], calls);
    }
    project.test(&["large"]).run().exits(0);
    assert_eq!(super::names(&project.report()), ["large"]);
    let in_order = "fn main() {
        match std::env::args().last().unwrap().as_str() {
            \"--list\" => println!(\"second: test\"),
            \"terse\" | \"--ignored\" | \"second\" => panic!(),
            _ => {}
        }
    }";
    project.write("tests/lists.rs", in_order);
    project
        .test(&["--test=lists"])
        .run()
        .exits(1)
        .says("second [demo/test/lists] failed. Its harness passed");
    project.test(&["inside"]).run().exits(0).says("`refuses` does not list its cases");
}
