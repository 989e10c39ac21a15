//! The peaks, the series and the files.

use std::process::Command;

use serde_json::Value;

use super::subject;
use crate::support::{BINARY, Run, alloc_flame, has_program};

const TOUCHED: u64 = 200_000_000;
const UNTOUCHED: u64 = 2_000_000_000;
/// More than the subject needs for itself.
const OVERHEAD: u64 = 20_000_000;
/// No sample falls within the run, so only the kernel's marks can show a spike.
const RARELY: &str = "--interval=3600000";

#[track_caller]
fn track(options: &[&str], command: &[&str]) -> Value {
    alloc_flame(["track", "--json", "-"]).args(options).arg("--").args(command).run().exits(0).json()
}

#[track_caller]
fn assert_resident(report: &Value, bytes: u64, sampled: bool) {
    let peak = report["peak_resident_bytes"].as_u64().unwrap();
    // The kernel's count lags by a few pages for each processor.
    assert!((bytes - bytes / 50..bytes + OVERHEAD).contains(&peak), "{report:#}");
    assert_eq!(report["peak_resident_sampled"], sampled, "{report:#}");
}

#[test]
fn a_short_spike_is_within_two_percent_of_gnu_time() {
    let Some(subject) = subject().filter(|_| has_program("time")) else { return };
    let timed = Command::new("time").args(["-v", subject, "spike"]).env("LC_ALL", "C").run().exits(0);
    let line = timed.stderr.lines().find(|line| line.contains("Maximum resident")).unwrap();
    let expected = 1024 * line.rsplit(' ').next().unwrap().parse::<u64>().unwrap();
    for options in [&[][..], &[RARELY]] {
        let report = track(options, &[subject, "spike"]);
        assert!(report["peak_resident_bytes"].as_u64().unwrap().abs_diff(expected) < expected / 50);
        assert_resident(&report, TOUCHED, false);
    }
}

#[test]
fn an_untouched_mapping_is_virtual_only() {
    let Some(subject) = subject() else { return };
    let report = track(&[RARELY], &[subject, "reserve"]);
    assert!((UNTOUCHED..UNTOUCHED + OVERHEAD).contains(&report["peak_virtual_bytes"].as_u64().unwrap()));
    assert_eq!(report["peak_virtual_sampled"], false);
    assert_resident(&report, 0, false);
    assert_eq!(report["samples"], 2, "one as it starts and one as it ends");
}

#[test]
fn a_thread_counts_after_the_main_thread_has_ended() {
    let Some(subject) = subject() else { return };
    assert_resident(&track(&[RARELY], &[subject, "thread", "nap", "spike"]), TOUCHED, false);
    let replaced = [subject, "thread", "nap", "exec", subject, "spike"];
    assert_resident(&track(&[RARELY], &replaced), TOUCHED, false);
}

#[test]
fn a_spike_before_exec_counts() {
    let Some(subject) = subject() else { return };
    let report = track(&[RARELY], &[subject, "spike", "exec", "true"]);
    assert_resident(&report, TOUCHED, false);
    assert_eq!(report["peak_virtual_sampled"], true);
}

#[test]
fn children_count_only_when_asked_for() {
    let Some(subject) = subject() else { return };
    let command = ["sh", "-c", r#""$0" spike; true"#, subject];
    let alone = track(&[RARELY], &command);
    assert_resident(&alone, 0, false);
    assert!(alone["notes"][0].as_str().unwrap().contains("--children"));

    let together = track(&[RARELY, "--children"], &command);
    assert_resident(&together, TOUCHED, true);
    assert_eq!(together["processes"][0]["name"], "subject");
    assert_resident(&track(&[RARELY, "--children", "--no-ptrace"], &command), TOUCHED, true);
    assert_resident(&track(&["--no-ptrace"], &command), 0, true);
}

#[test]
fn children_that_run_together_add_up() {
    let Some(subject) = subject() else { return };
    // The first holds its memory until the second has ended.
    let script = r#"{ read -r _ <"$1"; "$0" hold nap nap; } | "$0" hold ready read >"$1""#;
    for options in [&["--children"][..], &["--children", "--no-ptrace"]] {
        let folder = tempfile::tempdir().unwrap();
        let pipe = folder.path().join("pipe");
        Command::new("mkfifo").arg(&pipe).run().exits(0);
        assert_resident(
            &track(options, &["sh", "-c", script, subject, pipe.to_str().unwrap()]),
            2 * TOUCHED,
            true,
        );
    }
}

#[test]
fn memory_lent_by_vfork_counts_once() {
    let Some(subject) = subject() else { return };
    assert_resident(&track(&["--children"], &[subject, "hold", "vfork"]), TOUCHED, true);
}

#[test]
fn where_ptrace_is_refused_it_samples_and_says_so() {
    let Some(subject) = subject() else { return };
    let words = ["refuse-ptrace", "exec", BINARY, "track", "--json", "-", "--", subject, "spike", "nap"];
    let report =
        Command::new(subject).args(words).run().exits(0).says("ptrace was refused").says("sampled").json();
    assert_resident(&report, TOUCHED, false);
    assert_eq!(report["peak_virtual_sampled"], true);
}

#[test]
fn the_command_keeps_its_streams_and_its_status() {
    for option in ["--children", "--no-ptrace"] {
        let track =
            |script: &str| alloc_flame(["track", option, "--", "sh", "-c", script]).run_with_input("in");
        assert_eq!(
            track("cat; echo err >&2; exit 7").exits(7).says("err\n").says("peak resident").stdout,
            "in"
        );
        track("kill -KILL $$").exits(137).says("SIGKILL");
        alloc_flame(["track", option, "--", "/no/such/program"]).run().exits(2).says("not found");
        alloc_flame(["track", option, "--", "/dev/null"]).run().exits(2).says("permission denied");
    }
    alloc_flame(["track", "--json", "-", "--", "echo", "aside"]).run().exits(0).says("aside").json();
}

#[test]
fn the_plot_draws_every_point_and_shows_the_command_as_typed() {
    let folder = tempfile::tempdir().unwrap();
    let plot = folder.path().join("plot.svg");
    let report = track(&["--plot", plot.to_str().unwrap()], &["sh", "-c", "sleep 0.1", "</text>--&é"]);
    let svg = std::fs::read_to_string(plot).unwrap();
    let document = roxmltree::Document::parse(&svg).unwrap();
    assert!(document.descendants().any(|node| node.text() == Some("sh -c 'sleep 0.1' '</text>--&é'")));
    let lines = document.descendants().filter(|node| node.has_tag_name("polyline"));
    let lengths: Vec<_> =
        lines.map(|line| line.attribute("points").unwrap().split_whitespace().count()).collect();
    assert_eq!(lengths, [report["series"].as_array().unwrap().len(); 2]);
}

#[test]
fn an_output_that_cannot_be_written_is_refused_before_the_run() {
    for path in ["/no/such/folder/out.json", "/"] {
        let ran =
            alloc_flame(["track", "--json", path, "--", "echo", "ran"]).run().exits(2).says("cannot write");
        assert_eq!(ran.stdout, "");
    }
}
