//! The builtin recorder's numbers, against figures counted from the tests' source.

use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};

use crate::support::{Run, alloc_flame, entry, has_program};
use crate::zoo::{self, BOTH_HOOKS_AND_PROFILES, LOCKED, Profiled, SHIM, figures};

/// What holds for `tests/counted.rs`, however it was built and run.
fn check_counted(profiled: &Profiled) {
    let report = profiled.totals();
    assert_eq!((&report["complete"], &report["lost_events"]), (&true.into(), &0.into()));
    for (name, expected) in [
        ("nothing", [0; 6]),
        ("prints", [0; 6]),
        ("every_metric", [5, 1, 4, 100 + 50 + 3 * 7, 150, 50]),
        ("zeroed_and_aligned", [3, 0, 3, 2 * 2000 + 256, 2000, 0]),
        ("refused", [1, 0, 0, 10, 10, 10]),
        ("kept_in_a_static", [1, 0, 0, 33, 33, 33]),
        ("same_first_15_bytes::one", [11, 0, 11, 11, 1, 0]),
        ("same_first_15_bytes::two", [22, 0, 22, 22, 1, 0]),
        ("same_first_15_bytes::twin", [22, 0, 22, 22, 1, 0]),
        ("forks", [10, 0, 10, 10, 1, 0]),
        ("deep", [1, 0, 1, 1, 1, 0]),
        ("too_deep", [1, 0, 1, 1, 1, 0]),
    ] {
        assert_eq!(figures(entry(&report, name)), expected, "{name}");
    }
    assert_eq!(entry(&report, "every_metric")["temporary"], 3);
    assert_eq!(profiled.under("every_metric", "Vec::reserve_exact", "peak"), 50);
    assert_eq!(entry(&report, "freed_by_a_thread_local")["leaked_bytes"], 0);
    assert_eq!(profiled.under("threads_of_threads", "zoo::churn", "calls"), 1500);

    for (metric, frame, expected) in [
        ("calls", "zoo::block", 60_000),
        ("reallocs", "Vec::reserve_exact", 120_000),
        ("bytes", "Vec::reserve_exact", 60_000 * 18_000),
        ("frees", "Vec::reserve_exact", 60_000),
        ("leaked", "Vec::reserve_exact", 0),
    ] {
        assert_eq!(profiled.under("reallocations_race", frame, metric), expected, "{metric}");
    }

    let rounds = profiled.under("signal_storm", "signal_storm;Vec::with_capacity", "bytes");
    assert_eq!(profiled.under("signal_storm", "::handler", "calls"), 300);
    assert_eq!(profiled.under("signal_storm", "zoo::block", "calls"), 300 + 100 * rounds);

    for plugin in ["run;first_plugin", "run;other_plugin"] {
        assert_eq!(profiled.under("loads_plugins", plugin, "calls"), 1, "{plugin}");
    }

    let deep = &profiled.folded("deep", &[])[0].0;
    assert_eq!(deep.matches("counted::recurse").count(), 1001);
    assert_eq!(
        (&entry(&report, "deep")["cut_stacks"], &entry(&report, "too_deep")["cut_stacks"]),
        (&0.into(), &1.into())
    );
    assert!(profiled.folded("too_deep", &[])[0].0.starts_with("(stack cut);counted::recurse"));
}

#[test]
#[ignore = "slow"]
fn one_process_per_test_gives_the_counted_figures() {
    for build in BOTH_HOOKS_AND_PROFILES {
        let profiled = zoo::test(build, &["--test=counted"]).exits(0);
        check_counted(&profiled);
        let report = profiled.totals();
        let is_locked = build.contains(&"--features=locked");
        assert_eq!(entry(&report, "nothing")["hook"], if is_locked { "allocator" } else { "malloc" });
        assert_eq!(entry(&report, "calls_c")["bytes"], if is_locked { 0 } else { 13 });
        assert_eq!(
            entry(&report, "forks")["notes"][0],
            "Child processes made 700 calls that are not counted here."
        );
        assert_eq!(
            entry(&report, "runs_another_program")["notes"][0],
            "Child processes made 11 calls that are not counted here."
        );
    }
}

#[test]
#[ignore = "slow"]
fn parallel_tests_in_one_process_give_the_counted_figures() {
    for build in BOTH_HOOKS_AND_PROFILES {
        let folder = tempfile::tempdir().unwrap();
        let binary = zoo::binary(build, "counted", &[], folder.path());
        let arguments = ["--test-threads=8", "--skip=environment", "--skip=runs_another_program"];
        let profiled = zoo::collect(&binary, &arguments).exits(0);
        check_counted(&profiled);
        assert_eq!(entry(&profiled.totals(), "counted (forked child)")["allocations"], 700);
    }
}

#[test]
fn printing_a_backtrace_is_not_the_tests_doing() {
    let folder = tempfile::tempdir().unwrap();
    let binary = zoo::binary(SHIM, "endings", &[], folder.path());
    let calls = |backtrace: &str| {
        let command = ["env", backtrace, binary.to_str().unwrap(), "should_panic"];
        entry(&zoo::collect("env".as_ref(), &command).exits(0).totals(), "should_panic")["allocations"]
            .as_u64()
            .unwrap()
    };
    assert_eq!(calls("RUST_BACKTRACE=1"), calls("RUST_BACKTRACE=0"));
}

#[test]
#[ignore = "slow"]
fn regions_are_frames_and_untracked_is_left_out() {
    let profiled = zoo::test(LOCKED, &["--test=regions"]).exits(0);
    let closure = "regions::phases::{{closure}}";
    assert_eq!(
        profiled.under("phases", &format!("regions::phases;request； 1;{closure};parse;"), "calls"),
        8
    );
    assert_eq!(profiled.under("phases", "request", "leaked"), 100);
    assert_eq!(profiled.under("phases", "regions::phases;zoo::churn", "calls"), 3);
    assert_eq!(profiled.under("phases", "zoo::block", "calls"), 8 + 4 + 3);
    let text = profiled.render(&["--format=text"]);
    assert!(text.contains("25 bytes per repeat outlive request; 1 (4 repeats)"), "{text}");
}

#[test]
fn a_program_has_one_entry_and_its_children_their_own() {
    let folder = tempfile::tempdir().unwrap();
    let program = zoo::binary(SHIM, "no_harness", &[], folder.path());
    let profiled = zoo::collect(
        "sh".as_ref(),
        &["-c", r#""$0"; "$0"; echo own output; exit 3"#, program.to_str().unwrap()],
    )
    .exits(1);
    assert!(profiled.ran.stderr.contains("own output") && profiled.ran.stdout.is_empty());
    for name in ["no_harness", "no_harness #2"] {
        assert_eq!(profiled.under(name, "zoo::churn", "calls"), 17);
    }
}

#[test]
fn a_child_that_outlives_the_command_is_marked() {
    let script = "mkfifo \"$0\"; sh -c 'echo >\"$0\"; read -r _ <\"$0.end\"' \"$0\" >/dev/null 2>&1 & read -r _ <\"$0\"";
    let folder = tempfile::tempdir().unwrap();
    let (started, end) = (folder.path().join("pipe"), folder.path().join("pipe.end"));
    Command::new("mkfifo").arg(&end).run().exits(0);
    let report = zoo::collect("sh".as_ref(), &["-c", script, started.to_str().unwrap()]).exits(0).totals();
    std::fs::write(end, "\n").unwrap();
    let is_marked = |test: &&serde_json::Value| test["complete"] == false;
    assert_eq!(report["tests"].as_array().unwrap().iter().filter(is_marked).count(), 1);
    assert_eq!(report["complete"], false);
}

#[test]
#[ignore = "slow"]
fn a_static_program_needs_the_allocator_and_works_with_it() {
    let folder = tempfile::tempdir().unwrap();
    let flags = ["-Ctarget-feature=+crt-static"];
    let refused = zoo::collect(&zoo::binary(SHIM, "counted", &flags, folder.path()), &["nothing"]).exits(2);
    assert!(refused.ran.stderr.contains("#[global_allocator]") && !refused.profile().exists());

    let profiled =
        zoo::collect(&zoo::binary(LOCKED, "counted", &flags, folder.path()), &["same_first", "threads_of"])
            .exits(0);
    assert_eq!(figures(entry(&profiled.totals(), "same_first_15_bytes::two")), [22, 0, 22, 22, 1, 0]);
    assert_eq!(profiled.under("threads_of_threads", "{{closure}};zoo::churn", "calls"), 1000);
}

#[test]
fn a_program_runs_to_its_end_when_the_collector_is_killed() {
    let folder = tempfile::tempdir().unwrap();
    let (program, stop) = (zoo::binary(SHIM, "no_harness", &[], folder.path()), folder.path().join("stop"));
    let mut collector =
        alloc_flame(["collect", "--"]).arg(program).arg(&stop).stderr(Stdio::piped()).spawn().unwrap();
    let (mut output, mut text) = (BufReader::new(collector.stderr.take().unwrap()), String::new());
    output.read_line(&mut text).unwrap();
    // It is not reaped until the end, so the program has to notice a zombie.
    collector.kill().unwrap();
    std::fs::write(stop, "").unwrap();
    output.read_to_string(&mut text).unwrap();
    assert!(text.ends_with("finished\n"), "{text}");
    collector.wait().unwrap();
}

#[test]
#[ignore = "slow"]
fn calls_through_the_shim_equal_dhats() {
    if !has_program("valgrind") {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    for (binary, test) in [("counted", "every_metric"), ("counted", "calls_c"), ("endings", "should_panic")] {
        let (program, json) =
            (zoo::binary(SHIM, binary, &[], folder.path()), folder.path().join("dhat.json"));
        let mut valgrind = Command::new("valgrind");
        valgrind
            .args(["--tool=dhat", "--num-callers=100"])
            .arg(format!("--dhat-out-file={}", json.display()));
        valgrind
            .arg(program)
            .args(["--exact", test, "--nocapture"])
            .env("RUST_BACKTRACE", "0")
            .run()
            .exits(0);
        let dhat: serde_json::Value = serde_json::from_slice(&std::fs::read(json).unwrap()).unwrap();
        let is_start = |frame: &serde_json::Value| {
            let name = dhat["ftbl"][frame.as_u64().unwrap() as usize].as_str().unwrap();
            name.contains("test::__rust_begin_short_backtrace")
                || name.contains("4test28___rust_begin_short_backtrace")
        };
        let in_test = dhat["pps"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|point| point["fs"].as_array().unwrap().iter().any(is_start));
        let expected: u64 = in_test.map(|point| point["tbk"].as_u64().unwrap()).sum();

        let ours = figures(entry(&zoo::test(SHIM, &["--test", binary, test]).exits(0).totals(), test));
        assert!(expected > 0);
        assert_eq!(ours[0] + ours[1], expected, "{test}");
    }
}

#[test]
#[ignore = "slow"]
fn the_library_adds_no_call_to_a_program_that_does_not_install_it() {
    let profiled = zoo::collect(&crate::kernel::Subject::new("labels").path, &[]).exits(0);
    let stacks = profiled.render(&["--format=folded", "--metric=bytes", "--full"]);
    assert_eq!(profiled.under("labels", "parse", "bytes"), 1000, "{stacks}");
    assert!(!stacks.contains("is_global_allocator"), "{stacks}");
}
