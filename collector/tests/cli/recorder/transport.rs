//! The real writers against the real collector, when either is held up or killed.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use super::{Built, build, unknown};
use crate::support::{alloc_flame, entry, has_program, is_root, totals};
use crate::zoo::{self, figures};

/// This many calls fill the chunks on offer several times over.
const MANY: u64 = 600_000;

#[test]
fn blocks_that_pass_between_threads_give_the_exact_peak() {
    let profiled = build("load", &[]).collect(&["relay", "20000", "3"]).exits(0);
    let calls = 20_000 + 299 * 20_000_u64.div_ceil(97);
    for (metric, expected) in [("calls", calls), ("frees", calls), ("peak", 100_000), ("leaked", 0)] {
        assert_eq!(profiled.under("load", "relay", metric), expected, "{metric}");
    }
}

#[test]
fn more_threads_than_chunks_on_offer_all_count() {
    let profiled = build("load", &[]).collect(&["crowd", "200", "1500"]).exits(0);
    assert_eq!(profiled.under("load", "crowd", "calls"), 1500 * 201);
    assert_eq!(profiled.under("load", "crowd", "peak"), 1500 * 1000);
    assert!(unknown(&profiled).is_empty());
}

#[test]
fn writers_that_are_killed_or_stopped_hold_up_no_other() {
    let profiled = build("load", &[]).collect(&["interrupted", &MANY.to_string()]).exits(0);
    assert_eq!(profiled.under("load", "counted", "calls"), MANY);
    assert!(unknown(&profiled).is_empty());
    let report = profiled.totals();
    let children = report["tests"].as_array().unwrap().iter().filter(|entry| entry["name"] != "load");
    let mut count = 0;
    for [allocations, _, frees, bytes, peak, leaked] in children.map(figures) {
        assert_eq!((bytes, peak, leaked), (100 * allocations, 100, 100 * (allocations - frees)));
        count += 1;
    }
    assert_eq!(count, 9);
}

#[test]
fn processes_with_the_same_id_in_two_namespaces_stay_apart() {
    if is_root() && has_program("unshare") {
        let script = r#"unshare -pf "$0" alone 300 & unshare -pf "$0" alone 20; wait"#;
        let profiled = zoo::collect("sh".as_ref(), &["-c", script, build("load", &[]).text()]).exits(0);
        let mut calls = ["load", "load #2"].map(|name| profiled.under(name, "counted", "calls"));
        calls.sort_unstable();
        assert_eq!((calls, unknown(&profiled)), ([20, 300], vec![]));
    }
}

/// Starts a program that can no longer see `/proc`, and sends its collector `signal`.
fn signal_during_chroot(load: &Built, signal: Signal) -> (Child, impl Read + use<>) {
    let mut command = alloc_flame(["collect", "-o", "profile.json", "--", load.text(), "chroot"]);
    command.arg(MANY.to_string()).current_dir(&load.folder).stderr(Stdio::piped());
    let mut collector = command.spawn().unwrap();
    let mut output = BufReader::new(collector.stderr.take().unwrap());
    output.read_line(&mut String::new()).unwrap();
    kill_process(Pid::from_child(&collector), signal).unwrap();
    (collector, output)
}

#[test]
fn a_writer_waits_for_a_stopped_collector_even_after_chroot() {
    if is_root() {
        let load = build("load", &[]);
        let (mut collector, _output) = signal_during_chroot(&load, Signal::STOP);
        // Long enough for the writer to run out of chunks, and to check on the collector twice.
        std::thread::sleep(std::time::Duration::from_millis(700));
        kill_process(Pid::from_child(&collector), Signal::CONT).unwrap();
        assert!(collector.wait().unwrap().success());
        let report = totals(&load.folder.path().join("profile.json"));
        // The one further allocation is stdout's buffer.
        assert_eq!(
            (&entry(&report, "load")["allocations"], &report["complete"]),
            (&(MANY + 1).into(), &true.into())
        );
    }
}

#[test]
fn a_writer_runs_on_without_a_killed_collector_even_after_chroot() {
    if is_root() {
        let load = build("load", &[]);
        let (mut collector, output) = signal_during_chroot(&load, Signal::KILL);
        assert_eq!(std::io::read_to_string(output).unwrap(), "finished\n");
        collector.wait().unwrap();
    }
}
