//! The base's checkout, from each kind of clone.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use super::base::snapshot;
use super::scratch::{Scratch, WORDS, git, words_with_clone};
use crate::support::{Ran, Run, entry, has_program, skip};

/// Puts a clone in the place of the repository, which moves to `origin`.
fn clone(scratch: &Scratch, options: &[&str]) {
    fs::rename(&scratch.root, scratch.path("origin")).unwrap();
    git(&scratch.path("origin"), &["config", "uploadpack.allowFilter", "true"]);
    let url = format!("file://{}", scratch.path("origin").display());
    let arguments = [&["clone", "--quiet"], options, &[&url, scratch.root.to_str().unwrap()]].concat();
    git(scratch.home.path(), &arguments);
    scratch.git(&["branch", "--quiet", "main", "origin/main"]);
}

#[track_caller]
fn without_writing(scratch: &Scratch, review: &mut Command) -> Ran {
    let (mut before, mut after) = (BTreeMap::new(), BTreeMap::new());
    snapshot(&scratch.root, &mut before);
    let ran = review.run();
    snapshot(&scratch.root, &mut after);
    // By content, since Git LFS touches the files that it takes from its cache.
    let is_written = |name: &&PathBuf| before.get(*name).is_none_or(|(_, bytes)| *bytes != after[*name].1);
    let written: Vec<_> = after.keys().filter(is_written).collect();
    assert!(written.is_empty(), "{written:?}");
    ran
}

/// A test that allocates as many bytes as `expression` gives.
fn allocating(name: &str, expression: &str) -> String {
    format!("#[test] fn {name}() {{ std::hint::black_box(vec![1_u8; {expression}]); }}\n")
}

#[test]
#[ignore = "slow"]
fn a_partial_clone_is_fetched_from_in_batches_and_not_written() {
    for (filter, most_fetches) in [("--filter=blob:none", 3), ("--filter=tree:0", 8)] {
        let scratch = Scratch::new(&[("src/lib.rs", WORDS)]);
        let write =
            |text: &str| (0..20).for_each(|n| scratch.write(&[(&format!("{n}/a"), &format!("{text}{n}"))]));
        write("old");
        scratch.git(&["branch", "--force", "main", &scratch.commit(&[])]);
        write("new");
        scratch.commit(&[("src/lib.rs", &words_with_clone())]);
        clone(&scratch, &[filter]);
        let trace = scratch.path("trace");
        let ran = without_writing(&scratch, scratch.review_command().env("GIT_TRACE", &trace));
        ran.exits(0).prints("at src/lib.rs:4 (edited)");
        let fetches = fs::read_to_string(trace).unwrap().matches("built-in: git fetch").count();
        assert!((1..=most_fetches).contains(&fetches), "{filter}: {fetches} fetches");
    }
}

#[test]
fn a_base_that_cannot_be_fetched_does_not_pass_for_one_without_the_crate() {
    let scratch = Scratch::new(&[("src/lib.rs", WORDS)]);
    scratch.commit(&[("src/lib.rs", &words_with_clone())]);
    clone(&scratch, &["--filter=tree:0"]);
    fs::remove_dir_all(scratch.path("origin")).unwrap();
    scratch.review().exits(2).says("cannot read the merge base");
}

#[test]
#[ignore = "slow"]
fn the_base_has_the_lfs_files_that_the_head_has() {
    if !has_program("git-lfs") {
        return;
    }
    let tests = ["same", "edited", "skipped"]
        .map(|name| allocating(name, &format!("include_bytes!(\"../{name}.bin\").len()")));
    let scratch = Scratch::new(&[("src/lib.rs", &tests.concat())]);
    scratch.git(&["lfs", "install", "--local"]);
    scratch.git(&["lfs", "track", "*.bin"]);
    let [same, edited, skipped] = [2000, 3000, 4000].map(|bytes| "x".repeat(bytes));
    let base = scratch.commit(&[("same.bin", &same), ("edited.bin", &edited), ("skipped.bin", &skipped)]);
    scratch.git(&["branch", "--force", "main", &base]);
    scratch.commit(&[("edited.bin", &"x".repeat(3007))]);
    clone(&scratch, &[]);
    scratch.git(&["lfs", "install", "--local"]);
    scratch.git(&["lfs", "pull", "--exclude=skipped.bin"]);
    // Only the clone has this content now, so it must not be downloaded.
    let id = scratch.git(&["lfs", "ls-files", "--long", "--include=same.bin"]);
    fs::remove_dir_all(scratch.path("origin/.git/lfs/objects").join(&id[..2]).join(&id[2..4])).unwrap();

    without_writing(&scratch, &mut scratch.review_command()).exits(0);
    let diff = scratch.diff();
    assert_eq!(["same", "skipped"].map(|name| &entry(&diff, name)["change"]), ["unchanged"; 2]);
    assert_eq!(entry(&diff, "edited")["causes"][0]["bytes"], 7);
}

const DESCRIBES: &str = r#"fn main() {
    let git = std::process::Command::new("git").arg("describe").output().unwrap();
    assert!(git.stdout.starts_with(b"v1-"), "{git:?}");
}"#;

fn tagged() -> Scratch {
    let scratch = Scratch::new(&[("src/lib.rs", WORDS), ("build.rs", DESCRIBES)]);
    scratch.git(&["tag", "--annotate", "--message=One", "v1"]);
    scratch.git(&["branch", "--force", "main", &scratch.commit(&[("README", "")])]);
    scratch.commit(&[("src/lib.rs", &words_with_clone())]);
    scratch
}

#[test]
#[ignore = "slow"]
fn a_build_script_finds_the_tags() {
    tagged().review().exits(0).prints("+100 calls");
}

#[test]
#[ignore = "slow"]
fn reftable_works() {
    let scratch = tagged();
    let mut probe = Command::new("git");
    if probe.args(["init", "--ref-format=reftable"]).arg(scratch.path("probe")).run().code != Some(0) {
        skip("needs git 2.45");
        return;
    }
    clone(&scratch, &["--ref-format=reftable"]);
    let mut review = scratch.review_command();
    without_writing(&scratch, review.env("GIT_DEFAULT_REF_FORMAT", "reftable")).exits(0).prints("+100 calls");
}
