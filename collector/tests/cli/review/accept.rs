//! `accept`: which growth it covers, and for how long.

use std::fs;
use std::path::PathBuf;

use super::scratch::{MANIFEST, Scratch};
use crate::support::{Ran, Run, fixture};

const BUDGETS: &str = "default.growth.calls = 0\n";

/// The test `t` makes `a + b` calls. The two numbers are far enough apart for git to merge edits of both.
fn code(a: usize, b: usize) -> String {
    format!(
        "const A: usize = {a};\n\n\n\nconst B: usize = {b};\n\
         #[test] fn t() {{ for n in 0..A + B {{ std::hint::black_box(Box::new(n)); }} }}\n"
    )
}

fn project() -> Scratch {
    Scratch::new(&[("src/lib.rs", &code(1, 1)), ("alloc-flame.toml", BUDGETS)])
}

fn accept(scratch: &Scratch) -> Ran {
    scratch.command(&["accept"]).run()
}

fn grow_and_accept(scratch: &Scratch, a: usize, b: usize) -> Ran {
    scratch.write(&[("src/lib.rs", &code(a, b))]);
    scratch.review().exits(1).prints("run `alloc-flame accept` after");
    accept(scratch).exits(0)
}

fn files(scratch: &Scratch) -> Vec<PathBuf> {
    fs::read_dir(scratch.root.join(".alloc-flame")).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
#[ignore = "slow"]
fn it_covers_this_change_and_no_later_one() {
    let scratch = project();
    grow_and_accept(&scratch, 11, 1)
        .prints("function = \"scratch::t\"\nfile = \"src/lib.rs\"\ngrowth.calls = 10 # src/lib.rs:6");
    accept(&scratch).exits(0).says("nothing to accept");
    let [file] = &files(&scratch)[..] else { panic!("not one file") };
    fs::write(file, format!("\u{feff}{}", fs::read_to_string(file).unwrap().replace('\n', "\r\n"))).unwrap();
    scratch.review().exits(0).prints("growth accepted in 1 test");

    scratch.commit(&[]);
    grow_and_accept(&scratch, 12, 1).prints("growth.calls = 1 #");
    scratch.git(&["branch", "--force", "main", &scratch.commit(&[])]);
    scratch.write(&[("src/lib.rs", &code(13, 1))]);
    scratch.review().exits(1).prints("+1 call (allowed growth 0)");
}

#[test]
#[ignore = "slow"]
fn two_branches_merge_and_their_growth_adds_up() {
    let scratch = project();
    grow_and_accept(&scratch, 11, 1);
    scratch.commit(&[]);
    scratch.git(&["checkout", "--quiet", "-b", "other", "main"]);
    grow_and_accept(&scratch, 1, 11);
    scratch.commit(&[]);
    scratch.git(&["merge", "--quiet", "--no-edit", "change"]);
    scratch.review().exits(0).prints("+20 calls");
    scratch.git(&["branch", "--force", "main", "change"]);
    scratch.review().exits(0).prints("+10 calls");
}

/// That release wrote the file for the same change as here.
#[test]
#[ignore = "slow"]
fn a_file_that_dc63b77_wrote_allows_its_growth_and_no_more() {
    let (scratch, stored) =
        (project(), fs::read_to_string(fixture("released/dc63b77/accepted.toml")).unwrap());
    scratch.write(&[(".alloc-flame/accepted-1.toml", &stored), ("src/lib.rs", &code(11, 1))]);
    scratch.review().exits(0).prints("growth accepted in 1 test");
    scratch.write(&[("src/lib.rs", &code(12, 1))]);
    scratch.review().exits(1).prints("+11 calls (allowed growth 10)");
}

#[test]
#[ignore = "slow"]
fn an_old_file_stays_spent_when_it_moves() {
    let spent = "[[test]]\nname = 't [scratch/lib/scratch]'\ngrowth.calls = 10\n";
    let scratch = project();
    scratch.git(&["branch", "--force", "main", &scratch.commit(&[("old/accepted-1.toml", spent)])]);
    scratch.git(&["mv", "old", ".alloc-flame"]);
    scratch.write(&[("src/lib.rs", &code(2, 1))]);
    scratch.review().exits(1);
    scratch.write(&[(".alloc-flame/accepted-2.toml", &spent.replace("calls", "cals"))]);
    scratch.review().exits(2).says("accepted-2.toml").says("growth.cals");
}

#[test]
#[ignore = "slow"]
fn a_spawned_binary_is_accepted_apart_from_its_test() {
    let main =
        |count| format!("fn main() {{ for n in 0..{count} {{ std::hint::black_box(Box::new(n)); }} }}");
    let test = "#[test] fn runs() { std::process::Command::new(env!(\"CARGO_BIN_EXE_scratch\")).status().unwrap(); }";
    let scratch =
        Scratch::new(&[("src/main.rs", &main(1)), ("tests/cli.rs", test), ("alloc-flame.toml", BUDGETS)]);
    scratch.write(&[("src/main.rs", &main(6))]);
    scratch.review().exits(1);
    accept(&scratch).exits(0).prints("growth.calls = 5 # src/main.rs:1");
    scratch.review().exits(0);
    scratch.write(&[("tests/cli.rs", &test.replace("{ std", "{ std::hint::black_box(Box::new(1)); std"))]);
    scratch.review().exits(1).prints("runs: +1 call");
}

#[test]
#[ignore = "slow"]
fn it_needs_a_review_and_lifts_no_limit() {
    let scratch = project();
    accept(&scratch).exits(2).says("test --base");
    scratch.write(&[("alloc-flame.toml", &format!("{BUDGETS}default.max.calls = 5"))]);
    grow_and_accept(&scratch, 11, 1).says("still fails");
    assert!(!scratch.review().exits(1).stdout.contains("alloc-flame accept"));
    scratch.command(&["test"]).run().exits(1);
    accept(&scratch).exits(2).says("test --base");
}

#[test]
#[ignore = "slow"]
fn a_review_from_outside_the_workspace_prints_its_folder() {
    let scratch = Scratch::new(&[
        ("src/lib.rs", ""),
        ("sub/Cargo.toml", MANIFEST),
        ("sub/src/lib.rs", &code(1, 1)),
        ("alloc-flame.toml", BUDGETS),
    ]);
    scratch.write(&[("sub/src/lib.rs", &code(2, 1))]);
    let review = || scratch.review_command().args(["--manifest-path", "sub/Cargo.toml"]).run();
    review().exits(1).prints("/../out'` after");
    scratch.command(&["accept", "../out"]).run().exits(0).says("wrote sub/.alloc-flame/accepted-");
    review().exits(0);
}
