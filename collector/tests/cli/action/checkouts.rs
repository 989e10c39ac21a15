//! The events and checkouts that a job can start with.

use super::pull_request;
use super::runner::Runner;
use crate::review::scratch::{MANIFEST, NO_GROWTH, Scratch, WORDS, git, words_with_clone};
use crate::support::{Run, is_root};

const NO_COMMIT: &str = "0000000000000000000000000000000000000000";

/// `change` is two commits ahead of where it left `main`, which has moved on.
fn diverged() -> (Scratch, String) {
    let origin = Scratch::new(&[("src/lib.rs", WORDS), ("alloc-flame.toml", NO_GROWTH)]);
    let fork = origin.git(&["rev-parse", "main"]);
    origin.commit(&[("src/lib.rs", &words_with_clone())]);
    origin.commit(&[("README", "")]);
    origin.git(&["tag", "--annotate", "--message=One", "v1"]);
    origin.git(&["checkout", "--quiet", "main"]);
    origin.commit(&[("NEWS", "")]);
    origin.git(&["branch", "copy"]);
    (origin, fork)
}

fn base(runner: &Runner) -> String {
    runner.bash("alloc-flame github base").run().exits(0).stdout.trim().to_owned()
}

#[test]
fn a_push_is_compared_with_its_last_state_or_else_with_the_default_branch() {
    for (before, is_forced) in [(NO_COMMIT.to_owned(), false), ("1".repeat(40), true)] {
        let (origin, fork) = diverged();
        assert_eq!(base(&Runner::for_push(origin, "refs/heads/change", &before, is_forced)), fork);
    }
    for revision in ["change~", "change~2"] {
        let (origin, _) = diverged();
        let before = origin.git(&["rev-parse", revision]);
        assert_eq!(base(&Runner::for_push(origin, "refs/heads/change", &before, false)), before);
    }

    let runner = Runner::for_push(diverged().0, "refs/heads/change", &"1".repeat(40), false);
    runner.bash("alloc-flame github base").run().exits(2).says("cannot fetch the base");
}

#[test]
fn a_push_without_a_base_passes_and_claims_no_comparison() {
    for reference in ["refs/heads/main", "refs/heads/copy"] {
        assert_eq!(base(&Runner::for_push(diverged().0, reference, NO_COMMIT, false)), "");
    }
    let mut runner = Runner::for_push(diverged().0, "refs/tags/v1", NO_COMMIT, false);
    runner.step("Compare").exits(0).says("no earlier commit").prints("counts");
    runner.step("Publish").exits(0);
    assert!(runner.summary().contains("growth was not judged"));

    std::fs::write(runner.workspace.join("alloc-flame.toml"), "default.max.calls = 1").unwrap();
    runner.step("Compare").exits(0);
    runner.step("Publish").exits(1);
}

#[test]
#[ignore = "slow"]
fn a_container_may_read_the_runners_workspace() {
    if !is_root() {
        return;
    }
    let mut runner = pull_request();
    std::os::unix::fs::chown(&runner.workspace, Some(1001), None).unwrap();
    runner.bash("alloc-flame github base").run().exits(2).says("safe.directory");
    runner.step("Compare").exits(0).prints("+100 calls");
    runner.context.insert("inputs.comment".into(), "false".into());
    runner.step("Publish").exits(1).prints("::error file=src/lib.rs,line=4");
}

#[test]
fn a_submodule_bump_is_reviewed_in_a_shallow_clone() {
    let code = "pub fn work() { std::hint::black_box(Box::new(1)); }\n";
    let library =
        Scratch::new(&[("src/lib.rs", code), ("Cargo.toml", &MANIFEST.replace("scratch", "inner"))]);
    let origin = Scratch::new(&[("src/lib.rs", "#[test] fn works() { inner::work() }")]);
    origin.git(&["checkout", "--quiet", "main"]);
    origin.git(&["submodule", "add", "--quiet", &format!("file://{}", library.root.display()), "inner"]);
    let base = origin.commit(&[("Cargo.toml", &format!("{MANIFEST}[dependencies]\ninner.path = 'inner'\n"))]);
    origin.git(&["checkout", "--quiet", "-B", "change"]);
    library.commit(&[("src/lib.rs", &code.replace("Box::new(1)", "[Box::new(1), Box::new(2)]"))]);
    git(&origin.root.join("inner"), &["pull", "--quiet"]);
    origin.commit(&[]);

    let mut runner = Runner::new(origin, &base);
    git(&runner.workspace, &["submodule", "update", "--quiet", "--init", "--depth=1"]);
    runner.step("Compare").exits(0).prints("works: +1 call");
}
