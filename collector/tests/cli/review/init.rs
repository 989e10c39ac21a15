//! `init`.

use std::fs;
use std::process::Command;

use super::scratch::{MANIFEST, Scratch, WORDS, words_with_clone};
use crate::support::{Run, has_program, repository};

const WORKFLOW: &str = ".github/workflows/allocations.yml";

fn read(scratch: &Scratch, name: &str) -> String {
    fs::read_to_string(scratch.root.join(name)).unwrap()
}

#[test]
#[ignore = "slow"]
fn its_budgets_catch_the_librarys_growth_and_not_a_tests() {
    let scratch = Scratch::new(&[("src/lib.rs", WORDS)]);
    scratch.command(&["init"]).run().exits(0).says("git submodule add URL tools/alloc-flame");
    let example = fs::read_to_string(repository().join("scripts/action/example-workflow.yml")).unwrap();
    assert!(example.ends_with(&read(&scratch, WORKFLOW)));
    scratch.write(&[("src/lib.rs", &WORDS.replace("vec![1_u8; 10]", "[vec![1_u8; 10], vec![2]]"))]);
    scratch.review().exits(0);
    scratch.write(&[("src/lib.rs", &words_with_clone())]);
    scratch.review().exits(1).prints("At src/lib.rs:4");
}

#[test]
fn it_overwrites_and_hides_nothing() {
    let scratch = Scratch::new(&[
        ("alloc-flame.toml", "# Mine."),
        (WORKFLOW, "# Mine."),
        ("src/lib.rs", ""),
        ("sub/Cargo.toml", MANIFEST),
        ("sub/src/lib.rs", ""),
    ]);
    scratch.command(&["init"]).current_dir(scratch.root.join("sub")).run().exits(0).says("kept");
    assert_eq!(scratch.git(&["status", "--porcelain"]), "");
}

#[test]
fn the_workflow_finds_the_action_and_the_workspace() {
    if !has_program("actionlint") {
        return;
    }
    let action = fs::read_to_string(repository().join("scripts/action/action.yml")).unwrap();
    let source = Scratch::new(&[("scripts/action/action.yml", &action)]);
    let scratch =
        Scratch::new(&[("src/lib.rs", ""), ("a: #b/Cargo.toml", MANIFEST), ("a: #b/src/lib.rs", "")]);
    scratch.git(&["submodule", "add", "--quiet", source.root.to_str().unwrap(), "third party/flame"]);
    for (arguments, uses) in [
        (&["init"][..], r#"uses: "./third party/flame/scripts/action""#),
        (&["init", "--action", "me/flame/scripts/action@v1"], r#"uses: "me/flame/scripts/action@v1""#),
    ] {
        let _ = fs::remove_file(scratch.root.join(WORKFLOW));
        let ran = scratch.command(arguments).current_dir(scratch.root.join("a: #b/src")).run().exits(0);
        let workflow = read(&scratch, WORKFLOW);
        assert!(
            workflow.contains(uses) && workflow.contains(r#"working-directory: "./a: #b""#),
            "{workflow}"
        );
        assert!(!ran.stderr.contains("warning") && scratch.root.join("a: #b/alloc-flame.toml").exists());
        Command::new("actionlint").current_dir(&scratch.root).run().exits(0);
        // Only the second workflow is for a project that uses nextest.
        let uses_nextest = ["install-action@nextest", "command: nextest"].map(|it| workflow.contains(it));
        assert_eq!(uses_nextest, [arguments.len() > 1; 2]);
        scratch.write(&[("a: #b/.config/nextest.toml", "")]);
    }
}
