//! What each site allocates, against the types that the source declares.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::support::{Run, alloc_flame, fixture};

fn record(folder: &Path, source: &str, flags: &[&str]) -> PathBuf {
    std::fs::write(folder.join("containers.rs"), source).unwrap();
    Command::new("rustc")
        .args(["--edition=2024", "containers.rs"])
        .args(flags)
        .current_dir(folder)
        .run()
        .exits(0);
    alloc_flame(["collect", "-o", "profile.json", "--", "./containers"]).current_dir(folder).run().exits(0);
    folder.join("profile.json")
}

fn source() -> String {
    std::fs::read_to_string(fixture("types/containers.rs")).unwrap()
}

fn sites(profile: &Path, by: &str) -> Vec<Value> {
    let report = alloc_flame(["sites", "--format", "json", "--by", by]).arg(profile).run().exits(0).json();
    report["sites"].as_array().unwrap().clone()
}

fn each_line_has_its_declared_types(flags: &[&str], spell: fn(&str) -> String) {
    let (folder, source) = (tempfile::tempdir().unwrap(), source());
    let mut found: BTreeMap<u64, BTreeSet<String>> = BTreeMap::new();
    for site in sites(&record(folder.path(), &source, flags), "line") {
        if site["file"] == "containers.rs" {
            let types = site["types"].as_array().unwrap().iter();
            let types = types.map(|share| share["type"].as_str().unwrap_or("unknown").to_owned());
            found.entry(site["line"].as_u64().unwrap()).or_default().extend(types);
        }
    }
    let mut wrong = Vec::new();
    for (line, text) in (1..).zip(source.lines()) {
        let declared = text.split_once("; // ").map(|(_, types)| types.split(" | ").map(spell).collect());
        if found.get(&line) != declared.as_ref() {
            wrong.push(format!("{line}: {text}\n    has {:?}", found.get(&line)));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn in_a_debug_build() {
    each_line_has_its_declared_types(&["-Cdebuginfo=limited"], str::to_owned);
}

#[test]
#[ignore = "slow"]
fn in_an_optimised_build() {
    each_line_has_its_declared_types(&["-Cdebuginfo=2", "-O"], str::to_owned);
}

/// Where the debug info does not place a closure.
fn by_function(type_: &str) -> String {
    type_.replace("at containers.rs:28", "in hook")
}

#[test]
fn with_split_debug_info() {
    each_line_has_its_declared_types(&["-Cdebuginfo=limited", "-Csplit-debuginfo=packed"], by_function);
}

#[test]
fn with_line_tables_alone() {
    each_line_has_its_declared_types(&["-Cdebuginfo=line-tables-only"], by_function);
}

#[test]
fn types_are_ranked_and_a_diff_names_the_one_that_grew() {
    let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let more = source().replace("    generic(number);", "    (0..40).for_each(|_| generic(number));");
    let base = record(folders[0].path(), &source(), &["-g"]);
    let head = record(folders[1].path(), &more, &["-g"]);

    let ranked = sites(&head, "type");
    assert_eq!((&ranked[0]["type"], &ranked[0]["value"]), (&"Box<u64>".into(), &40.into()));
    let total = |sites: &[Value]| sites.iter().map(|site| site["value"].as_u64().unwrap()).sum::<u64>();
    assert_eq!(total(&ranked), total(&sites(&head, "line")));
    let text = alloc_flame(["sites", "--top", "1"]).arg(&head).run().exits(0).stdout;
    assert!(text.contains("Box::new; Box<u64> 97%, Box<Token> 2%"), "{text}");

    let diff = |format| alloc_flame(["diff", "--format", format]).args([&base, &head]).run().exits(0);
    let cause = &diff("json").json()["tests"][0]["causes"][0];
    assert_eq!((&cause["type"], &cause["calls"]), (&"Box<u64>".into(), &39.into()));
    assert!(diff("markdown").stdout.contains("`Box<u64>`"));
}
