//! What a review convicts, and the line that it names.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use super::scratch::{MANIFEST, Scratch};
use crate::support::{Run, entry};

const NO_MORE_CALLS: (&str, &str) = ("alloc-flame.toml", "default.growth.calls = 0");
const NO_MORE_LIBRARY_CALLS: (&str, &str) =
    ("alloc-flame.toml", "default = { scope = 'library', growth.calls = 0 }");
const BOXES: &str = "pub fn boxes(count: usize) { for n in 0..count * FACTOR { std::hint::black_box(Box::new(n)); } }\n\
                     const FACTOR: usize = 1;\n";

#[test]
#[ignore = "slow"]
fn a_noisy_test_convicts_a_steady_line() {
    let test = r#"#[test]
fn noisy() {
    use std::io::Write;
    let mut log = std::fs::File::options().append(true).create(true).open(env!("RUN_LOG")).unwrap();
    let run = log.metadata().unwrap().len();
    log.write_all(b".").unwrap();
    for n in 0..run % 7 * 100 { std::hint::black_box(Box::new(n)); }
    scratch::boxes(2);
}"#;
    let scratch = Scratch::new(&[("src/lib.rs", BOXES), ("tests/it.rs", test), NO_MORE_CALLS]);
    scratch.commit(&[("src/lib.rs", &BOXES.replace("= 1;", "= 2;"))]);
    let review = || scratch.review_command().env("RUN_LOG", scratch.path("log")).run().exits(1);
    review().prints("noisy: +2 calls, +16 bytes at src/lib.rs:1").prints("(+2 on steady lines)");
    assert_eq!(entry(&scratch.diff(), "noisy")["causes"].as_array().unwrap().len(), 1);

    scratch.write(&[NO_MORE_LIBRARY_CALLS]);
    review().prints("Library: 2 more calls (+100%), 16 more bytes").prints("library: calls 2 → 4 (+2)");
}

#[test]
#[ignore = "slow"]
fn new_inputs_break_no_library_budget_unless_the_library_changed_too() {
    let unit = "#[test]\nfn unit() { boxes(1); }\n";
    let outside = "#[test]\nfn outside() { scratch::boxes(include_str!(\"data.txt\").len()); }\n";
    let manifest = format!("{MANIFEST}[workspace]\nmembers = ['other']\n");
    let scratch = Scratch::new(&[
        ("Cargo.toml", &manifest),
        ("other/Cargo.toml", &MANIFEST.replace("scratch", "other")),
        ("other/src/lib.rs", ""),
        ("src/lib.rs", &format!("{BOXES}{unit}")),
        ("tests/it.rs", outside),
        ("tests/data.txt", "ab"),
        NO_MORE_LIBRARY_CALLS,
    ]);
    let head = format!("/// A comment.\n{BOXES}{}", unit.replace("(1)", "(4)"));
    scratch.commit(&[
        ("src/lib.rs", &head),
        ("tests/data.txt", "abc"),
        ("other/src/lib.rs", "pub fn f() {}"),
    ]);
    let ran = scratch.review().exits(0).prints("Library: 4 more calls (+133%), 32 more bytes");
    ran.prints("only the tests' inputs changed; 2 tests within budget");
    scratch.review_command().args(["--scope", "all"]).run().exits(1);

    // No stack shows the constant.
    scratch.write(&[("src/lib.rs", &head.replace("= 1;", "= 2;"))]);
    scratch.review().exits(1).prints("2 tests over budget");
    assert_eq!(entry(&scratch.diff(), "outside")["only_inputs"], false);
}

#[test]
#[ignore = "slow"]
fn a_moved_or_renamed_test_keeps_its_base() {
    let code = |module: &str, name: &str, other: &str| {
        format!(
            "{BOXES}#[cfg(test)]\nmod {module} {{\n#[test] fn moved() {{ super::boxes(1) }}\n}}\n\
                 #[test] fn {name}() {{ boxes(2) }}\n#[test] fn {other}\n"
        )
    };
    let scratch =
        Scratch::new(&[("src/lib.rs", &code("old", "before", "gone() { boxes(3) }")), NO_MORE_CALLS]);
    scratch.commit(&[("src/lib.rs", &code("new", "after", "fresh() { boxes(9) }").replace("= 1;", "= 5;"))]);
    scratch.review().exits(1).prints("new::moved: +4 calls (allowed").prints("after (was before)");
    let changes =
        ["new::moved", "after", "gone", "fresh"].map(|name| entry(&scratch.diff(), name)["change"].clone());
    assert_eq!(changes, ["changed", "changed", "removed", "added"]);
    // Of `after`, `fresh` and `new::moved`.
    let last_part = scratch.review_command().args(["--partition", "3/3"]).run().exits(1);
    last_part.prints("1 of 1 test changed; 1 test over budget");
}

#[test]
#[ignore = "slow"]
fn a_smaller_reserve_is_blamed_where_the_block_is_made() {
    let code = "pub fn room() -> Vec<u8> { Vec::with_capacity(64) }\n\
                pub fn fill(list: &mut Vec<u8>) { for n in 0..64 { list.push(n) } }\n\
                #[test] fn t() { fill(&mut room()) }\n";
    let scratch = Scratch::new(&[("src/lib.rs", code), NO_MORE_CALLS]);
    scratch.commit(&[("src/lib.rs", &code.replace("(64)", "(8)"))]);
    // 8, 16, 32, 64.
    let ran = scratch.review().exits(1).prints("t: +3 calls, +3 reallocations at src/lib.rs:1 (edited)");
    ran.prints("grew 3 times to 64 bytes at src/lib.rs:2; reserve at src/lib.rs:1").prints("At src/lib.rs:1");
}

#[test]
fn a_macro_is_blamed_where_it_is_used() {
    let code = "macro_rules! boxed { ($value:expr) => { Box::new($value) } }\n\
                pub fn work() {\n    let _ = boxed!(1);\n    let _ = 2;\n}\n#[test] fn t() { work() }\n";
    let scratch = Scratch::new(&[("src/lib.rs", code)]);
    scratch.commit(&[("src/lib.rs", &code.replace("= 2", "= boxed!(2)"))]);
    // The project's own wrapper still runs.
    let (wrapper, log) = (scratch.path("wrapper"), scratch.path("wrapper.log"));
    fs::write(scratch.path("text"), "#!/bin/sh\necho \"$@\" >> \"$0.log\"\nexec \"$@\"\n").unwrap();
    Command::new("install").arg(scratch.path("text")).arg(&wrapper).run().exits(0);
    let ran = scratch.review_command().env("RUSTC_WORKSPACE_WRAPPER", wrapper).run();
    ran.exits(0).prints("t: +1 call, +4 bytes at src/lib.rs:4 (edited)");
    assert!(fs::read_to_string(log).unwrap().contains("--crate-name scratch"));
}

#[test]
fn lines_and_calls_are_those_that_were_written() {
    let code = r#"#[derive(Clone)]
pub struct Pair {
    left: Box<u8>,
    right: Box<u8>,
}
pub struct ByHand;
impl Clone for ByHand {
    fn clone(&self) -> Self { std::mem::forget(format!("{}", std::hint::black_box(1))); Self }
}
#[test]
fn t() {
    let pair = Pair { left: Box::new(1), right: Box::new(2) };
    let _ = pair.clone();
    let _ = ByHand.clone();
    let _ = vec![1_u8];
    let _ = vec![1_u8; 9];
    let _ = Box::<u8>::new_uninit();
    for n in 0..4 { let block = Box::new(n); if n > 0 { std::mem::forget(block) } }
}
"#;
    // The kernel keeps 15 bytes of a thread's name.
    let twins = "#[test] fn the_same_long_start_a() {}\n#[test] fn the_same_long_start_b() {}";
    let scratch = Scratch::new(&[("src/lib.rs", &format!("{code}{twins}"))]);
    scratch.command(&["test"]).run().exits(0);
    let ask = |command, format| {
        scratch.command(&[command, "target/alloc-flame/profile.json", "--format", format]).run()
    };
    let found = ask("sites", "json").exits(0).json();
    let row = |site: &Value| json!([site["line"], site["call"], site["value"]]);
    assert_eq!(
        Value::from_iter(found["sites"].as_array().unwrap().iter().map(row)),
        json!([
            [18, "Box::new", 4],
            [12, "Box::new", 2],
            [13, "Pair::clone", 2],
            [8, "format!", 1],
            [15, "vec!", 1],
            [16, "vec!", 1],
            [17, "Box::new_uninit", 1]
        ])
    );
    assert!(!ask("render", "text").stdout.contains("note:"));
    // The derived code is the library's.
    ask("render", "text")
        .prints("library: calls 3,")
        .prints("3 of 4 never freed")
        .prints("format!; String; never freed");
}
