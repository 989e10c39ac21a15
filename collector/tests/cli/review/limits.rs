//! What the budgets are held against: the library's own peak, one-time work, the suite, and all partitions.

use serde_json::json;

use super::scratch::Scratch;
use crate::support::Run;

const BUDGETS: &str = "alloc-flame.toml";

#[test]
#[ignore = "slow"]
fn the_librarys_peak_can_grow_below_the_tests() {
    let code = "use std::hint::black_box;\npub fn work() { black_box(vec![1_u8; 1000]); }\n\
                #[test] fn t() { black_box(vec![1_u8; 1_000_000]); work() }\n";
    let scratch =
        Scratch::new(&[("src/lib.rs", code), (BUDGETS, "default = { scope = 'library', growth.peak = 0 }")]);
    scratch.write(&[("src/lib.rs", &code.replace("1000]", "900_000]"))]);
    scratch.review().exits(1).prints("t: +899,000 bytes at peak (allowed growth 0), at src/lib.rs:2");
}

#[test]
fn a_missing_partition_gets_no_verdict() {
    let code = "#[test] fn a() {}\n#[test] fn b() { std::hint::black_box(vec![1]); }\n";
    let scratch = Scratch::new(&[("src/lib.rs", code), (BUDGETS, "default.max.calls = 0")]);
    let run = |words: &str| scratch.command(&[]).args(words.split(' ')).run();
    run("test --partition 1/2 --out-dir one").exits(0);
    run("test --partition 2/2 --out-dir two").exits(1);
    run("merge one/profile.json -o some.json").exits(0);
    run("check some.json").exits(2);
    run("diff some.json some.json").exits(2);
    assert_eq!(run("render some.json --format json").json()["complete"], json!(false));
    run("merge one/profile.json two/profile.json -o all.json").exits(0);
    run("check all.json").exits(1).prints("b: 1 call");
}

/// Each of three tests fills the same table of `entries` boxes, and then makes `each` more.
fn with_table(entries: usize, each: usize) -> String {
    format!(
        "fn boxes(count: usize) -> usize {{ (0..count).map(|n| *std::hint::black_box(Box::new(n))).sum() }}\n\
         static TABLE: std::sync::LazyLock<usize> = std::sync::LazyLock::new(|| boxes({entries}));\n\
         pub fn work() -> usize {{ *TABLE + boxes({each}) }}\n\
         #[test] fn a() {{ work(); }}\n#[test] fn b() {{ work(); }}\n#[test] fn c() {{ work(); }}\n"
    )
}

#[test]
#[ignore = "slow"]
fn one_time_work_the_floor_and_the_suite_each_have_their_own_limit() {
    let budgets =
        "default = { growth.calls = 0, floor.calls = 5 }\nonce.growth.calls = 100\nsuite.growth.calls = 12";
    let scratch = Scratch::new(&[("src/lib.rs", &with_table(10, 10)), (BUDGETS, budgets)]);
    let review = |entries, each| {
        scratch.write(&[("src/lib.rs", &with_table(entries, each))]);
        scratch.review()
    };
    review(110, 14).exits(0).prints("One-time work: +100 calls");
    review(111, 10).exits(1).prints("+101 calls (allowed growth 100)");
    review(10, 15).exits(1).prints("+15 calls (allowed growth 12)");
    review(10, 16).exits(1).prints("a: +6 calls (allowed growth 5)");
}
