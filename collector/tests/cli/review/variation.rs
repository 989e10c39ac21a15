//! Tests that vary by themselves.

use std::fs;

use super::scratch::{NO_GROWTH, Scratch};
use crate::support::{Run, entry};

/// A test whose `n`th run, on either side, makes as many allocations as `count` says.
fn varying(count: &str) -> String {
    format!(
        r#"#[test]
fn varies() {{
    use std::io::Write;
    let mut log = std::fs::File::options().append(true).create(true).open(env!("RUN_LOG")).unwrap();
    let n = log.metadata().unwrap().len();
    log.write_all(b".").unwrap();
    for _ in 0..{count} {{
        std::hint::black_box(Box::new(n));
    }}
}}
"#
    )
}

#[test]
#[ignore = "slow"]
fn runs_that_agree_by_chance_break_no_budget() {
    // The first ten runs look like a steady +1.
    let scratch = Scratch::new(&[
        ("src/lib.rs", &varying("(if n < 12 { 50 } else { 51 })")),
        ("alloc-flame.toml", NO_GROWTH),
    ]);
    scratch.commit(&[("src/lib.rs", &varying("51"))]);
    scratch.review_command().env("RUN_LOG", scratch.path("log")).run().exits(0).prints("1 unstable");
    assert_eq!(entry(&scratch.diff(), "varies")["change"], "unstable");
}

#[test]
#[ignore = "slow"]
fn a_change_beyond_the_spread_does() {
    let scratch = Scratch::new(&[("src/lib.rs", &varying("n % 7")), ("alloc-flame.toml", NO_GROWTH)]);
    scratch.commit(&[("src/lib.rs", &varying("n % 7 + 7"))]);
    let ran = scratch.review_command().env("RUN_LOG", scratch.path("log")).run().exits(1);
    ran.prints("At src/lib.rs:8").prints("varies (unstable, 12 runs)");
}

#[test]
#[ignore = "slow"]
fn stored_runs_let_a_plain_diff_tell_chance_from_change() {
    let scratch = Scratch::new(&[("src/lib.rs", &varying("n % 4")), ("alloc-flame.toml", NO_GROWTH)]);
    let record = |name: &str| {
        let mut test = scratch.command(&["test", "--runs", "5", "--out-dir", name]);
        test.env("RUN_LOG", scratch.path("log")).run().exits(0).says("need a base");
    };
    record("../a");
    record("../b");
    assert_eq!(fs::read(scratch.path("log")).unwrap().len(), 10);
    scratch.command(&["diff", "../a/profile.json", "../b/profile.json"]).run().exits(0).prints("1 unstable");
    scratch.write(&[("src/lib.rs", &varying("n % 4 + 100"))]);
    record("../c");
    scratch.command(&["diff", "../a/profile.json", "../c/profile.json"]).run().exits(1).prints("+97 calls");
}

/// A library whose line 2 makes `count` allocations, and a test whose `n`th run passes it 7 times `n % 9`.
fn noisy_library(count: &str, other_test: &str) -> String {
    let test = varying("0").replace("    for _", "    boxes(7 * (n % 9));\n    for _");
    format!(
        "pub fn boxes(n: u64) {{\n    (0..{count}).for_each(|n| drop(std::hint::black_box(Box::new(n))));\n}}\n{test}{other_test}"
    )
}

#[test]
#[ignore = "slow"]
fn an_edited_line_that_only_varying_calls_reach_needs_other_evidence() {
    let review = |other_test: &str, config: &str, count: &str| {
        let files = [("src/lib.rs", &*noisy_library("n", other_test)), ("alloc-flame.toml", config)];
        let scratch = Scratch::new(&files);
        scratch.commit(&[("src/lib.rs", &noisy_library(count, other_test))]);
        scratch.review_command().env("RUN_LOG", scratch.path("log")).run()
    };
    let (tight, steady_test) = ("default.growth.calls = 0", "#[test]\nfn steady() { boxes(3) }\n");
    // One more call is far less than the spread of 56.
    review("", tight, "n + 1").exits(2).prints("the edited line src/lib.rs:2");
    review("", "default.growth.calls = 60", "n + 1").exits(0);
    review("", tight, "n /* no change */").exits(0);
    review(steady_test, tight, "n.max(0)").exits(0);
    // The steady test's growth is within the floor, which says nothing about larger inputs.
    let with_floor = "default = { growth.calls = 0, floor.calls = 2 }";
    review(steady_test, with_floor, "n + n / 3").exits(2).prints("the edited line src/lib.rs:2");
}
