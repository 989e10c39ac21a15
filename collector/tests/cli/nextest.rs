//! `alloc-flame nextest`, with the real cargo-nextest.

use std::fs;

use serde_json::Value;

use crate::review::scratch::{NO_GROWTH, Scratch, WORDS, words_with_clone};
use crate::support::{Run, entry, has_program, totals};

const CONFIG: &str = ".config/nextest.toml";

fn profile(scratch: &Scratch) -> Value {
    totals(&scratch.root.join("target/alloc-flame/profile.json"))
}

/// Each test as `name status`.
fn outcomes(scratch: &Scratch) -> Vec<String> {
    let outcome = |test: &Value| format!("{} {}", test["name"], test["status"]).replace('"', "");
    profile(scratch)["tests"].as_array().unwrap().iter().map(outcome).collect()
}

#[test]
fn its_figures_are_those_of_test() {
    if !has_program("cargo-nextest") {
        return;
    }
    let source = format!("{WORDS}#[test]\n#[ignore]\nfn ignored() {{}}\n");
    let scratch = Scratch::new(&[("src/lib.rs", &source), (CONFIG, "")]);
    scratch.command(&["test"]).run().exits(0).says("`alloc-flame nextest` follows it");
    let of_test = profile(&scratch);
    scratch.command(&["nextest"]).run().exits(0).says("2 tests run: 2 passed");
    assert_eq!(profile(&scratch), of_test);
    // The list, its 100 words, and a clone of each.
    assert_eq!(entry(&of_test, "counts")["calls"], 201);

    scratch.command(&["nextest", "--run-ignored", "only", "--lib"]).run().exits(0);
    assert_eq!(outcomes(&scratch), ["ignored passed"]);
    scratch.command(&["nextest", "--no-such-flag"]).run().exits(2).says("--no-such-flag");
    scratch.command(&["nextest", "--doc"]).run().exits(2).says("test --doc");
}

const SCHEDULED: &str = r#"
fn exclusive() {
    std::fs::File::create_new("held").unwrap();
    std::thread::sleep(std::time::Duration::from_millis(200));
    std::fs::remove_file("held").unwrap();
}
fn attempt() -> String { std::env::var("NEXTEST_ATTEMPT").unwrap() }
#[test] fn file_a() { exclusive() }
#[test] fn file_b() { exclusive() }
#[test] fn set_up() { assert_eq!(std::env::var("FROM_SCRIPT").unwrap(), "yes") }
#[test] fn wrapped() { assert_eq!(std::env::var("FROM_WRAPPER").unwrap(), "yes") }
#[test] fn second_time() { assert_eq!(attempt(), "2") }
#[test] fn manual_panics() { panic!("its own words") }
#[test] fn manual_hangs() { println!("last words"); loop { std::thread::park() } }
#[test] fn manual_crashes_once() { if attempt() == "1" { std::process::abort() } }
"#;

const SCHEDULE: &str = r#"
experimental = ["setup-scripts", "wrapper-scripts"]
[scripts.setup.prepare]
command = ["sh", "-c", "echo FROM_SCRIPT=yes >>$NEXTEST_ENV"]
[scripts.wrapper.marked]
command = "env FROM_WRAPPER=yes"
target-runner = "around-wrapper"
[test-groups]
file = { max-threads = 1 }
[profile.default]
default-filter = 'not test(manual_)'
[[profile.default.overrides]]
filter = 'test(file_)'
test-group = 'file'
[[profile.default.overrides]]
filter = 'test(second_time) | test(once)'
retries = 1
[[profile.default.scripts]]
filter = 'test(set_up)'
setup = 'prepare'
[[profile.default.scripts]]
filter = 'test(wrapped)'
run-wrapper = 'marked'
[profile.manual]
default-filter = 'test(manual_)'
fail-fast = false
slow-timeout = { period = "2s", terminate-after = 1 }
"#;

#[test]
#[ignore = "slow"]
fn the_projects_configuration_applies() {
    if !has_program("cargo-nextest") {
        return;
    }
    let scratch = Scratch::new(&[("src/lib.rs", SCHEDULED), (CONFIG, SCHEDULE)]);
    scratch.command(&["nextest", "-j4"]).run().exits(0);
    let passed = ["file_a", "file_b", "second_time", "set_up", "wrapped"];
    assert_eq!(outcomes(&scratch), passed.map(|name| format!("{name} passed")));
    let flaky = passed.map(|name| entry(&profile(&scratch), name)["flaky"] == true);
    assert_eq!(flaky, [false, false, true, false, false]);

    let ran = scratch.command(&["nextest", "--profile", "manual"]).run().exits(1);
    ran.says("its own words").says("TIMEOUT").says("last words").says("SIGABRT");
    assert_eq!(
        outcomes(&scratch),
        ["manual_crashes_once crashed", "manual_hangs timed_out", "manual_panics failed"]
    );
    // Only nextest knows that this makes the run a failure.
    scratch.command(&["nextest", "second_time", "--flaky-result", "fail"]).run().exits(1);

    scratch.write(&[(CONFIG, &SCHEDULE.replace("around-wrapper", "ignore"))]);
    scratch.command(&["nextest"]).run().exits(2).says("wrapper script `marked`");
}

#[test]
#[ignore = "slow"]
fn a_review_runs_both_sides_under_nextest() {
    if !has_program("cargo-nextest") {
        return;
    }
    // In the base, a failure that comes first must not cancel the test that grows.
    let (failing, config) =
        ("#[test]\nfn a_failure() { panic!() }\n", "profile.default.junit.path = 'junit.xml'");
    let files =
        [("src/lib.rs", &*format!("{WORDS}{failing}")), (CONFIG, config), ("alloc-flame.toml", NO_GROWTH)];
    let scratch = Scratch::new(&files);
    scratch.commit(&[("src/lib.rs", &words_with_clone())]);
    let ran = scratch.command(&["nextest", "-j1", "--base", "main", "--out-dir", "../out"]).run();
    ran.exits(1).prints("counts: +100 calls").prints("src/lib.rs:4");
    assert_eq!(entry(&scratch.diff(), "bystander")["change"], "unchanged");
    // The reruns of one test have not replaced the report of the whole run.
    let junit = fs::read_to_string(scratch.root.join("target/nextest/default/junit.xml")).unwrap();
    assert!(junit.contains("bystander"), "{junit}");

    let part = |number: u32| {
        let (partition, folder) = (format!("--partition=count:{number}/2"), format!("../{number}"));
        scratch.command(&["nextest", &partition, "--out-dir", &folder]).run().exits(0);
        format!("{folder}/profile.json")
    };
    let parts = [part(1), part(2)];
    scratch.write(&[("alloc-flame.toml", "default.max.calls = 1000")]);
    scratch.command(&["check", &parts[0]]).run().exits(2).prints("only 1 of the 2 partitions");
    scratch.command(&["merge", &parts[0], &parts[1], "-o", "../all.json"]).run().exits(0);
    scratch.command(&["check", "../all.json"]).run().exits(0).prints("2 tests within budget");
}

#[test]
fn without_nextest_the_message_says_how_to_get_it() {
    let scratch = Scratch::new(&[("src/lib.rs", WORDS)]);
    // Cargo looks for a subcommand in its home before the `PATH`, unless that is on the `PATH` too.
    let home = scratch.path("cargo-home");
    fs::create_dir_all(home.join("bin")).unwrap();
    std::os::unix::fs::symlink("/bin/false", home.join("bin/cargo-nextest")).unwrap();
    let ran = scratch.command(&["nextest"]).env("CARGO_HOME", home).run();
    ran.exits(2).says("cargo install --locked cargo-nextest");
}
