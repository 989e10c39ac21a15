//! The library scope, `--focus` and `--ignore`, and the questions that `sites` answers.

use serde_json::{Value, json};

use super::scratch::Scratch;
use crate::support::{Run, alloc_flame, entry, fixture};

/// Each call of `boxes(n)` makes `n` blocks of 8 bytes.
const LIBRARY: &str = r#"pub fn boxes(count: u64) {
    for n in 0..count { std::hint::black_box(Box::new(n)); }
}
pub fn with(callback: fn()) { callback() }
#[cfg(test)]
mod helpers;
#[cfg(test)]
fn setup() { std::hint::black_box(Box::new(0_u8)); }
#[test]
fn unit() {
    setup();
    helpers::prepare();
    boxes(3);
}
"#;
const HELPERS: &str = "pub fn prepare() { std::hint::black_box(Box::new(0_u16)); }\n";
const OUTSIDE: &str = r#"#[test]
fn outside() {
    for _ in 0..100 { std::hint::black_box(Box::new(0_u32)); }
    scratch::boxes(5);
    scratch::boxes(2);
    scratch::with(|| drop(std::hint::black_box(Box::new(0_u8))));
}
"#;
const PROFILE: &str = "target/alloc-flame/profile.json";

fn project() -> Scratch {
    Scratch::new(&[("src/lib.rs", LIBRARY), ("src/helpers.rs", HELPERS), ("tests/it.rs", OUTSIDE)])
}

#[test]
fn every_report_selects_the_same_calls() {
    let scratch = project();
    scratch.command(&["test"]).run().exits(0).prints("library: calls  bytes  all: calls");
    let ask = |command: &str, flags: &str| scratch.command(&[command, PROFILE]).args(flags.split(' ')).run();
    let report = ask("render", "--format json").exits(0).json();
    let figures = |test: &Value| {
        json!([test["calls"], test["bytes"], test["library"]["calls"], test["library"]["bytes"]])
    };
    assert_eq!(figures(entry(&report, "unit")), json!([5, 27, 3, 24]));
    assert_eq!(figures(entry(&report, "outside")), json!([108, 457, 8, 57]));

    for (flags, calls) in [
        ("--scope all", 113),
        ("--scope library", 11),
        ("--scope library --ignore scratch::with", 10),
        ("--focus src/helpers.rs --focus tests/it.rs:5", 3),
        ("--ignore it", 5),
        ("--test u*t", 5),
    ] {
        let answer = |command, format| ask(command, &format!("{flags} --format {format}")).exits(0);
        let sum = |items: &Value, field| {
            items.as_array().unwrap().iter().map(|it| it[field].as_u64().unwrap()).sum()
        };
        let folded = answer("render", "folded").stdout;
        let sums: [u64; 3] = [
            folded.lines().map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum(),
            sum(&answer("render", "json").json()["tests"], "calls"),
            sum(&answer("sites", "json").json()["sites"], "value"),
        ];
        assert_eq!(sums, [calls; 3], "{flags}");
    }
    ask("render", "--scope library").exits(0).prints("2 tests: 11 calls").prints("only the library");
    assert!(!ask("render", "--scope library --format html").exits(0).stdout.contains("helpers::prepare"));
    ask("render", "--focus scrach --format folded").exits(0).says("`scrach` matches no crate");
    let top = ask("render", "--format text --top 1").exits(0).prints("library: calls 8, bytes 57");
    assert!(!top.stdout.contains("unit"));

    let sites = |flags: &str, fields: &[&str]| -> Value {
        let found = ask("sites", &format!("--format json {flags}")).exits(0).json();
        let row = |site: &Value| Value::from_iter(fields.iter().map(|&field| site[field].clone()));
        found["sites"].as_array().unwrap().iter().map(row).collect()
    };
    assert_eq!(
        sites("--scope library --top 1", &["file", "line", "function", "call", "type", "value", "tests"]),
        json!([["src/lib.rs", 2, "scratch::boxes", "Box::new", "Box<u64>", 10, ["outside", "unit"]]])
    );
    assert_eq!(sites("--callers src/lib.rs:2", &["line", "value"]), json!([[4, 5], [13, 3], [5, 2]]));
    assert_eq!(sites("--by crate", &["crate", "value"]), json!([["it", 101], ["scratch", 12]]));
    assert_eq!(
        sites("--by function --metric bytes --top 2", &["function", "value"]),
        json!([["it::outside", 400], ["scratch::boxes", 80]])
    );
    ask("sites", "--top 2").exits(0).prints("in outside (7), unit (3)\nand 3 more");
    ask("sites", "--callers src/lib.rs:99").exits(2).says("src/lib.rs:99");

    let check = |budgets: &str, flags: &str| {
        scratch.write(&[("alloc-flame.toml", budgets)]);
        scratch.command(&["check", PROFILE]).args(flags.split_whitespace()).run()
    };
    check("default.max.calls = 8", "").exits(1);
    check("default.max.calls = 8", "--scope library").exits(0);
    check("default.max.calls = 8", "--test un*").exits(0);
    check("default = { scope = 'library', max.calls = 7 }", "").exits(1).prints("outside: 8 calls");
    check("default = { scope = 'library', max.calls = 7, ignore = '*::with' }", "").exits(0);
    check("default.max.calls = 8\n[[test]]\nname = 'outside'\nscope = 'library'", "").exits(0);
    check("default.scope = 'libary'", "").exits(2).says("`all` or `library`");
}

#[test]
fn the_library_has_a_peak_of_its_own() {
    let test = "#[test]\nfn t() {\n    drop(std::hint::black_box(vec![0_u8; 9000]));\n    boxes(2);\n}\n";
    let scratch = Scratch::new(&[("src/lib.rs", &(LIBRARY.to_owned() + test)), ("src/helpers.rs", HELPERS)]);
    let limit = |peak: u32| {
        scratch.write(&[(
            "alloc-flame.toml",
            &format!("[[test]]\nname = 't'\nscope = 'library'\nmax.peak = {peak}"),
        )]);
        scratch.command(&["test"]).run()
    };
    // The test's own 9,000 bytes are gone before the library makes one box at a time.
    limit(8).exits(0);
    limit(7).exits(1).prints("t: 8 bytes at peak (1 over the limit of 7)");
}

#[test]
fn a_profile_that_cannot_know_the_scope_says_so() {
    let old =
        |arguments: &str| alloc_flame(arguments.split(' ')).current_dir(fixture("released/1547beb")).run();
    let report = old("render head.json --format json").exits(0).json();
    assert_eq!(entry(&report, "steady")["calls"], 1);
    assert_eq!(entry(&report, "steady")["library"]["calls"], Value::Null);
    for command in ["render head.json", "sites head.json", "diff base.json head.json"] {
        old(&format!("{command} --scope library")).exits(2).says("the library scope is unknown");
    }
    old("check head.json --scope library").exits(2).prints("the library scope is unknown");
}
