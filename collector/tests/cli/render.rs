//! `render`, on a stored profile of each format version.

use std::fs;
use std::path::PathBuf;
use std::process::Stdio;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::support::{Ran, Run, alloc_flame, entry, fixture, totals};

/// `examples/access-log`, as the first release stored it. It must open for ever.
pub fn stored() -> PathBuf {
    fixture("profiles/version-1.json")
}

pub fn stored_json() -> Value {
    serde_json::from_slice(&fs::read(stored()).unwrap()).unwrap()
}

fn render(arguments: &[&str]) -> Ran {
    alloc_flame(["render"]).arg(stored()).args(arguments).run()
}

/// The names and values of a flamegraph's frames, from their tooltips.
fn tooltips(svg: &str) -> Vec<String> {
    let options = roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() };
    let document = roxmltree::Document::parse_with_options(svg, options).unwrap();
    document
        .descendants()
        .filter(|node| node.has_tag_name("title"))
        .map(|node| node.text().unwrap().to_owned())
        .collect()
}

#[test]
fn version_1_opens_whole() {
    let report = totals(&stored());
    // The figures that the test asserts, and the copy of its name that it prints.
    assert_eq!(crate::zoo::figures(entry(&report, "parse_one_line")), [4, 1, 4, 89 + 14, 89, 0]);
    let rewritten = alloc_flame(["merge"]).arg(stored()).run().exits(0);
    let (new, old) = (rewritten.json(), stored_json());
    let packed = BASE64_STANDARD.decode(new["body"].as_str().unwrap()).unwrap();
    let body: Value = serde_json::from_slice(&zstd::decode_all(&packed[..]).unwrap()).unwrap();
    assert_eq!((&new["version"], &new["recording"]), (&4.into(), &old["recording"]));
    assert_eq!((&body["tests"], &body["excerpts"]), (&old["tests"], &old["excerpts"]));
}

/// The same recording, as version 2 first stored it. It too must open for ever.
#[test]
fn version_2_opens_whole() {
    for command in [&["merge"][..], &["render", "--full", "--format=html"]] {
        let output = |profile| alloc_flame(command).arg(profile).run().exits(0).stdout;
        assert!(output(fixture("profiles/version-2.json")) == output(stored()), "{command:?}");
    }
}

/// A sampled run of `recorder/phases.c` with a history, as version 3 first stored it.
#[test]
fn version_3_opens_whole() {
    let report = totals(&fixture("profiles/version-3.json"));
    let test = &report["tests"][0];
    assert_eq!([&report["sample_bytes"], &test["calls"], &test["live_bytes"]], [65_536, 53_556, 924_522]);
    assert!(test["margins"]["bytes"].as_u64().unwrap() >= 53_556_227 - 50_028_000, "{test:#}");
    assert!(test["estimated"] == true && test["history"]["moments"][1]["resident"].is_object(), "{test:#}");
}

#[test]
fn the_same_input_gives_the_same_bytes() {
    for format in ["svg", "html", "folded", "json", "text", "pprof"] {
        let bytes = || alloc_flame(["render", "--format", format]).arg(stored()).output().unwrap().stdout;
        assert!(!bytes().is_empty() && bytes() == bytes(), "{format}");
    }
}

#[test]
fn a_graph_shows_the_users_code_unless_asked_for_all() {
    let trimmed = tooltips(&render(&["--test=parse_one_line"]).exits(0).stdout).join("\n");
    assert!(
        trimmed.contains("String::push (2 calls")
            && trimmed.contains("access_log::parser::parse_line (4 calls")
    );
    let full = tooltips(&render(&["--test=parse_one_line", "--full"]).exits(0).stdout).join("\n");
    for hidden in ["test::run_test", "raw_vec", "__rust_alloc", "memory_measured"] {
        assert!(full.contains(hidden) && !trimmed.contains(hidden), "{hidden}");
    }
}

#[test]
fn folded_stacks_add_up_to_the_totals() {
    let report = totals(&stored());
    for (metric, field) in [
        ("bytes", "bytes"),
        ("reallocs", "reallocations"),
        ("frees", "deallocations"),
        ("peak", "peak_bytes"),
        ("temporary", "temporary"),
    ] {
        let folded = render(&["--format=folded", "--test=parse_large", "--metric", metric]).exits(0).stdout;
        let sum: u64 =
            folded.lines().map(|line| line.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap()).sum();
        assert_eq!(entry(&report, "parse_large")[field], sum, "{metric}");
    }
}

#[test]
fn nothing_to_draw_is_said_in_the_picture() {
    let mut profile = stored_json();
    profile["tests"][0]["sites"] = Value::Array(Vec::new());
    let name = profile["tests"][0]["name"].as_str().unwrap();
    let svg = alloc_flame(["render", "--test", name]).run_with_input(profile.to_string()).exits(0).stdout;
    assert!(svg.contains(">No allocations<") && tooltips(&svg).is_empty());
}

#[test]
fn odd_names_stay_text_and_files_stay_in_their_folder() {
    let names = ["# a; b 12", "../../</script>\"'--", "тест_[k] ", "x]]>&amp;", "-"];
    let mut profile = stored_json();
    for (test, name) in profile["tests"].as_array_mut().unwrap().iter_mut().zip(names) {
        test["name"] = name.into();
    }
    let strings = profile["strings"].as_array_mut().unwrap();
    *strings.iter_mut().find(|text| *text == "access_log::parser::parse_line").unwrap() =
        "f::<[u8; 32]> 7".into();

    let shown = tooltips(&alloc_flame(["render"]).run_with_input(profile.to_string()).exits(0).stdout);
    for name in names[..4].iter().chain(&["f::<[u8; 32]> 7"]) {
        assert!(shown.iter().any(|tooltip| tooltip.starts_with(&format!("{name} ("))), "{name} in {shown:?}");
    }
    let folder = tempfile::tempdir().unwrap();
    let graphs = folder.path().join("a/b");
    alloc_flame(["render", "--out-dir"]).arg(&graphs).run_with_input(profile.to_string()).exits(0);
    assert_eq!(
        (fs::read_dir(&graphs).unwrap().count(), fs::read_dir(folder.path()).unwrap().count()),
        (5, 1)
    );
    for file in fs::read_dir(&graphs).unwrap() {
        assert!(!tooltips(&fs::read_to_string(file.unwrap().path()).unwrap()).is_empty());
    }
}

#[test]
fn the_format_follows_the_extension_and_a_wrong_test_name_lists_others() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.json");
    render(&["-o", path.to_str().unwrap()]).exits(0);
    assert_eq!(serde_json::from_slice::<Value>(&fs::read(path).unwrap()).unwrap(), totals(&stored()));
    render(&["--test=parse"]).exits(2).says("parse_large").says("parse_one_line");
}

#[test]
fn a_closed_pipe_is_a_quiet_exit() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let ran = alloc_flame(["render"]).arg(stored()).stdout(writer).stderr(Stdio::piped()).run().exits(0);
    assert_eq!(ran.stderr, "");
}

#[test]
fn every_command_has_examples_a_manual_page_and_completions() {
    let folder = tempfile::tempdir().unwrap();
    alloc_flame(["man", "--out-dir"]).arg(folder.path()).run().exits(0);
    let completions = alloc_flame(["completions", "bash"]).run().exits(0).stdout;
    for command in ["test", "collect", "render", "diff", "check", "merge", "probes", "track", "doctor"] {
        assert!(alloc_flame([command, "--help"]).run().exits(0).stdout.contains("Examples:\n"), "{command}");
        assert!(folder.path().join(format!("alloc-flame-{command}.1")).exists(), "{command}");
        assert!(completions.contains(&format!("alloc__flame,{command})")), "{command}");
    }
}
