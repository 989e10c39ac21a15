//! `advise`, on `fixtures/advice`, whose comments have the counted savings.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use serde_json::Value;

use crate::support::{Run, alloc_flame, cache_dir, fixture};

const FLAGS: [&[&str]; 4] = [&[], &["--release"], &["--inspect"], &["--inspect", "--release"]];
const PLAIN: usize = 0;
const INSPECTED: usize = 2;
/// The fixture is about copies and sizes, so it does not say where these apply.
const KINDS_OF_THE_LIVE_HEAP: [&str; 3] = ["shrink", "box", "intern"];

/// The fixture's profile with one of [`FLAGS`], and what `test` printed.
fn run(flags: usize) -> &'static (PathBuf, String) {
    static RUNS: [OnceLock<(PathBuf, String)>; 4] = [const { OnceLock::new() }; 4];
    RUNS[flags].get_or_init(|| {
        let folder = cache_dir(&format!("advice/{flags}"));
        let mut command = alloc_flame(["test", "--locked", "--target-dir"]);
        command.arg(&folder).args(FLAGS[flags]).current_dir(fixture("advice"));
        (folder.join("alloc-flame/profile.json"), command.run().exits(0).stdout)
    })
}

fn on_profile(command: &str, flags: usize) -> Command {
    let mut command = alloc_flame([command]);
    command.arg(&run(flags).0);
    command
}

fn advice(flags: usize, arguments: &[&str]) -> Value {
    on_profile("advise", flags).arg("--format=json").args(arguments).run().exits(0).json()
}

fn list(report: &Value) -> &[Value] {
    report["advice"].as_array().unwrap()
}

fn source(file: &str) -> String {
    std::fs::read_to_string(fixture("advice").join(file)).unwrap()
}

fn line_of(file: &str, text: &str) -> usize {
    1 + source(file).lines().position(|line| line.contains(text)).unwrap()
}

/// The lines of `file` whose advice is not what their comments say.
fn mismatches(flags: usize, file: &str) -> Vec<String> {
    let (report, mut wrong) = (advice(flags, &[]), Vec::new());
    for (number, line) in (1..).zip(source(file).lines()) {
        let Some((_, expected)) = line.split_once(" // ").filter(|(code, _)| !code.trim().is_empty()) else {
            continue;
        };
        let here = list(&report).iter().filter(|it| it["file"] == file && it["line"] == number);
        let here =
            Vec::from_iter(here.filter(|it| !KINDS_OF_THE_LIVE_HEAP.iter().any(|kind| it["kind"] == *kind)));
        let saved = |kind: &str| here.iter().find(|it| it["kind"] == kind).map(|it| &it["saves"]);
        let is_right = match Vec::from_iter(expected.split(' '))[..] {
            ["none"] => here.is_empty(),
            ["no", kind] => saved(kind).is_none(),
            [kind, calls, bytes] => saved(kind).is_some_and(|saves| {
                saves["calls"].as_u64() == calls.parse().ok()
                    && (bytes == "_" || saves["bytes"].as_u64() == bytes.parse().ok())
            }),
            _ => false,
        };
        if !is_right {
            let found = Vec::from_iter(here.iter().map(|it| format!("{} {}", it["kind"], it["saves"])));
            wrong.push(format!("{:?} {file}:{number}: {expected}, and not {found:?}", FLAGS[flags]));
        }
    }
    wrong
}

#[test]
fn any_profile_shows_reuse_reserve_and_inline_with_the_counted_savings() {
    assert_eq!(Vec::from_iter((0..4).flat_map(|flags| mismatches(flags, "src/sizes.rs"))), [""; 0]);
}

#[test]
fn inspection_shows_needless_copies_and_unwritten_blocks_with_the_counted_savings() {
    assert_eq!(Vec::from_iter((2..4).flat_map(|flags| mismatches(flags, "src/copies.rs"))), [""; 0]);
}

#[test]
fn the_text_has_the_line_the_evidence_and_the_saving() {
    let text = on_profile("advise", INSPECTED)
        .args(["--test=borrowed_by_one_caller", "--top=99"])
        .run()
        .exits(0)
        .stdout;
    let [line, caller, original] =
        ["black_box(name.to_owned())", "copy(&names[at])", "with_capacity(black_box(100))"]
            .map(|text| line_of("src/copies.rs", text));
    let expected = format!(
        "advice[borrow]: this String is a copy that nobody changes, and its original outlives it
  --> src/copies.rs:{line}
   |
{line} |     black_box(name.to_owned()) // borrow 1000 100000
   |
   = only where it is called from src/copies.rs:{caller}
   = the original is made at src/copies.rs:{original}
   = seen in 1,000 of 1,000 blocks, in 1 test
   = help: borrow the original, or share it through a `Cow` or an `Arc`
   = that saves 1,000 calls (33% of the library's)"
    );
    assert!(text.contains(&expected), "{text}");
    assert!(!text.contains("--inspect"), "{text}");
    assert!(on_profile("advise", PLAIN).run().exits(0).stdout.contains("record it with --inspect"));
}

#[test]
fn the_total_counts_a_site_with_several_kinds_once() {
    let report = advice(PLAIN, &["--scope=all", "--test=in_a_test"]);
    let found =
        Vec::from_iter(list(&report).iter().map(|it| (it["kind"].as_str(), it["saves"]["calls"].as_u64())));
    assert_eq!(found, [(Some("reuse"), Some(999)), (Some("inline"), Some(1000))]);
    assert_eq!(report["saves"]["calls"], 1000);
    assert_eq!(list(&advice(PLAIN, &["--test=in_a_test"])).len(), 0);
}

#[test]
fn the_list_is_ranked_by_the_saving() {
    let report = advice(PLAIN, &["--metric=calls", "--focus=src/sizes.rs"]);
    let calls = Vec::from_iter(list(&report).iter().map(|it| it["saves"]["calls"].as_u64().unwrap()));
    assert_eq!(calls, [3000, 999, 980, 400, 100]);
}

#[test]
fn the_summary_the_sites_and_the_page_have_the_same_advice() {
    let report = advice(INSPECTED, &[]);
    let best = &list(&report)[0];
    let (place, message) =
        (format!("{}:{}", best["file"].as_str().unwrap(), best["line"]), best["message"].as_str().unwrap());
    assert!(run(INSPECTED).1.contains(&format!("{place}  advice[")), "{}", run(INSPECTED).1);
    assert!(on_profile("sites", INSPECTED).run().exits(0).stdout.contains(message));
    assert!(
        std::fs::read_to_string(run(INSPECTED).0.with_file_name("index.html"))
            .unwrap()
            .contains("is never written to")
    );
    assert!(on_profile("render", INSPECTED).arg("--format=text").run().exits(0).stdout.contains(message));
}

#[test]
fn a_command_without_a_profile_reads_that_of_the_latest_test() {
    let (target, out) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let command = |arguments: &[&str]| {
        alloc_flame(arguments).env("CARGO_TARGET_DIR", target.path()).current_dir(fixture("advice/src")).run()
    };
    command(&["advise"]).exits(2).says("run `alloc-flame test` first");
    command(&["test", "--locked", "reused"]).exits(0);
    assert!(command(&["advise"]).exits(0).stdout.contains("advice[reuse]"));
    command(&["test", "--locked", "rehashed", "--out-dir", out.path().to_str().unwrap()]).exits(0);
    assert!(command(&["sites"]).exits(0).stdout.contains("in rehashed"));
    alloc_flame(["why"]).current_dir(Path::new("/")).run().exits(2).says("no workspace");
}

#[test]
fn a_diff_says_that_a_new_copy_could_be_borrowed() {
    let folder = tempfile::tempdir().unwrap();
    let [base, head] = ["&name", "name.clone()"].map(|value| {
        let code = format!("use std::hint::black_box;\nfn main() {{\nlet name = black_box(1).to_string().repeat(50);\nblack_box({value});\n}}\n");
        std::fs::write(folder.path().join("demo.rs"), code).unwrap();
        Command::new("rustc").args(["-g", "demo.rs"]).current_dir(&folder).run().exits(0);
        let profile = folder.path().join(format!("{}.json", value.len()));
        alloc_flame(["collect", "--inspect", "-o"]).arg(&profile).args(["--", "./demo"]).current_dir(&folder).run().exits(0);
        profile
    });
    let text = alloc_flame(["diff"]).args([&base, &head]).run().exits(0).stdout;
    assert!(text.contains("advice[borrow]: this block is a copy that nobody changes"), "{text}");
    assert!(!alloc_flame(["diff"]).args([&head, &base]).run().exits(0).stdout.contains("advice["));
}
