//! `collect` on `perf script` text that was recorded elsewhere.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::PathBuf;

use inferno::collapse::{Collapse, perf};
use serde_json::{Value, json};

use crate::support::{Ran, Run, alloc_flame, fixture, repository, skip};

fn sample(name: &str) -> String {
    fs::read_to_string(fixture("perf-script").join(name)).unwrap()
}

fn collect(text: impl AsRef<[u8]>) -> Ran {
    alloc_flame(["collect"]).run_with_input(text)
}

fn render(collected: &Ran, format: &str) -> Ran {
    alloc_flame(["render", "--format", format]).run_with_input(&collected.stdout).exits(0)
}

/// Each entry's name, allocations, reallocations and deallocations.
fn counts(collected: &Ran) -> Value {
    let report = render(collected, "json").json();
    let row = |test: &Value| {
        json!([test["name"], test["allocations"], test["reallocations"], test["deallocations"]])
    };
    report["tests"].as_array().unwrap().iter().map(row).collect()
}

fn expected(boxes: &str, grows: &str) -> Value {
    json!([["tests::leaks", 2, 0, 1], [boxes, 3, 0, 3], [grows, 1, 2, 1]])
}

#[test]
fn every_way_of_printing_gives_the_same_tests() {
    for name in ["default.txt", "header.txt", "fields.txt", "no-inline.txt", "mmap-task.txt"] {
        let collected = collect(sample(name)).exits(0);
        assert_eq!(
            counts(&collected),
            expected("tests::parse_input_boxes", "tests::parse_input_grows"),
            "{name}"
        );
        let report = render(&collected, "json").json();
        let unknown = [
            &report["complete"],
            &report["lost_events"],
            &report["tests"][0]["bytes"],
            &report["tests"][0]["peak_bytes"],
        ];
        assert_eq!(unknown, [&Value::Null; 4], "{name}");
        alloc_flame(["render", "--metric=bytes"]).run_with_input(&collected.stdout).exits(2).says("no sizes");
    }
}

#[test]
fn without_names_tests_are_told_apart_by_thread() {
    for (name, warning) in [
        ("addresses.txt", "is missing"),
        ("no-stacks.txt", "--call-graph"),
        ("period-bare.txt", "--call-graph"),
    ] {
        let collected = collect(sample(name)).exits(0).says(warning);
        assert_eq!(
            counts(&collected),
            expected("tests::parse_in (thread 9202)", "tests::parse_in (thread 9203)")
        );
    }
}

#[test]
fn a_loss_is_reported_where_it_shows_and_is_unknown_elsewhere() {
    for (name, complete, lost) in
        [("lost.txt", json!(false), json!(4)), ("lost-unmarked.txt", Value::Null, Value::Null)]
    {
        let collected = collect(sample(name)).exits(0);
        let report = render(&collected, "json").json();
        assert_eq!((&report["complete"], &report["lost_events"]), (&complete, &lost));
        let kept: u64 = counts(&collected)
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|row| (1..4).map(|column| row[column].as_u64().unwrap()))
            .sum();
        assert_eq!(kept, 9);
    }
}

#[test]
fn text_as_people_save_it_reads_like_the_original() {
    let text = sample("default.txt");
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(text.as_bytes()).unwrap();
    let noise = "Warning:\nFailed to open [vdso], continuing without symbols\n[ perf record: Woken up 1 times to write data ]\ntest result: ok. 3 passed; 0 failed\n";
    let other_event =
        "perf 77 [000] 931.1: sched:sched_switch: prev_comm=perf\n\tffff810 schedule ([kernel.kallsyms])\n\n";
    let variants = [
        text.replace('\n', "\r\n").into_bytes(),
        text.replace('\n', "\r").into_bytes(),
        format!("\u{feff}{text}").into_bytes(),
        text.replace('\t', "    ").into_bytes(),
        text.replace("\n\n", "\n\n\n  \n").into_bytes(),
        text.trim_end().as_bytes().to_vec(),
        format!("{noise}{}", text.replace("\n\n", &format!("\n\n{noise}{other_event}"))).into_bytes(),
        text.replace(
            "\t           35a34",
            "addr2line: DWARF error: can't find .debug_ranges section.\n\t           35a34",
        )
        .into_bytes(),
        gzip.finish().unwrap(),
    ];
    let original = collect(&text).exits(0).stdout;
    for (index, variant) in variants.iter().enumerate() {
        assert_eq!(collect(variant).exits(0).stdout, original, "variant {index}");
    }
}

#[test]
fn a_cut_off_file_keeps_its_whole_events_and_is_marked() {
    let text = sample("default.txt");
    let third_event = text.match_indices("\n\n").nth(1).unwrap().0 + 2;
    let third_header_end = third_event + text[third_event..].find('\n').unwrap() + 1;
    for end in [third_event + 9, third_event + 60, third_header_end, third_event + 700] {
        let collected = collect(&text[..end]).exits(0).says("cut off");
        assert_eq!(counts(&collected), json!([["tests::parse_input_grows", 1, 1, null]]));
        assert_eq!(render(&collected, "json").json()["complete"], false);
    }
}

#[test]
fn empty_and_foreign_input_is_refused_with_its_cause() {
    collect("").exits(2).says("it is empty").says("--backend perf");
    collect("Dear diary,\ntoday: nothing\n").exits(2).says("not the output of `perf script`");
    collect("ls 12 1.5: cycles:\n\t40 main (/bin/ls)\n\n").exits(2).says("--event");
    alloc_flame(["collect", "no-such-file"]).run().exits(2).says("no-such-file");
}

#[test]
fn a_pipeline_has_one_error_and_other_empty_input_has_its_own() {
    let shell =
        |script| std::process::Command::new("sh").args(["-c", script, crate::support::BINARY]).run().exits(2);
    let failed = shell(r#""$0" collect no-such-file | "$0" render"#).says("no-such-file");
    assert_eq!(failed.stderr.matches("error:").count(), 1, "{}", failed.stderr);
    shell(r#"true | "$0" render"#).says("it is empty");
    shell(r#"{ "$0" collect no-such-file; echo nonsense; } | "$0" render"#).says("cannot read the profile");
}

/// One sample, from a machine whose unwinder stops at `start_thread`.
fn pasted(thread: &str, event: &str, frames: &[&str]) -> String {
    let outer =
        ["core::ops::function::FnOnce::call_once", "test::__rust_begin_short_backtrace", "test::run_test"];
    let line = |(at, name): (usize, &&str)| {
        format!("\t      55aa{at:02x}40 {name}+0x1c (/w/deps/demo-0123456789abcdef)\n")
    };
    let lines: String = frames.iter().chain(&outer).enumerate().map(line).collect();
    format!(
        "{thread}  51 [001]  7.250000: sdt_LockedAllocator:{event}: (55aa0040)\n{lines}\t      7f001230 start_thread+0x30 (/lib/libc.so.6)\n"
    )
}

#[test]
fn a_helper_crates_own_test_is_a_test_with_or_without_the_last_blank_line() {
    let sample = pasted(
        "tests::its_own_",
        "alloc_locked",
        &[
            "<stats_alloc_helper::LockedAllocator<T> as core::alloc::global::GlobalAlloc>::alloc",
            "__rust_alloc",
            "alloc::str::<impl alloc::borrow::ToOwned for str>::to_owned",
            "stats_alloc_helper::tests::its_own_test::_$u7b$$u7b$closure$u7d$$u7d$::h0123456789abcdef",
            "stats_alloc_helper::memory_measured",
            "stats_alloc_helper::tests::its_own_test",
            "stats_alloc_helper::tests::its_own_test::_$u7b$$u7b$closure$u7d$$u7d$::hfedcba9876543210",
        ],
    );
    let test = "stats_alloc_helper::tests::its_own_test";
    for text in [format!("$ sudo perf script\n{sample}\n...\n"), sample.clone(), sample.trim_end().to_owned()]
    {
        let collected = collect(text).exits(0);
        assert!(!collected.stderr.contains("cut off"), "{}", collected.stderr);
        let expected = format!("tests::its_own_test;{test};{test}::{{{{closure}}}};str::to_owned 1\n");
        assert_eq!(render(&collected, "folded").stdout, expected);
    }
}

#[test]
fn a_function_type_keeps_its_arrow() {
    let callee = "_$LT$fn$LP$A$RP$$u20$.$GT$$u20$T$u20$as$u20$demo..Run$GT$::run::h0123456789abcdef";
    let text =
        pasted("t", "alloc_locked", &["__rust_alloc", callee, "<fn() .> u8 as demo::Run>::run", "demo::t"]);
    let folded = render(&collect(text).exits(0), "folded").stdout;
    assert_eq!(folded, "t;demo::t;<fn() -> u8 as demo::Run>::run;<fn(A) -> T as demo::Run>::run 1\n");
}

#[test]
fn deferred_call_chains_are_refused_by_name() {
    let text = "t 51 7.25: sdt_LockedAllocator:alloc: (55aa0040)\n\tb00000006 (cookie) ([unknown])\n\nt 51 7.26: DEFERRED CALLCHAIN [cookie: b00000006]\n\t40 main (/w/demo)\n";
    collect(text).exits(2).says("deferred call chains").says("--backend perf");
}

#[test]
fn stacks_cut_by_perf_are_marked_and_stay_with_their_thread() {
    let text = sample("default.txt");
    let mut events: Vec<String> = text.split("\n\n").map(str::to_owned).collect();
    events[0] = events[0].lines().take(10).collect::<Vec<_>>().join("\n");
    let collected = collect(events.join("\n\n")).exits(0).says("1 event with a cut stack");
    assert_eq!(counts(&collected), expected("tests::parse_input_boxes", "tests::parse_input_grows"));
    assert!(
        render(&collected, "folded")
            .stdout
            .contains("tests::parse_input_grows;(stack cut);Vec::with_capacity 1\n")
    );
}

#[test]
fn other_threads_join_a_test_only_on_evidence() {
    let worker = |comm: &str, tid: u32| {
        let frames = ["demo::work", "std::sys::backtrace::__rust_begin_short_backtrace"];
        let frames = frames
            .map(|name| format!("\t 100 {name} (/home/user/demo/target/debug/deps/demo-87a6fc047a4a7409)\n"));
        format!(
            "{comm} {tid} [000] 932.0: sdt_LockedAllocator:alloc_locked: (55f3425e60b0)\n{}\n",
            frames.concat()
        )
    };
    let text =
        [sample("default.txt"), worker("tests::leaks", 1), worker("tests::parse_in", 2), worker("pool", 3)]
            .concat();
    let counts = counts(&collect(text).exits(0).says("nothing ties"));
    assert_eq!(
        (&counts[0], &counts[1]),
        (&json!(["(unattributed)", 2, 0, 0]), &json!(["tests::leaks", 3, 0, 1]))
    );
}

/// Stacks as sequences of names that both tools spell alike, with their sample counts.
fn shapes(folded: &str) -> BTreeMap<Vec<String>, u64> {
    let mut shapes = BTreeMap::new();
    for (stack, count) in folded.lines().filter_map(|line| line.rsplit_once(' ')) {
        let plain =
            |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_').then(|| name.to_owned());
        *shapes
            .entry(stack.split(';').skip(1).map(|name| plain(name).unwrap_or_default()).collect())
            .or_default() += count.parse::<u64>().unwrap();
    }
    shapes
}

fn assert_agrees_with_inferno(name: &str, bytes: &[u8]) {
    // inferno weighs by period and keeps one event, so it is given one event with a period of 1.
    let text = String::from_utf8_lossy(bytes);
    let uniform = |line: &str| match line.split_whitespace().position(|word| {
        word.starts_with("cycles")
            || ["cpu-clock:", "cpu-clock:uhH:", "instructions:", "page-faults:"].contains(&word)
    }) {
        Some(at) if !line.starts_with(['#', '\t']) => format!(
            "comm 1 1.0: 1 event: {}\n",
            line.split_whitespace().skip(at + 1).collect::<Vec<_>>().join(" ")
        ),
        _ => format!("{line}\n"),
    };
    let mut reference = Vec::new();
    perf::Folder::default()
        .collapse(text.lines().map(uniform).collect::<String>().as_bytes(), &mut reference)
        .unwrap();
    let reference = shapes(&String::from_utf8(reference).unwrap());

    let collected = alloc_flame(["collect", "--event", "*"]).run_with_input(bytes);
    if text.is_empty() {
        collected.exits(2);
        return;
    }
    let folded = alloc_flame(["render", "--format=folded", "--full"])
        .run_with_input(collected.exits(0).stdout)
        .exits(0);
    assert!(!folded.stdout.is_empty(), "{name}");
    // We count a sample that has no frames, and keep a frame that has no address; inferno drops both.
    let mut ours = shapes(&folded.stdout);
    ours.retain(|stack, _| !stack.is_empty() && stack != &["THIS_IS_A_WEIRD_LINE"]);
    let depths = |shapes: &BTreeMap<Vec<String>, u64>| {
        let mut depths: BTreeMap<usize, u64> = BTreeMap::new();
        shapes.iter().for_each(|(stack, count)| *depths.entry(stack.len()).or_default() += count);
        depths
    };
    assert_eq!(depths(&ours), depths(&reference), "{name}");
    // inferno also cuts parameters off a name, which can make it plain only there. It leaves C++ names mangled.
    for stack in ours.keys() {
        let is_alike = |other: &Vec<String>| {
            let is_same =
                |(a, b): (&String, &String)| a.is_empty() || a == b || b.starts_with("_Z") && b.contains(a);
            other.len() == stack.len() && stack.iter().zip(other).all(is_same)
        };
        assert!(reference.keys().any(is_alike), "{name}: {stack:?}");
    }
}

#[test]
fn samples_of_another_event_agree_with_infernos_collapser() {
    for name in ["default.txt", "no-inline.txt"] {
        let as_sample = |line: &str| match line.split_once("sdt_LockedAllocator:") {
            Some((who, _)) => format!("{who}cpu-clock:\n"),
            // inferno takes `->` for Java's mark between two inlined frames.
            None => format!("{}\n", line.replace("->", "to")),
        };
        assert_agrees_with_inferno(name, sample(name).lines().map(as_sample).collect::<String>().as_bytes());
    }
}

/// The recordings are the test data of FlameGraph and inferno, whose licence keeps them out of this project.
#[test]
fn public_recordings_agree_with_infernos_collapser() {
    let folder = std::env::var_os("ALLOC_FLAME_PUBLIC_RECORDINGS")
        .map_or_else(|| repository().join("../shared/data/public-perf-script"), PathBuf::from);
    if !folder.is_dir() {
        skip(&format!("needs the public recordings in {}", folder.display()));
        return;
    }
    let names = fs::read_dir(&folder).unwrap().map(|file| file.unwrap().file_name().into_string().unwrap());
    let names: Vec<String> =
        names.filter(|name| !name.starts_with("LICENSE") && !name.starts_with("README")).collect();
    assert!(names.len() > 20, "{names:?}");
    for name in names {
        assert_agrees_with_inferno(&name, &fs::read(folder.join(&name)).unwrap());
    }
}
