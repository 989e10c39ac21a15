//! `--guard`, against the lines that the fixtures mark, and against Memcheck.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use serde_json::{Value, json};

use crate::support::{
    Ran, Run, alloc_flame, cache_dir, entry, fixture, has_program, host_target, repository, totals,
};
use crate::zoo;

/// A test with its one error's kind, block size and first offset, and what Memcheck calls it.
type Fault = (&'static str, &'static str, Option<u64>, Option<i64>, Option<&'static str>);

const FAULTS: [Fault; 15] = [
    ("rust_overrun", "overrun", Some(10), Some(10), Some("0 bytes after a block of size 10 alloc'd")),
    ("rust_underrun", "underrun", Some(16), Some(-1), Some("1 bytes before a block of size 16 alloc'd")),
    (
        "rust_write_after_free",
        "write_after_free",
        Some(24),
        Some(5),
        Some("5 bytes inside a block of size 24 free'd"),
    ),
    ("rust_double_free", "double_free", Some(40), None, Some("0 bytes inside a block of size 40 free'd")),
    ("rust_invalid_free", "invalid_free", None, None, Some("'s stack")),
    ("wrong_size", "wrong_layout", Some(40), None, None),
    ("wrong_alignment", "wrong_layout", Some(40), None, None),
    ("c_overrun", "overrun", Some(13), Some(13), Some("0 bytes after a block of size 13 alloc'd")),
    ("c_underrun", "underrun", Some(7), Some(-1), Some("1 bytes before a block of size 7 alloc'd")),
    (
        "c_write_after_free",
        "write_after_free",
        Some(100),
        Some(99),
        Some("99 bytes inside a block of size 100 free'd"),
    ),
    ("c_double_free", "double_free", Some(100), None, Some("0 bytes inside a block of size 100 free'd")),
    (
        "c_invalid_free",
        "invalid_free",
        Some(100),
        Some(16),
        Some("16 bytes inside a block of size 100 alloc'd"),
    ),
    ("rust_block_to_c", "wrong_allocator", Some(24), None, None),
    ("c_block_to_rust", "wrong_allocator", Some(8), None, None),
    ("found_after_a_crash", "overrun", Some(16), Some(17), Some("1 bytes after a block of size 16 alloc'd")),
];

/// `alloc-flame test` on the fixture, and the folder of its reports.
fn test(name: &str, arguments: &[&str]) -> (Ran, PathBuf) {
    let out = cache_dir("guard").join(name);
    let mut command = alloc_flame(["test", "--out-dir"]);
    command
        .arg(&out)
        .args(arguments)
        .current_dir(fixture("guard"))
        .env("CARGO_TARGET_DIR", cache_dir("guard"));
    (command.run(), out)
}

fn debug_run() -> &'static (Ran, PathBuf) {
    static RUN: OnceLock<(Ran, PathBuf)> = OnceLock::new();
    RUN.get_or_init(|| test("debug", &["--guard"]))
}

/// The file and line whose comment has `marker` and the test's name.
fn marked(marker: &str, name: &str) -> Value {
    let mut places =
        ["src/careless.c", "tests/faults.rs", "tests/own_allocator.rs"].into_iter().filter_map(|file| {
            let text = std::fs::read_to_string(fixture("guard").join(file)).unwrap();
            let has_it = |line: &str| {
                line.split_once(marker).is_some_and(|(_, names)| names.split(' ').any(|it| it == name))
            };
            text.lines().position(has_it).map(|index| json!([file, index + 1]))
        });
    places.next().unwrap()
}

fn place(value: &Value) -> Value {
    json!([value["file"], value["line"]])
}

#[track_caller]
fn only_error<'a>(report: &'a Value, name: &str, kind: &str) -> &'a Value {
    let errors = &entry(report, name)["errors"];
    let [error] = &errors.as_array().unwrap()[..] else { panic!("{name}: {errors:#}") };
    assert_eq!(
        (&error["kind"], place(error), place(&error["culprit"])),
        (&kind.into(), marked("makes:", name), marked("harms:", name)),
        "{name}: {error:#}"
    );
    error
}

fn each_fault_is_named(report: &Value) {
    for (name, kind, size, offset, _) in FAULTS {
        let error = only_error(report, name, kind);
        let count = if name == "rust_overrun" { 3 } else { 1 };
        assert_eq!(
            json!([error["size"], error["offsets"][0], error["count"]]),
            json!([size, offset, count]),
            "{name}"
        );
        let status = if name == "found_after_a_crash" { "crashed" } else { "passed" };
        assert_eq!(entry(report, name)["status"], status, "{name}");
    }
    assert_eq!(entry(report, "c_overrun")["errors"][0]["type"], "Vec<u8>");
    assert!(entry(report, "c_write_after_free")["errors"][0]["freed"]["line"].is_u64());
    assert_eq!(
        (&entry(report, "sound")["errors"], &entry(report, "sound")["notes"]),
        (&json!([]), &json!([]))
    );
}

#[test]
fn each_kind_is_named_with_its_lines_in_a_debug_build() {
    let (ran, out) = debug_run();
    assert_eq!(ran.code, Some(1), "{ran:?}");
    let report = totals(&out.join("profile.json"));
    each_fault_is_named(&report);
    let sentence = entry(&report, "c_overrun")["errors"][0]["message"].as_str().unwrap();
    assert!(
        sentence.starts_with("overrun at src/careless.c:19: the Vec<u8> of 13 bytes from tests/faults.rs:"),
        "{sentence}"
    );
    assert!(ran.stdout.contains(sentence), "{}", ran.stdout);
}

#[test]
#[ignore = "slow"]
fn and_in_a_release_build() {
    let (ran, out) = test("release", &["--guard", "--release", "--test=faults"]);
    ran.exits(1);
    each_fault_is_named(&totals(&out.join("profile.json")));
}

#[test]
fn an_arenas_frees_are_judged_and_its_lack_of_zones_is_said() {
    let report = totals(&debug_run().1.join("profile.json"));
    only_error(&report, "arena_wrong_size", "wrong_layout");
    only_error(&report, "arena_double_free", "double_free");
    assert!(entry(&report, "arena_wrong_size")["notes"].to_string().contains("no red zones"));
}

#[test]
#[ignore = "slow"]
fn the_page_lists_each_error_with_its_stacks() {
    if !has_program("chromium") {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let mut chromium = Command::new("chromium");
    chromium.args([
        "--headless",
        "--disable-gpu",
        "--no-first-run",
        "--disable-background-networking",
        "--dump-dom",
    ]);
    // SAFETY: `geteuid` has no preconditions.
    chromium.args((unsafe { libc::geteuid() } == 0).then_some("--no-sandbox"));
    chromium
        .arg(format!("--user-data-dir={}", folder.path().display()))
        .arg(debug_run().1.join("index.html"));
    let page = chromium.run().exits(0).stdout;
    // The arena has two.
    assert_eq!(page.matches(r#"<details class="heap-error">"#).count(), FAULTS.len() + 2);
    assert!(
        page.contains("the Vec&lt;u8&gt; of 13 bytes")
            && page.contains("<b>written at src/careless.c:19</b>")
            && page.contains(">c_write  src/careless.c:19\n")
    );
}

#[test]
fn no_metric_changes() {
    let arguments = ["--test=faults", "--", "--exact", "wrong_alignment", "rust_overrun", "c_underrun"];
    let (guarded, plain) = (&debug_run().1, test("plain", &arguments).1);
    let [guarded, plain] = [guarded, &plain].map(|out| totals(&out.join("profile.json")));
    for name in &arguments[3..] {
        assert_eq!(zoo::figures(entry(&guarded, name)), zoo::figures(entry(&plain, name)), "{name}");
        assert_eq!(entry(&plain, name)["errors"], Value::Null);
    }
}

#[test]
#[ignore = "slow"]
fn memcheck_agrees_where_it_can_see() {
    if !has_program("valgrind") {
        return;
    }
    let mut cargo = Command::new("cargo");
    cargo.args([
        "test",
        "--quiet",
        "--test=faults",
        "--",
        "--test-threads=1",
        "--skip=sound",
        "--skip=crash",
    ]);
    let runner = format!("CARGO_TARGET_{}_UNKNOWN_LINUX_GNU_RUNNER", std::env::consts::ARCH.to_uppercase());
    let ran = cargo
        .current_dir(fixture("guard"))
        .env("CARGO_TARGET_DIR", cache_dir("guard"))
        .env(runner, "valgrind")
        .run();
    let seen =
        FAULTS.into_iter().filter(|fault| fault.0 != "found_after_a_crash").filter_map(|fault| fault.4);
    seen.clone().for_each(|words| assert!(ran.stderr.contains(words), "{words}:\n{}", ran.stderr));
    assert!(ran.stderr.contains(&format!("errors from {} contexts", seen.count())), "{}", ran.stderr);
}

#[test]
fn a_static_executable_is_not_called_clean() {
    let mut command = alloc_flame(["test", "--guard", "--test=faults", "c_overrun", "--out-dir"]);
    let folder = tempfile::tempdir().unwrap();
    command.arg(folder.path()).arg(host_target()).env("RUSTFLAGS", "-Ctarget-feature=+crt-static");
    let ran = command.current_dir(fixture("guard")).env("CARGO_TARGET_DIR", cache_dir("guard-static")).run();
    assert!(!ran.exits(2).says("it checks nothing").stderr.contains("0 heap errors"));
    assert_eq!(entry(&totals(&folder.path().join("profile.json")), "c_overrun")["errors"], Value::Null);
}

fn compile(folder: &Path, name: &str) {
    std::fs::copy(fixture("guard").join(name).with_extension("c"), folder.join("main.c")).unwrap();
    Command::new("cc")
        .args(["-g", "-w", "-fno-builtin", "main.c", "-o", name])
        .current_dir(folder)
        .run()
        .exits(0);
}

#[test]
fn a_long_run_tells_of_damage_as_it_goes_and_the_printed_command_finds_the_writer() {
    let folder = tempfile::tempdir().unwrap();
    compile(folder.path(), "long_run");
    let mut collect = alloc_flame(["collect", "--guard", "-o", "profile.json", "--", "./long_run"]);
    let mut running =
        collect.current_dir(&folder).stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(running.stderr.take().unwrap()).lines().map(Result::unwrap);
    let first = lines.next().unwrap();
    assert!(first.contains("overrun") && first.contains("main.c:8"), "{first}");
    drop(running.stdin.take());
    let rest: Vec<String> = lines.collect();
    assert_eq!(running.wait().unwrap().code(), Some(1));

    let command = rest.iter().find_map(|line| line.trim().strip_prefix("alloc-flame ")).unwrap();
    alloc_flame(command.split(' ')).current_dir(&folder).stdin(Stdio::null()).run().exits(1);
    let errors = entry(&totals(&folder.path().join("profile.json")), "long_run")["errors"].clone();
    let [error] = &errors.as_array().unwrap()[..] else { panic!("the neighbour is innocent: {errors:#}") };
    assert_eq!((place(error), place(&error["culprit"])), (json!(["main.c", 8]), json!(["main.c", 10])));
}

#[test]
fn without_the_flag_a_double_free_is_a_warning() {
    let folder = tempfile::tempdir().unwrap();
    compile(folder.path(), "double_free");
    let mut collect = alloc_flame(["collect", "-o", "profile.json", "--", "./double_free"]);
    collect.current_dir(&folder).run().says("warning: double free: the block from main.c:4 was freed twice");
}

#[test]
#[ignore = "slow"]
fn and_a_locked_allocator_names_the_bad_frees() {
    let folder = tempfile::tempdir().unwrap();
    let program = zoo::binary(zoo::LOCKED, "bad_frees", &[], folder.path());
    for (flags, code) in [(&[][..], 0), (&["--inspect"], 0), (&["--guard"], 1)] {
        let mut collect = alloc_flame(["collect", "-o", "profile.json"]);
        collect.args(flags).arg("--").arg(&program).current_dir(&folder).run().exits(code);
        let report = totals(&folder.path().join("profile.json"));
        let errors = entry(&report, "bad_frees")["errors"].as_array().unwrap().iter();
        let found: Vec<_> =
            errors.map(|it| json!([it["kind"], it["line"], it["culprit"]["line"], it["count"]])).collect();
        assert_eq!(found, [json!(["wrong_layout", 9, 9, 1]), json!(["double_free", 11, 13, 1])], "{flags:?}");
    }
}

#[test]
fn real_programs_give_no_error() {
    let python = "import json, os, threading\nt = threading.Thread(target=lambda: json.dumps([str(n) for n in range(9999)]))\nt.start()\nt.join()\nif os.fork(): os.wait()";
    for command in [
        &["python3", "-c", python][..],
        &["git", "-C", repository().to_str().unwrap(), "log", "-3", "--stat"],
    ] {
        if has_program(command[0]) {
            let folder = tempfile::tempdir().unwrap();
            let profile = folder.path().join("profile.json");
            alloc_flame(["collect", "--guard", "-o"]).arg(&profile).arg("--").args(command).run().exits(0);
            assert!(
                totals(&profile)["tests"].as_array().unwrap().iter().all(|test| test["errors"] == json!([]))
            );
        }
    }
}
