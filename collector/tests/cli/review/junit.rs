//! The JUnit file, and the GitLab job of the documentation that hands it in.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::scratch::{NO_GROWTH, Scratch, WORDS, words_with_clone};
use crate::support::{BINARY, Run, repository};

const FILE: &str = "allocations/budgets.junit.xml";

/// Each case's name, and the text of its failure.
fn cases(scratch: &Scratch) -> Vec<(String, Option<String>)> {
    let xml = fs::read_to_string(scratch.root.join(FILE)).unwrap();
    let document = roxmltree::Document::parse(&xml).unwrap();
    let cases = document.descendants().filter(|node| node.has_tag_name("testcase"));
    let text = |case: roxmltree::Node| case.first_element_child().map(|it| it.text().unwrap().to_owned());
    cases.map(|case| (case.attribute("name").unwrap().to_owned(), text(case))).collect()
}

#[test]
#[ignore = "slow"]
fn the_gitlab_job_reports_each_budget() {
    let scratch = Scratch::new(&[("src/lib.rs", WORDS), ("alloc-flame.toml", NO_GROWTH)]);
    scratch.commit(&[("src/lib.rs", &words_with_clone())]);
    let page = fs::read_to_string(repository().join("docs/pull-requests.md")).unwrap();
    assert!(page.contains(&format!("junit: {FILE}")));
    let script = page.lines().find_map(|it| it.strip_prefix("    - ").filter(|it| it.contains("CI_MERGE")));
    let path =
        format!("{}:{}", Path::new(BINARY).parent().unwrap().display(), std::env::var("PATH").unwrap());
    let mut job = Command::new("sh");
    job.args(["-c", script.unwrap()])
        .current_dir(&scratch.root)
        .env("PATH", path)
        .env_remove("CARGO_TARGET_DIR");
    job.env("CI_MERGE_REQUEST_TARGET_BRANCH_SHA", "");
    job.env("CI_MERGE_REQUEST_DIFF_BASE_SHA", scratch.git(&["rev-parse", "main"])).run().exits(1);

    let [(kept, None), (broken, Some(text))] = &cases(&scratch)[..] else { panic!("{:?}", cases(&scratch)) };
    assert_eq!([kept, broken], ["bystander", "counts"]);
    assert!(
        ["+100 calls", "src/lib.rs:4", "alloc-flame accept"].iter().all(|it| text.contains(it)),
        "{text}"
    );
}

#[test]
fn it_has_only_this_runs_budgets() {
    let scratch = Scratch::new(&[("src/lib.rs", WORDS)]);
    let test = || scratch.command(&["test", "--out-dir", "allocations"]).run().exits(0);
    scratch.write(&[("alloc-flame.toml", "[[test]]\nname = 'bystander'\nmax.calls = 1")]);
    test();
    assert_eq!(cases(&scratch), [("bystander".to_owned(), None)]);
    fs::remove_file(scratch.root.join("alloc-flame.toml")).unwrap();
    test();
    assert!(!scratch.root.join(FILE).exists());
}
