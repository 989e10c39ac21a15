//! The workspace's own binaries that a test spawns.

use serde_json::json;

use super::scratch::Scratch;
use crate::support::{Run, entry};

const PROGRAM: &str = "fn main() {\n    for n in 0..1_u64 { std::hint::black_box(Box::new(n)); }\n}\n";
const TEST: &str = r#"#[test]
fn runs() {
    for program in [env!("CARGO_BIN_EXE_scratch"), "true", env!("CARGO_BIN_EXE_scratch")] {
        assert!(std::process::Command::new(program).status().unwrap().success());
    }
}
"#;

#[test]
#[ignore = "slow"]
fn a_spawned_binary_breaks_its_tests_budgets_at_its_own_line() {
    let budgets = "[[test]]\nname = 'runs'\ngrowth.calls = 0\nmax.calls = 1000";
    let scratch =
        Scratch::new(&[("src/main.rs", PROGRAM), ("tests/cli.rs", TEST), ("alloc-flame.toml", budgets)]);
    scratch.commit(&[("src/main.rs", &PROGRAM.replace("1_u64", "1001_u64"))]);
    let ran =
        scratch.review().exits(1).prints("1 of 1 test changed; 1 test over budget").says("1 test: 1 passed");
    ran.prints("At src/main.rs:2\n      runs > scratch: ")
        .prints("over the limit of 1,000), +2,000 calls (allowed growth 0)\n");
    let diff = scratch.diff();
    let (test, broken) = (entry(&diff, "runs"), &diff["budgets"]["broken"]);
    assert_eq!(json!([test["change"], test["causes"][0]["calls"]]), json!(["changed", 2000]));
    assert_eq!(json!([broken[0]["budget"], broken[1]["budget"], broken[2]]), json!(["max", "growth", null]));
    assert_eq!(test["base"]["calls"], test["head"]["calls"]);

    let render =
        scratch.command(&["render", "../out/profile.json", "--format", "json", "--test", "runs"]).run();
    let tests = &render.exits(0).json()["tests"];
    let (child, library) = (&tests[0]["children"][0], &tests[0]["children"][0]["library"]);
    assert_eq!(json!([child["name"], library["calls"], library["bytes"]]), json!(["scratch", 2002, 16016]));
    assert_eq!(json!([tests[1], tests[0]["children"][1]]), json!([null, null]));

    // Each of the two runs has the floor.
    for (floor, status) in [(1000, 0), (999, 1)] {
        scratch.write(&[(
            "alloc-flame.toml",
            &format!("default = {{ growth.calls = 0, floor.calls = {floor} }}"),
        )]);
        scratch.review().exits(status);
    }

    // It follows its test to a new name.
    scratch.write(&[("tests/cli.rs", &TEST.replace("fn runs", "fn works")), ("alloc-flame.toml", "")]);
    scratch.review().exits(0).prints("works > scratch: +2,000 calls");
}

#[test]
#[ignore = "slow"]
fn a_child_that_is_killed_as_it_starts_costs_no_verdict() {
    let test = r#"#[test] fn kills() {
        if std::env::var_os("CHILD").is_some() { return std::thread::sleep(std::time::Duration::from_secs(60)) }
        let mut child = std::process::Command::new(std::env::current_exe().unwrap()).env("CHILD", "1").spawn().unwrap();
        child.kill().unwrap();
        child.wait().unwrap();
    }"#;
    let scratch = Scratch::new(&[("src/lib.rs", test), ("alloc-flame.toml", "default.max.calls = 10_000")]);
    scratch.command(&["test", "--runs", "5"]).run().exits(0).prints("1 test within budget");
}
