//! Ending a recording on purpose.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{Recording, site};
use crate::kernel::eventually;
use crate::recorder::build;
use crate::support::entry;

#[test]
fn a_set_time_or_a_signal_is_no_failure_and_leaves_no_process() {
    let program = build("phases", &[]);
    let script = format!("{}; true", program.text());
    for (flag, signal) in [("--duration=3s", None), ("--duration=1h", Some(Signal::TERM))] {
        let mut recording = Recording::start([flag, "--", "sh", "-c", &script]);
        let input = recording.collector.0.stdin.as_ref().unwrap();
        // So that the program's input stays open.
        let _input = rustix::io::dup(input).unwrap();
        recording.tell("ll");
        signal.into_iter().for_each(|signal| recording.signal(signal));
        recording.hear("stopped on purpose");
        // Its output ends only once the shell's child has gone too.
        assert_eq!(recording.end(), Some(0));
        let report = recording.json("render", &[]);
        let test = entry(&report, "phases");
        assert_eq!(json!([report["complete"], test["leaked_bytes"]]), json!([true, 8000]));
        assert_eq!(
            report["tests"].as_array().unwrap().iter().filter(|test| test["status"] != Value::Null).count(),
            0
        );
    }
}

#[test]
fn a_crash_on_the_way_out_is_still_a_crash() {
    let mut recording =
        Recording::start(["--", "sh", "-c", "trap 'kill -SEGV $$' TERM; echo ready; sleep 600 & wait"]);
    recording.hear("ready");
    recording.signal(Signal::TERM);
    assert_eq!(recording.end(), Some(1));
    assert!(
        recording.json("render", &[])["tests"]
            .as_array()
            .unwrap()
            .iter()
            .any(|test| test["status"] == "crashed")
    );
}

#[test]
fn a_moment_on_the_way_out_hides_nothing_that_was_held() {
    let program = build("phases", &[]);
    let mut recording = Recording::start(["--every=3s", "--", program.text()]);
    let held = |recording: &Recording, flags: &[&str]| {
        site(&recording.json("sites", &[&["--metric=live"], flags].concat()), "fill")["value"].clone()
    };
    recording.tell("f");
    recording.snapshot();
    recording.tell("t");
    // While the program runs, its latest moment is the one to show.
    eventually("a step has seen the frees", || (held(&recording, &[]) == 1_000_000).then_some(()));
    assert_eq!(recording.end(), Some(0));
    assert_eq!(held(&recording, &[]), 50_000_000);
    assert_eq!(held(&recording, &["--at=3s"]), 1_000_000);
}
