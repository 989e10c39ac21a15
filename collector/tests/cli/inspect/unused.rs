//! Bytes that were never written, against the fixture's own count and DHAT's.

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::Value;

use super::{BUILDS, by_line, collect, expectations, items, json, program, suite};
use crate::support::{Run, has_program};

fn counted(functions: &[&str]) -> BTreeMap<u64, u64> {
    let all = functions.iter().flat_map(|function| expectations("written.rs", function));
    all.map(|(line, bytes)| (line, bytes.parse().unwrap())).filter(|&(_, bytes)| bytes > 0).collect()
}

#[test]
fn each_line_has_the_counted_bytes() {
    for build in BUILDS {
        let found = by_line(suite(build), "written.rs", &["--metric=unused", "--test=written"]);
        assert_eq!(found, counted(&["once", "zeroed"]), "{build:?}");
    }
}

#[test]
fn only_zeroed_blocks_are_estimates_and_a_wide_margin_gets_advice() {
    let report = json("sites", suite(BUILDS[0]), &["--metric=unused", "--test=written"]);
    let with = |value: u64| items(&report, "sites").find(|site| site["value"] == value).unwrap();
    assert_eq!([7200, 792_000].map(|value| with(value)["estimated"] == true), [false, true]);
    assert_eq!(with(7200)["advice"][0], "room for 8,000 bytes, at most 800 used");
    assert_eq!(with(1000)["advice"][0], Value::Null);
}

#[test]
#[ignore = "slow"]
fn each_line_has_what_dhat_saw_no_write_to() {
    if !has_program("valgrind") {
        return;
    }
    for build in BUILDS {
        let output = tempfile::NamedTempFile::new().unwrap();
        let mut valgrind = Command::new("valgrind");
        valgrind.args([
            "--tool=dhat",
            "--num-callers=50",
            &format!("--dhat-out-file={}", output.path().display()),
        ]);
        valgrind.arg(program(build)).arg("written").run().exits(0);
        let dhat: Value = serde_json::from_slice(&std::fs::read(output.path()).unwrap()).unwrap();
        let mut expected = BTreeMap::new();
        for point in items(&dhat, "pps") {
            let frames = items(point, "fs")
                .map(|frame| dhat["ftbl"][frame.as_u64().unwrap() as usize].as_str().unwrap());
            let line = frames
                .filter_map(|frame| frame.split_once("written.rs:"))
                .map(|it| it.1.trim_end_matches(')'))
                .next();
            let [total, written] = ["tb", "wb"].map(|key| point[key].as_u64().unwrap());
            if let Some(line) = line.filter(|_| total > written) {
                *expected.entry(line.parse::<u64>().unwrap()).or_default() += total - written;
            }
        }
        let found = by_line(&collect(program(build), &["written"]), "written.rs", &["--metric=unused"]);
        assert_eq!(found, expected, "{build:?}");
    }
}
