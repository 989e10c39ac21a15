//! Holders and unreachable bytes, against the fixture's own account and Memcheck's.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::{BUILDS, Build, collect, compile, expectations, is_in, items, json, program, suite};
use crate::support::{Run, alloc_flame, entry, fixture, has_program, repository, totals};

/// `static QUEUE > VecDeque<Vec<u8>>`: the root, and the types before the blocks' own.
fn chain(holder: &Value) -> String {
    let root = ["kind", "name"].map(|key| holder["root"][key].as_str().unwrap()).join(" ");
    let mut types: Vec<_> = items(holder, "path").map(|link| link["type"].as_str().unwrap_or("?")).collect();
    types.pop();
    [&[root.as_str()], &types[..]].concat().join(" > ")
}

fn bytes(report: &Value) -> u64 {
    items(report, "holders").map(|holder| holder["bytes"].as_u64().unwrap()).sum()
}

#[track_caller]
fn check(report: &Value, file: &str, function: &str) {
    for (line, expected) in expectations(file, function) {
        let is_of_line =
            |it: &&Value| items(it, "path").last().is_some_and(|own| is_in(own, file) && own["line"] == line);
        let found: Vec<String> = items(report, "holders").filter(is_of_line).map(chain).collect();
        let is_right = |found: &String| match expected.strip_suffix('*') {
            Some(start) => found.starts_with(start),
            None => *found == expected,
        };
        assert!(!found.is_empty() && found.iter().all(is_right), "{file}:{line}: {found:?}, not {expected}");
    }
}

/// `collect --inspect` with its input held open, and the lines of its stderr.
fn start(profile: &Path, program: &Path, argument: &str) -> (Child, impl Iterator<Item = String> + use<>) {
    let mut command = alloc_flame(["collect", "--inspect", "-o"]);
    command.arg(profile).arg("--").arg(program).arg(argument);
    let mut collector = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let lines = BufReader::new(collector.stderr.take().unwrap()).lines().map(Result::unwrap);
    (collector, lines)
}

fn why(profile: &Path, test: &str, at: &str) -> Value {
    json("why", profile, &["--test", test, "--at", at])
}

#[test]
#[ignore = "slow"]
fn blocks_are_held_through_each_kind_of_container() {
    for build in BUILDS {
        for report in
            [why(suite(build), "kept", "end"), json("why", &collect(program(build), &["kept"]), &[])]
        {
            check(&report, "held.rs", "kept");
            check(&report, "held.rs", "suspend");
            assert!(
                items(&report, "holders").all(|holder| holder["root"]["kind"] != "unreachable"),
                "{report:#}"
            );
        }
    }
}

#[test]
#[ignore = "slow"]
fn a_weak_reference_holds_only_what_has_no_strong_one() {
    BUILDS.into_iter().for_each(|build| check(&why(suite(build), "weak", "end"), "held.rs", "weak"));
}

#[test]
#[ignore = "slow"]
fn neither_a_weak_reference_nor_a_threads_result_shares_what_a_stack_owns() {
    for build in BUILDS {
        check(&json("why", &collect(program(build), &["on-stack"]), &[]), "held.rs", "on_stack");
    }
}

#[test]
#[ignore = "slow"]
fn a_test_is_run_again_and_stopped_at_its_peak() {
    for build in BUILDS {
        let report = why(suite(build), "peak", "peak");
        check(&report, "held.rs", "peak");
        assert_eq!(bytes(&report), entry(&totals(suite(build)), "peak")["peak_bytes"]);
    }
}

#[test]
#[ignore = "slow"]
fn every_leaked_byte_has_one_holder_and_only_lost_ones_are_unreachable() {
    for build in BUILDS {
        check(&why(suite(build), "lost", "end"), "held.rs", "lost");
        let all = totals(suite(build));
        for (test, lost) in [("lost", 1494), ("written", 200), ("kept", 0), ("weak", 0), ("joined_thread", 0)]
        {
            assert_eq!(entry(&all, test)["unreachable_bytes"], lost, "{test}, {build:?}");
            assert_eq!(entry(&all, test)["leaked_bytes"], bytes(&why(suite(build), test, "end")), "{test}");
        }
    }
}

#[test]
fn a_pointer_just_past_its_end_holds_a_block_but_libcs_to_the_next_chunk_does_not() {
    if !has_program("cc") {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("ends");
    Command::new("cc").arg(fixture("inspect/ends.c")).arg("-o").arg(&program).run().exits(0);
    let found = &totals(&collect(&program, &[]))["tests"][0];
    assert_eq!(found["leaked_bytes"], 505_000 + 5050 + 32);
    assert_eq!(found["unreachable_bytes"], 5050 + 32);
}

#[test]
#[ignore = "slow"]
fn unreachable_is_what_memcheck_calls_lost() {
    if !has_program("valgrind") {
        return;
    }
    for (build, case) in
        BUILDS.into_iter().flat_map(|build| ["lost", "kept", "exit"].map(|case| (build, case)))
    {
        let summary = Command::new("valgrind").arg(program(build)).arg(case).run().exits(0).stderr;
        let lost = |kind: &str| -> u64 {
            let figure = summary.split_once(&format!("{kind} lost: ")).unwrap().1.split(' ').next().unwrap();
            figure.replace(',', "").parse().unwrap()
        };
        let found = &totals(&collect(program(build), &[case]))["tests"][0];
        assert_eq!(found["unreachable_bytes"], lost("definitely") + lost("indirectly"), "{case}, {build:?}");
    }
}

#[test]
#[ignore = "slow"]
fn a_long_list_is_one_holder() {
    let report = json("why", &collect(program(Build::Release), &["200000"]), &[]);
    let list = &report["holders"][0];
    assert_eq!(
        (chain(list).as_str(), &list["blocks"], &list["recursive"]),
        ("static LIST", &200_000.into(), &true.into())
    );
    assert!(items(&report, "holders").count() < 5, "{report:#}");
}

#[test]
#[ignore = "slow"]
fn a_signal_scans_a_busy_program_and_leaves_it_unharmed() {
    let profile = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    let (mut collector, mut lines) = start(&profile, program(Build::Release), "serve");
    assert_eq!(lines.next().unwrap(), "ready");
    let scan = |_| {
        kill_process(Pid::from_child(&collector), Signal::USR1).unwrap();
        let line = lines.next().unwrap();
        line.split_once("--at ").and_then(|it| it.1.split('`').next()).expect(&line).to_owned()
    };
    let times: Vec<String> = (0..5).map(scan).collect();
    drop(collector.stdin.take());
    let rest = lines.collect::<Vec<_>>().join("\n");
    assert_eq!(collector.wait().unwrap().code(), Some(1));
    assert!(
        rest.contains("SIGABRT")
            && rest.contains("its heap was not scanned then")
            && !rest.contains("panicked"),
        "{rest}"
    );

    for time in times {
        let report = json("why", &profile, &["--at", &time]);
        check(&report, "main.rs", "serve");
        assert!(
            items(&report, "holders").all(|holder| holder["root"]["kind"] != "unreachable"),
            "{report:#}"
        );
    }
    assert_eq!(totals(&profile)["tests"][0]["unreachable_bytes"], Value::Null);
    alloc_flame(["why", "--at=end"]).arg(&profile).run().exits(2).says("not scanned");
}

#[test]
fn a_scan_on_demand_has_the_blocks_that_the_collector_was_yet_to_read_of() {
    let program = compile(&fixture("inspect/behind"), Build::Debug);
    for signal in [Signal::USR1, Signal::TERM] {
        let profile = tempfile::NamedTempFile::new().unwrap().into_temp_path();
        let (mut collector, mut lines) = start(&profile, &program, &signal.as_raw().to_string());
        let answer = lines.next().unwrap();
        collector.wait().unwrap();
        assert!(answer.starts_with("scanned the heap"), "{answer}");
        assert_eq!(bytes(&json("why", &profile, &["--at=1ms"])), 70_000, "{signal:?}");
    }
}

#[test]
fn the_example_servers_cache_and_leak_are_told_apart() {
    const REQUEST_BYTES: u64 = 16 + 8 + 4096;
    let profile = collect(&compile(&repository().join("examples/request-server"), Build::Debug), &["5000"]);
    let report = json("why", &profile, &[]);
    let top: Vec<_> =
        items(&report, "holders").take(2).map(|it| (chain(it), it["bytes"].as_u64().unwrap())).collect();
    assert_eq!(
        top,
        [
            ("static CACHE > HashMap<u64, Arc<Request>>".to_owned(), 1900 * REQUEST_BYTES),
            (
                "static HOOKS > Vec<Box<dyn Fn + Send>> > Box<{closure at hooks.rs:11}>".to_owned(),
                250 * REQUEST_BYTES
            ),
        ]
    );
    let text = alloc_flame(["why"]).arg(&profile).run().exits(0).stdout;
    assert!(
        text.lines().nth(1).unwrap().starts_with("   7.8 MB  static CACHE > HashMap<u64, Arc<Request>> "),
        "{text}"
    );
    let svg = alloc_flame(["why", "--format=svg"]).arg(&profile).run().exits(0).stdout;
    assert!(svg.contains("static HOOKS (1,036,096 bytes"), "{svg}");
}
