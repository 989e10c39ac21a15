//! The GitHub Action, against a local stand-in for GitHub.

mod checkouts;
mod install;
mod runner;
mod server;

use std::fs;
use std::path::Path;
use std::process::Command;

use runner::{ARTIFACT_URL, Runner};

use crate::review::scratch::{NO_GROWTH, Scratch, WORDS, git, words_with_clone};
use crate::support::{Run, has_program, repository};

/// A pull request that adds a clone on line 4. Its target has since gained two lines above that,
/// and an allocation that is not the pull request's fault.
fn pull_request() -> Runner {
    let origin = Scratch::new(&[("src/lib.rs", WORDS), ("alloc-flame.toml", NO_GROWTH)]);
    let named_base = origin.git(&["rev-parse", "main"]);
    origin.commit(&[("README", "")]);
    origin.commit(&[("src/lib.rs", &words_with_clone())]);
    origin.git(&["checkout", "--quiet", "main"]);
    origin.commit(&[("src/lib.rs", &format!("// One.\n// Two.\n{}", WORDS.replace("; 10]", "; 99]")))]);
    Runner::new(origin, &named_base)
}

#[test]
#[ignore = "slow"]
fn a_pull_request_gets_a_summary_annotations_and_one_comment() {
    if !has_program("curl") {
        return;
    }
    let mut runner = pull_request();
    (0..230).for_each(|_| runner.server.state().add("User", &"Looks good.".into()));
    runner.step("Install").exits(0);
    runner.step("Compare").exits(0).prints("1 of 2 tests changed");
    let reports = Path::new(&runner.context["steps.test.outputs.reports"]).to_owned();
    assert!(fs::read_to_string(reports.join("diff.svg")).unwrap().contains("total: 100 → 200, +100"));

    // The line is the sixth in the checkout, and the fourth in the pull request.
    let annotation =
        "::error file=src/lib.rs,line=4,title=Allocation budget broken::At src/lib.rs:6%0Acounts: +100 calls";
    runner.step("Publish").exits(1).prints(annotation);
    let comment = runner.server.last_comment();
    assert!(comment.contains("```diff\n+100") && comment.contains(ARTIFACT_URL), "{comment}");
    assert!(comment.ends_with(&runner.summary()) && runner.summary().contains("+100 calls"));

    // The comment is found on the third page, after someone's copy of it on the first.
    runner.server.state().comments[3]["body"] = comment.clone().into();
    runner.server.state().longest_body = Some(600);
    runner.step("Publish").exits(1);
    assert!(runner.server.last_comment().contains("GitHub refused the full report"));
    assert_eq!(runner.server.state().comments.len(), 231);
    assert_eq!(runner.server.state().comments[3]["body"], comment);

    // A fork's token.
    runner.server.state().is_read_only = true;
    runner.step("Publish").exits(1).prints(annotation).says("403, Resource not accessible");
    assert!(runner.summary().contains("+100 calls") && runner.summary().contains("No comment was posted"));
    runner.context.insert("steps.test.outputs.status".into(), "0".into());
    runner.step("Publish").exits(0);

    runner.server.state().requests.clear();
    runner.context.insert("inputs.comment".into(), "false".into());
    runner.step("Publish").exits(0).prints(annotation);
    assert!(runner.server.state().requests.is_empty());
}

#[test]
#[ignore = "slow"]
fn the_report_says_how_to_accept_growth_and_heeds_it() {
    let mut runner = pull_request();
    runner.context.insert("inputs.comment".into(), "false".into());
    runner.step("Compare").exits(0);
    runner.step("Publish").exits(1);
    let summary = runner.summary();
    let advice = summary.lines().find(|line| line.starts_with("If this growth")).unwrap();
    let commands: Vec<_> = advice.split('`').skip(1).step_by(2).collect();
    assert!(commands[0].ends_with("--no-default-features --lib"), "{advice}");
    runner.bash(commands[0]).run().exits(1);
    runner.bash(commands[1]).run().exits(0);
    runner.step("Compare").exits(0);
    assert!(!runner.step("Publish").exits(0).stdout.contains("::error"));
    assert!(runner.summary().contains("growth accepted in 1 test"));
}

#[test]
fn a_build_that_fails_replaces_the_comment_too() {
    if !has_program("curl") {
        return;
    }
    let mut runner = pull_request();
    fs::write(runner.workspace.join("src/lib.rs"), "not Rust").unwrap();
    runner.step("Compare").exits(0);
    for name in ["stable", "nightly", "stable"] {
        runner.context.insert("inputs.name".into(), name.into());
        runner.step("Publish").exits(2);
    }
    assert!(runner.server.last_comment().contains("could not be made"));
    assert_eq!(runner.server.state().comments.len(), 2);
}

#[test]
fn the_base_is_found_from_any_shallow_checkout_of_the_pull_request() {
    let runner = pull_request();
    let base = || runner.bash("alloc-flame github base").run();
    assert_eq!(base().exits(0).stdout.trim(), runner.origin.git(&["rev-parse", "main"]));
    runner.check_out("change");
    assert_eq!(base().exits(0).stdout.trim(), runner.origin.git(&["merge-base", "main", "change"]));
    runner.check_out("main");
    base().exits(2).says("does not hold the pull request");
}

#[test]
fn a_failed_upload_is_said_aloud() {
    let mut runner = pull_request();
    runner.step("Warn of a failed upload").exits(0).prints("::warning title=alloc-flame::The flamegraphs");
    assert!(runner.summary().contains("could not be uploaded"));
}

#[test]
fn no_action_needs_a_retired_node() {
    // The first versions that run on Node 24.
    let oldest = [("checkout", 5), ("upload-artifact", 6), ("download-artifact", 7)];
    for file in [
        "scripts/action/action.yml",
        "scripts/action/example-workflow.yml",
        ".github/workflows/release.yml",
        "docs/pull-requests.md",
    ] {
        let text = fs::read_to_string(repository().join(file)).unwrap();
        for (name, version) in
            text.lines().filter_map(|it| it.split_once("uses: actions/")?.1.split_once("@v"))
        {
            let version: u32 = version.parse().unwrap();
            assert!(oldest.iter().any(|&(known, least)| known == name && version >= least), "{file}: {name}");
        }
    }
}

#[test]
fn the_workflows_pass_actionlint() {
    if !has_program("actionlint") {
        return;
    }
    let project = tempfile::tempdir().unwrap();
    git(project.path(), &["init", "--quiet"]);
    for (from, to) in [
        (".github/workflows/release.yml", ".github/workflows/release.yml"),
        ("scripts/action/example-workflow.yml", ".github/workflows/allocations.yml"),
        ("scripts/action/action.yml", "tools/alloc-flame/scripts/action/action.yml"),
    ] {
        let to = project.path().join(to);
        fs::create_dir_all(to.parent().unwrap()).unwrap();
        fs::copy(repository().join(from), to).unwrap();
    }
    Command::new("actionlint").current_dir(project.path()).run().exits(0);
}

#[test]
#[ignore = "slow"]
fn a_renamed_repository_and_a_rate_limit_still_give_one_comment() {
    if !has_program("curl") {
        return;
    }
    let mut runner = pull_request();
    runner.server.state().is_renamed = true;
    runner.server.state().is_busy = true;
    runner.step("Install").exits(0);
    runner.step("Compare").exits(0);
    runner.step("Publish").exits(1);
    assert!(runner.server.last_comment().contains("+100 calls"));
    assert_eq!(runner.server.state().comments.len(), 1);
}
