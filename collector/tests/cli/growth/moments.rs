//! Moments and windows.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{Recording, assert_gained, site};
use crate::kernel::{Running, Subject, eventually, turn};
use crate::recorder::build;
use crate::support::{Run, alloc_flame, entry};

#[test]
fn moments_and_windows_have_the_counted_figures() {
    let program = build("phases", &[]);
    let mut recording = Recording::start(["--", program.text()]);
    let times = ["ll", "lllc", "f", "t"].map(|letters| {
        recording.tell(letters);
        recording.snapshot()
    });
    let [two, five, filled, thinned] = times.each_ref().map(String::as_str);
    let meanwhile = recording.json("render", &[]);
    assert!(meanwhile["warnings"][0].as_str().unwrap().contains("still going on"));
    recording.tell("l");
    assert_eq!(recording.end(), Some(0));

    let value = |flags: &[&str], function| site(&recording.json("sites", flags), function)["value"].clone();
    assert_eq!(entry(&meanwhile, "phases")["leaked_bytes"], 5 * 4000 + 1_000_000);
    assert_eq!(value(&["--metric=leaked", "--test=phases"], "leak"), 6 * 4000);
    assert_eq!(value(&["--at", two], "leak"), 2 * 4000);
    // The child has ended by then.
    assert_eq!(value(&["--at", five], "leak"), 5 * 4000);
    assert_eq!(value(&["--from", two, "--to", five], "leak"), 3 + 1);
    assert_eq!(value(&["--at", filled], "fill"), 50_000_000);
    assert_eq!(value(&["--metric=live"], "fill"), 1_000_000);
    assert_gained(&recording.json("sites", &["--metric=growth", "--from", two]), "leak", 3 * 4000);
    assert_gained(&recording.json("sites", &["--metric=growth", "--from", filled]), "fill", -49_000_000);
    let folded =
        recording.report("render", &["--format=folded", "--test=phases", "--at", two]).run().exits(0);
    assert!(folded.stdout.trim().ends_with(" 8000") && folded.stdout.lines().count() == 1, "{folded:?}");

    let window = recording.json("render", &["--from", five, "--to", thinned]);
    let figures = ["calls", "bytes", "peak_bytes", "leaked_bytes"].map(|key| &entry(&window, "phases")[key]);
    assert_eq!(json!(figures), json!([50_000, 50_000_000, null, null]));
    for (flags, cause) in [
        (&["--at=9h"][..], "the history ends at"),
        (&["--from", five, "--to", two], "--from must come before --to"),
        (&["--metric=peak", "--from=0"], "only for the whole run"),
    ] {
        recording.report("sites", flags).run().exits(2).says(cause);
    }
}

#[test]
fn survivors_that_pin_freed_memory_are_named() {
    let program = build("phases", &[]);
    let mut recording = Recording::start(["--", program.text()]);
    for letters in ["l", "ft"] {
        recording.tell(letters);
        recording.snapshot();
    }
    let children = format!("/proc/{0}/task/{0}/children", recording.collector.0.id());
    let statm = format!("/proc/{}/statm", std::fs::read_to_string(children).unwrap().trim());
    let pages: u64 = std::fs::read_to_string(statm).unwrap().split(' ').nth(1).unwrap().parse().unwrap();

    let near = |value: &Value, bytes: u64| value.as_u64().unwrap().abs_diff(bytes) < 1_000_000;
    let report = recording.json("render", &[]);
    let resident = &report["tests"][0]["history"]["moments"][2]["resident"];
    assert!(near(&resident["total"], pages * rustix::param::page_size() as u64), "{resident}");
    // glibc makes 1,008 bytes of each 1,000.
    assert!(resident["live"] == 1_004_000 && near(&resident["kept"], 49_400_000), "{resident}");
    let sites = recording.json("sites", &["--metric=live"]);
    assert!(near(&site(&sites, "fill")["pinned_bytes"], 49_400_000), "{sites:#}");
    assert_eq!(site(&sites, "leak")["pinned_bytes"], Value::Null);
    for command in ["sites", "render"] {
        let text = recording.report(command, &["--metric=live", "--format=text"]).run().exits(0).stdout;
        assert!(text.contains("resident: 1.0 MB live, 49.") && text.contains("survivors pin 49."), "{text}");
        assert!(text.contains("rose by 50.") && text.contains("live blocks do not explain"), "{text}");
    }
}

/// The sites of `phases.c` by growth, over three rounds of `letters` after a first.
fn growth_by(letters: &str) -> (Recording, Value) {
    let program = build("phases", &[]);
    let mut recording = Recording::start(["--", program.text()]);
    let [from, ..] = [(); 4].map(|()| {
        recording.tell(letters);
        recording.snapshot()
    });
    let sites = recording.json("sites", &["--metric=growth", "--from", &from]);
    assert_eq!(sites["sites"][0]["trend"], "growth", "{sites:#}");
    (recording, sites)
}

#[test]
fn a_reservation_grows_by_the_pages_that_are_touched() {
    let (recording, sites) = growth_by("m");
    assert_gained(&sites, "advance", 3 << 20);
    assert_eq!(recording.json("render", &[])["tests"][0]["unexplained_bytes"], 0);
}

#[test]
fn a_program_that_is_stopped_has_what_its_moments_left_unexplained() {
    let (mut recording, _) = growth_by("sl");
    recording.signal(Signal::TERM);
    assert_eq!(recording.end(), Some(0));
    let test = &recording.json("render", &[])["tests"][0];
    for bytes in [&test["unexplained_bytes"], &test["history"]["moments"][1]["resident"]["unexplained"]] {
        assert!(bytes.as_u64().unwrap().abs_diff(8 << 20) < 1 << 20, "{test:#}");
    }
    assert!(test["notes"][0].as_str().unwrap().contains("the static `table`"), "{test:#}");
}

#[test]
fn the_stacks_of_unjoined_threads_go_to_the_line_that_started_them() {
    let (recording, sites) = growth_by("ul");
    assert_eq!(&sites["sites"][0], site(&sites, "forget_threads"));
    // A thread touches 8 KiB of its own, its descriptor and a few frames of libc's.
    let bytes = sites["sites"][0]["unjoined_stack_bytes"].as_u64().unwrap();
    assert!((400 * 8192..=400 * 32_768).contains(&bytes), "{sites:#}");
    assert_eq!(site(&sites, "start")["unjoined_stack_bytes"], Value::Null);
    let text = recording.report("sites", &["--metric=growth"]).run().exits(0).stdout;
    assert!(text.contains("in the stacks of 400 ended threads"), "{text}");

    let (recording, _) = growth_by("w");
    recording.report("sites", &["--metric=growth"]).run().prints("in the stacks of 120 running threads");
}

#[test]
fn what_the_allocator_keeps_goes_to_the_line_whose_blocks_it_was() {
    let (recording, sites) = growth_by("kl");
    let first = &sites["sites"][0];
    assert!(first == site(&sites, "decode") && first["estimated"] == true, "{sites:#}");
    assert!(first["kept_bytes"].as_u64().unwrap().abs_diff(4 * 8_000_000) < 500_000, "{sites:#}");
    assert_gained(&sites, "leak", 3 * 4000);
    let text = recording.report("sites", &["--metric=growth"]).run().exits(0).stdout;
    assert!(text.contains("MALLOC_MMAP_THRESHOLD_"), "{text}");
}

#[test]
#[ignore = "slow"]
fn each_step_replaces_the_profile_whole_and_their_number_is_bounded() {
    let program = build("phases", &[]);
    let mut recording = Recording::start(["--every=1ms", "--", program.text()]);
    recording.tell("l");
    let first = recording.snapshot();
    let times = |recording: &Recording| {
        let moments = recording.json("render", &[])["tests"][0]["history"]["moments"].take();
        Vec::from_iter(moments.as_array().unwrap().iter().map(|it| it["seconds"].as_f64().unwrap()))
    };
    let full =
        eventually("the history is full", || Some(times(&recording)).filter(|times| times.len() == 128));
    recording.tell("ll");
    let sites = eventually("a later step has the blocks", || {
        Some(recording.json("sites", &["--metric=live"]))
            .filter(|sites| site(sites, "leak")["value"] == 12_000)
    });
    assert_eq!(times(&recording).len(), 128);
    let age = |key: &str| site(&sites, "leak")[key].as_f64().unwrap();
    let born = |key| sites["to_seconds"].as_f64().unwrap() - age(key) - 0.0005;
    let first_seconds = first.trim_end_matches("ms").parse::<f64>().unwrap() / 1000.0;
    assert!(
        born("oldest_age_seconds") <= first_seconds && born("median_age_seconds") > full[126],
        "{sites:#}"
    );
    assert_eq!(site(&recording.json("sites", &["--at", &first]), "leak")["value"], 4000);
    assert_eq!(recording.end(), Some(0));
}

#[test]
#[ignore = "slow"]
fn a_process_that_shrinks_after_an_attach_shows_no_growth() {
    let Some(_turn) = turn(&[]) else { return };
    let subject = Subject::new("shrinks");
    let mut service =
        Running(Command::new(&subject.path).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
    let mut said = BufReader::new(service.0.stdout.take().unwrap()).lines();
    said.next();
    let mut recording = Recording::start(["--every=1h", "--pid", &service.0.id().to_string()]);
    recording.hear("Tracing process");
    service.0.stdin.as_mut().unwrap().write_all(b"\n\n").unwrap();
    said.nth(1);
    recording.signal(Signal::INT);
    assert_eq!(recording.end(), Some(0));

    assert_eq!(recording.json("render", &[])["tests"][0]["leaked_bytes"], 0);
    let test = recording.json("render", &["--from=0"])["tests"][0].take();
    let net =
        test["growth_bytes_per_second"].as_f64().unwrap() * test["history"]["to_seconds"].as_f64().unwrap();
    assert!((net + 6_000_000.0 + 100.0 * 50.0).abs() < 100.0, "{test:#}");
    let sites = recording.json("sites", &["--metric=growth", "--from=0"])["sites"].take();
    assert!(
        matches!(&sites.as_array().unwrap()[..], [cache] if cache["value"] == 0 && cache["estimated"] == true),
        "{sites:#}"
    );
}

#[test]
fn a_window_gives_the_holders_that_grew() {
    let program = build("phases", &[]);
    let mut recording = Recording::start(["--inspect", "--", program.text()]);
    let [from, to] = ["ll", "lll"].map(|letters| {
        recording.tell(letters);
        recording.snapshot()
    });
    let kept = |flags: &[&str]| {
        let report = recording.json("why", flags);
        let holders = report["holders"].as_array().unwrap().iter();
        holders.map(|holder| holder["bytes"].as_u64().unwrap()).sum::<u64>()
    };
    assert_eq!([kept(&["--at", &from]), kept(&["--to", &to])], [8000, 20_000]);
    assert_eq!(kept(&["--from", &from, "--to", &to]), 12_000);
    recording.report("why", &["--from", &to]).run().exits(2).says("two scans");
}

#[test]
fn a_profile_without_a_history_has_no_growth() {
    let program = build("phases", &[]);
    let mut recording = Recording::start(["--every=1h", "--", program.text()]);
    recording.tell("l");
    drop(recording.collector.0.stdin.take());
    recording.hear("no step came");
    assert_eq!(recording.end(), Some(0));
    let test = &recording.json("render", &[])["tests"][0];
    assert_eq!(json!([test["live_bytes"], test["growth_bytes_per_second"]]), json!([null, null]));
    for flag in ["--metric=growth", "--at=1s"] {
        recording.report("sites", &[flag]).run().exits(2).says("--every");
    }
    alloc_flame(["collect", "--every=1s", "--backend=perf", "--", "true"]).run().exits(2).says("ebpf");
}
