//! A sampled program against a collector that is stopped or killed.

use std::io::{BufReader, Write};
use std::process::{ChildStderr, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use super::{INTERVAL, SAMPLES, collect, read_until, workload};
use crate::kernel::{Running, Subject};
use crate::support::{Run, alloc_flame, totals};

/// Returns once the program has made several times the samples that there is room for.
fn run_past(signal: Signal, subject: &Subject) -> (Running, BufReader<ChildStderr>) {
    let mut command = collect(&["--sample=1"], &subject.file("profile.json"));
    command.arg("--").args(workload(&subject.path, &["wait", "tiny", "wait"]));
    let mut collector = Running(command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap());
    let mut output = BufReader::new(collector.0.stderr.take().unwrap());
    read_until(&mut output, "waiting");
    kill_process(Pid::from_child(&collector.0), signal).unwrap();
    collector.0.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
    read_until(&mut output, "waiting");
    (collector, output)
}

#[test]
#[ignore = "slow"]
fn a_program_drops_what_a_stopped_collector_has_no_room_for() {
    let subject = Subject::new("sampling-locked");
    let (mut collector, output) = run_past(Signal::STOP, &subject);
    kill_process(Pid::from_child(&collector.0), Signal::CONT).unwrap();
    collector.0.stdin.take().unwrap().write_all(b"\n").unwrap();
    let said = std::io::read_to_string(output).unwrap();
    assert!(collector.0.wait().unwrap().success() && said.contains("may have been freed"), "{said}");

    let profile = subject.file("profile.json");
    let report = totals(&profile);
    let [test] = &report["tests"].as_array().unwrap()[..] else { panic!("{report:#}") };
    let figure = |name: &str| test[name].as_u64().unwrap();
    // At this interval, all but three calls in 10,000 are picked.
    let events = figure("calls") + figure("deallocations") + report["lost_events"].as_u64().unwrap();
    assert!(events.abs_diff(2 * INTERVAL * SAMPLES / 8) < 500, "{report:#}");
    assert_eq!(report["complete"], false);
    assert!(test["margins"]["leaked"].as_u64().unwrap() >= figure("leaked_bytes"), "{report:#}");
    let text =
        alloc_flame(["render", "--format=text", "--metric=leaked"]).arg(&profile).run().exits(0).stdout;
    assert!(text.contains("events lost") && !text.contains("never freed"), "{text}");
}

#[test]
#[ignore = "slow"]
fn a_program_runs_on_without_a_killed_collector() {
    let (mut collector, output) = run_past(Signal::KILL, &Subject::new("sampling-plain"));
    drop(collector.0.stdin.take());
    assert_eq!(std::io::read_to_string(output).unwrap(), "");
}
