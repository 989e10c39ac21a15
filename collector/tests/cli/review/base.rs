//! `test --base`: what it blames, and what it leaves alone.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use serde_json::json;

use super::scratch::{MANIFEST, NO_GROWTH, Scratch, WORDS, words_with_clone};
use crate::support::{Run, cache_dir, entry, repository};

#[test]
fn a_clone_in_a_loop_is_blamed_at_its_line_and_breaks_a_budget() {
    let scratch = Scratch::new(&[("src/lib.rs", WORDS)]);
    scratch.commit(&[("src/lib.rs", &words_with_clone())]);
    scratch.review().exits(0).prints("counts: +100 calls, +400 bytes at src/lib.rs:4 (edited)");
    let diff = scratch.diff();
    let causes = entry(&diff, "counts")["causes"].as_array().unwrap();
    let found: Vec<_> = causes
        .iter()
        .map(|it| json!([it["function"], it["file"], it["line"], it["calls"], it["call"]]))
        .collect();
    assert_eq!(found, [json!(["scratch::total", "src/lib.rs", 4, 100, "String::clone"])]);
    assert_eq!(entry(&diff, "counts")["head"]["runs"].as_array().unwrap().len(), 5);
    assert_eq!(entry(&diff, "bystander")["change"], "unchanged");

    scratch.write(&[("alloc-flame.toml", "default.growth.calls = 99")]);
    scratch.review().exits(1).prints("At src/lib.rs:4\n      counts: +100 calls (allowed growth 99)");
    scratch.write(&[("alloc-flame.toml", "default.growth.calls = 100")]);
    scratch.review().exits(0);
}

#[test]
fn moved_and_reformatted_code_is_no_change() {
    // This test allocates its folder's path, which must not tell the base's checkout from the head's.
    let reads = "#[test]\nfn reads() {\n    let path = std::env::current_dir().unwrap().join(\"Cargo.toml\");\n    \
                 std::fs::read(path).unwrap();\n    std::env::current_exe().unwrap();\n}\n";
    let scratch =
        Scratch::new(&[("src/lib.rs", &format!("{WORDS}{reads}")), ("alloc-flame.toml", NO_GROWTH)]);
    let moved = "// Moved.\npub fn total(words: &[String]) -> usize { let mut sum = 0;\nfor word in words {\n\
                 sum += word\n.clone()\n.len(); } sum }\n";
    let tests = &WORDS[WORDS.find("#[test]").unwrap()..];
    scratch.commit(&[
        ("src/sum.rs", moved),
        ("src/lib.rs", &format!("mod sum;\npub use sum::total;\n{reads}{tests}")),
    ]);
    assert_eq!(scratch.review().exits(0).stdout, "No change in 3 tests; 3 tests within budget\n");
}

#[test]
#[ignore = "slow"]
fn the_base_is_the_merge_base_and_follows_it() {
    let scratch = Scratch::new(&[("src/lib.rs", WORDS)]);
    scratch.commit(&[("README", "")]);
    scratch.git(&["checkout", "--quiet", "main"]);
    scratch.commit(&[("src/lib.rs", &words_with_clone())]);
    scratch.git(&["checkout", "--quiet", "change"]);
    scratch.review().exits(0).prints("No change in 2 tests");
    scratch.review().exits(0).says("cached");
    // Neither the cached profile nor the cached build may stand in for another commit.
    scratch.git(&["merge", "--quiet", "--no-edit", "main"]);
    scratch.write(&[("src/lib.rs", WORDS)]);
    scratch.review().exits(0).prints("counts: -100 calls, -400 bytes at src/lib.rs:4 of the base");
    scratch.command(&["test", "--base", "mian"]).run().exits(2).says("no commit `mian`");
}

#[test]
fn tests_that_cannot_be_compared_are_listed_apart() {
    let code = |tests: &str| format!("{WORDS}#[test] fn {tests}");
    let scratch = Scratch::new(&[("src/lib.rs", &code("old() {}"))]);
    let head = code("new() {}").replace("fn counts() {", "fn counts() { assert_eq!(1, 2);");
    scratch.commit(&[("src/lib.rs", &head.replace("fn bystander", "#[ignore] fn bystander"))]);
    scratch.review().exits(1).prints("No test could be compared").prints("counts: failed in the head");
    let changes =
        ["counts", "bystander", "old", "new"].map(|name| entry(&scratch.diff(), name)["change"].clone());
    assert_eq!(changes, ["failed", "ignored", "removed", "added"]);
}

#[test]
#[ignore = "slow"]
fn the_change_that_adds_the_allocator_gets_its_report() {
    let scratch = Scratch::new(&[("src/lib.rs", WORDS)]);
    let manifest =
        format!("{MANIFEST}[dev-dependencies]\nprobe-alloc.path = {:?}\n", repository().join("probe-alloc"));
    let allocator = "#[cfg(test)]\n#[global_allocator]\n\
                     static GLOBAL: probe_alloc::LockedAllocator<std::alloc::System> = probe_alloc::LockedAllocator::system();";
    scratch.commit(&[("Cargo.toml", &manifest), ("src/lib.rs", &(words_with_clone() + allocator))]);
    // Our own versions of probe-alloc's dependencies, built once.
    fs::copy(repository().join("Cargo.lock"), scratch.root.join("Cargo.lock")).unwrap();
    let ran = scratch.review_command().arg("--offline").arg("--target-dir").arg(cache_dir("review")).run();
    ran.exits(0).prints("1 of 2 tests changed").prints("+100 calls, +400 bytes at src/lib.rs:4");
}

#[test]
fn a_workspace_below_the_root_keeps_its_submodule_and_outside_dependency() {
    let library = Scratch::new(&[("src/lib.rs", ""), ("Cargo.toml", &MANIFEST.replace("scratch", "inner"))]);
    let scratch = Scratch::new(&[
        ("../outer/Cargo.toml", &MANIFEST.replace("scratch", "outer")),
        ("../outer/src/lib.rs", ""),
    ]);
    scratch.git(&["checkout", "--quiet", "main"]);
    scratch.git(&["rm", "--quiet", "Cargo.toml"]);
    scratch.git(&["submodule", "add", "--quiet", library.root.to_str().unwrap(), "inner"]);
    let manifest = format!("{MANIFEST}[dependencies]\ninner.path = '../inner'\nouter.path = '../../outer'\n");
    scratch.commit(&[("rust/Cargo.toml", &manifest), ("rust/src/lib.rs", WORDS)]);
    scratch.write(&[("rust/src/lib.rs", &words_with_clone())]);
    let mut review = scratch.review_command();
    review.args(["--manifest-path", "rust/Cargo.toml"]).run().exits(0).prints("at src/lib.rs:4 (edited)");
}

#[test]
fn the_parts_of_a_split_suite_hold_the_same_tests_on_both_sides() {
    let tests =
        |names: &str| names.chars().map(|name| format!("#[test] fn {name}() {{}}\n")).collect::<String>();
    let scratch = Scratch::new(&[("src/lib.rs", &tests("bcde"))]);
    scratch.commit(&[("src/lib.rs", &tests("abcd"))]);
    let part = |part: &str| scratch.review_command().args(["--partition", part]).run().exits(0);
    part("1/2").prints("No change in 1 test, 1 added, 1 removed\n");
    part("2/2").prints("No change in 2 tests\n");
}

#[test]
fn a_new_crate_has_only_added_tests() {
    let scratch = Scratch::new(&[("src/lib.rs", "")]);
    scratch.commit(&[("new/Cargo.toml", MANIFEST), ("new/src/lib.rs", WORDS)]);
    let mut review = scratch.review_command();
    review
        .current_dir(scratch.root.join("new"))
        .run()
        .exits(0)
        .prints("2 added")
        .prints("does not have this crate");
}

/// Every file of the repository, git's own included, with its time and content.
pub fn snapshot(folder: &Path, files: &mut BTreeMap<PathBuf, (SystemTime, Vec<u8>)>) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_file() && !path.ends_with("Cargo.lock") {
            files.insert(
                path.clone(),
                (path.metadata().unwrap().modified().unwrap(), fs::read(&path).unwrap()),
            );
        } else if path.is_dir() && !path.ends_with("target") {
            snapshot(&path, files);
        }
    }
}

#[test]
#[ignore = "slow"]
fn uncommitted_work_survives_an_interrupt_and_a_kill() {
    // Only the base has this test, so the signal comes while its checkout is in use.
    let waits = r#"#[test] fn waits() {
        let Ok(path) = std::env::var("SIGN_OF_LIFE") else { return };
        std::fs::write(path, "").unwrap();
        std::thread::sleep(std::time::Duration::from_secs(20));
    }"#;
    let scratch = Scratch::new(&[("src/lib.rs", &format!("{WORDS}{waits}"))]);
    scratch.commit(&[("src/lib.rs", WORDS)]);
    scratch.write(&[("staged", "one")]);
    scratch.git(&["add", "staged"]);
    scratch.write(&[("staged", "two"), ("untracked", "three"), ("src/lib.rs", &words_with_clone())]);
    let state = || {
        let mut files = BTreeMap::new();
        snapshot(&scratch.root, &mut files);
        files
    };
    let checkouts = || {
        fs::read_dir(scratch.home.path())
            .unwrap()
            .filter(|it| it.as_ref().unwrap().path().join(".git/alloc-flame").exists())
            .count()
    };
    let before = state();

    for (signal, code, left) in [(libc::SIGINT, Some(2), 0), (libc::SIGKILL, None, 1)] {
        let sign = scratch.path(&format!("alive-{signal}"));
        let mut review = scratch.review_command();
        let mut child =
            review.env("SIGN_OF_LIFE", &sign).process_group(0).stderr(Stdio::null()).spawn().unwrap();
        while !sign.exists() {
            assert_eq!(child.try_wait().unwrap(), None, "it ended before the base's test began");
            std::thread::sleep(Duration::from_millis(20));
        }
        // SAFETY: `kill` has no preconditions, and the group is that of our own child.
        assert_eq!(unsafe { libc::kill(-(child.id() as i32), signal) }, 0);
        assert_eq!((child.wait().unwrap().code(), checkouts()), (code, left));
        assert!(state() == before, "signal {signal} changed the repository");
    }
    scratch.review().exits(0).prints("+100 calls");
    assert!(state() == before && checkouts() == 0);
}
