//! `log`.

use std::fs;

use serde_json::{Value, json};

use super::scratch::{Scratch, WORDS, git, words_with_clone};
use crate::support::{Run, alloc_flame};

const NEW_TEST: &str = "#[test]\nfn later() {\n    std::hint::black_box(vec![0_u8; 1000]);\n}\n";
const MARKUP: &str = "<img src=x> & \u{1b}[31m";

/// A branch whose commits add a test, break the build, add a clone, add a comment and remove the test.
fn history() -> Scratch {
    let scratch = Scratch::new(&[("src/lib.rs", WORDS)]);
    let (before, after) = (format!("{WORDS}{NEW_TEST}"), words_with_clone() + NEW_TEST);
    for source in [before, "fn broken(".into(), after.clone(), after + "// A comment.\n", words_with_clone()]
    {
        scratch.commit(&[("src/lib.rs", &source)]);
    }
    scratch.git(&["commit", "--quiet", "--amend", "--message", MARKUP]);
    scratch
}

fn column(log: &Value, field: &str) -> Value {
    log["commits"].as_array().unwrap().iter().map(|commit| commit[field].clone()).collect()
}

#[test]
#[ignore = "slow"]
fn each_step_has_its_line_and_a_broken_commit_is_a_gap() {
    let scratch = history();
    let log = |arguments: &[&str]| scratch.command(&["log", "main..HEAD"]).args(arguments).run().exits(0);
    let report = log(&["--format=json"]).json();
    // `counts` makes a list, 100 words and 100 clones, and `bystander` one call.
    assert_eq!(report["base"]["calls"], 202);
    assert_eq!(column(&report, "calls"), json!([202, null, 302, 302, 302]));
    assert_eq!(
        column(&report, "commit"),
        json!(Vec::from_iter(scratch.git(&["rev-list", "--reverse", "main.."]).lines()))
    );
    let causes = column(&report, "causes");
    let counts = Vec::from_iter(causes.as_array().unwrap().iter().map(|it| it.as_array().unwrap().len()));
    assert_eq!(counts, [0, 0, 1, 0, 0]);
    assert_eq!(
        ["file", "line", "calls", "edited"].map(|it| causes[2][0][it].clone()),
        [json!("src/lib.rs"), json!(4), json!(100), json!(true)]
    );
    assert_eq!(scratch.git(&["status", "--porcelain", "--ignored"]), "!! target/");

    // Later runs find everything stored, so they need no compiler.
    for folder in ["log-a", "log-b"] {
        fs::remove_dir_all(scratch.root.join("target/alloc-flame").join(folder)).unwrap();
    }
    let text = log(&[]).prints("counts: +100 calls").prints("does not build: error").stdout;
    assert!(!text.contains('\u{1b}') && !scratch.root.join("target/alloc-flame/log-a/debug").exists());
    log(&["-o", "../log.html"]);
    let page = fs::read_to_string(scratch.path("log.html")).unwrap();
    assert!(page.contains("&lt;img src=x&gt; &amp;") && !page.contains("<img"));
    // Each of three plots has five points, and no line to or from the gap.
    assert_eq!((page.matches("<circle").count(), page.matches("<line").count()), (3 * 5, 3 * 3));

    let found = log(&["--bisect", "--format=json"]).json();
    assert_eq!(found["base"]["commit"], report["commits"][0]["commit"]);
    assert_eq!(
        found["commits"].as_array().unwrap()[..],
        report["commits"].as_array().unwrap()[1..3]
            .iter()
            .map(|commit| {
                // The figures start from the sum of the first commit that is shown, which has the added test.
                let mut commit = commit.clone();
                for (field, added) in [("calls", 1), ("bytes", 1000), ("peak_bytes", 1000)] {
                    commit[field] = json!(commit[field].as_u64().map(|figure| figure + added));
                }
                commit
            })
            .collect::<Vec<_>>()
    );
    scratch.command(&["log", "HEAD~2..HEAD", "--bisect"]).run().exits(2).says("calls did not rise");
}

#[test]
fn a_bad_range_is_refused_with_its_fix() {
    let scratch = history();
    for (range, fix) in [
        ("main", "write it as A..B"),
        ("main...HEAD", "write it as A..B"),
        ("HEAD..main", "name the older commit first"),
        ("v9..HEAD", "knows no commit `v9`; check the name"),
    ] {
        scratch.command(&["log", range]).run().exits(2).says(fix);
    }
    let url = format!("file://{}", scratch.root.display());
    git(scratch.home.path(), &["clone", "--quiet", "--depth=2", "--no-single-branch", &url, "shallow"]);
    for range in ["HEAD~4..HEAD", "origin/main..HEAD"] {
        let ran = alloc_flame(["log", range]).current_dir(scratch.path("shallow")).run();
        ran.exits(2).says("git fetch --unshallow");
    }
}

#[test]
fn a_diffs_json_has_totals_and_causes_and_can_be_small() {
    let scratch = Scratch::new(&[("src/lib.rs", WORDS)]);
    scratch.commit(&[("src/lib.rs", &words_with_clone())]);
    scratch.review().exits(0);
    let diff = scratch.diff();
    assert_eq!([&diff["totals"]["base"]["calls"], &diff["totals"]["head"]["calls"]], [202, 302]);
    assert_eq!(diff["totals"]["tests"], json!({"changed": 1, "unchanged": 1}));
    let cause = &diff["causes"][0];
    assert_eq!(
        [&cause["line"], &cause["bytes"], &cause["tests"]],
        [&json!(4), &json!(400), &json!(["counts"])]
    );

    let arguments = ["diff", "../out/merge-base.json", "../out/profile.json", "--format=json", "--top=5"];
    let small = scratch.command(&arguments).run().exits(0).json();
    assert_eq!((&small["totals"], small["tests"].as_array().unwrap().len()), (&diff["totals"], 1));
    assert_eq!(small["omitted"], json!({"tests": 1, "causes": 0, "broken": 0}));
}
