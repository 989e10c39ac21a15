//! `fixtures/allocators`: one workload must give the same figures under every allocator.

mod decoder;
mod headers;
mod in_c;
mod libraries;
mod own;

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::support::{Run, alloc_flame, cache_dir, fixture};
use crate::zoo::{Profiled, figures};

const STATIC: (&str, &str) = ("RUSTFLAGS", "-Ctarget-feature=+crt-static");

/// The calls and bytes of each line of `workload`, as they can be read off it. A reallocation adds its growth.
const LINES: [(u64, u64, u64); 7] = [
    (11, 1000, 13_000),
    (13, 1, 5001),
    (14, 1, 256),
    (15, 1, 3),
    (16, 1, 70_001 - 3),
    (18, 1, 11),
    (20, 1, 7),
];

/// `alloc-flame test`, with builds of different `flavour` kept apart.
fn test(flavour: &str, arguments: &[&str], environment: &[(&str, &str)]) -> Profiled {
    let folder = tempfile::tempdir().unwrap();
    let mut command = alloc_flame(["test", "--locked", "--target-dir"]);
    command.arg(target_dir(flavour)).arg("--out-dir").arg(folder.path()).args(arguments);
    command.current_dir(fixture("allocators")).envs(environment.iter().copied());
    Profiled { ran: command.run(), folder }
}

fn target_dir(flavour: &str) -> PathBuf {
    cache_dir(&format!("allocators/{flavour}"))
}

/// One integration test as plain cargo builds it, with more flags for that crate alone.
fn built(flavour: &str, arguments: &[&str], rustc_flags: &[&str]) -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(fixture("allocators")).args(["rustc", "--locked", "--message-format=json"]);
    cargo.args(arguments).arg("--target-dir").arg(target_dir(flavour)).arg("--").args(rustc_flags);
    let ran = cargo.run().exits(0);
    let mut messages = ran.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    messages.find_map(|message| message["executable"].as_str().map(PathBuf::from)).unwrap()
}

#[track_caller]
fn entry_of(profiled: &Profiled, binary: &str, name: &str) -> Value {
    let totals = profiled.totals();
    let is_it = |test: &&Value| test["binary"] == binary && test["name"] == name;
    totals["tests"].as_array().unwrap().iter().find(is_it).unwrap_or_else(|| panic!("{totals:#}")).clone()
}

/// The value of each line of the workload in one test.
#[track_caller]
fn by_line(profile: &Path, label: &str, metric: &str) -> Vec<(u64, u64)> {
    let sites =
        alloc_flame(["sites", "--format=json", "--metric", metric, "--test", label]).arg(profile).run();
    let mut lines = std::collections::BTreeMap::new();
    for site in
        sites.exits(0).json()["sites"].as_array().unwrap().iter().filter(|it| it["file"] == "src/lib.rs")
    {
        *lines.entry(site["line"].as_u64().unwrap()).or_default() += site["value"].as_u64().unwrap();
    }
    // Further down, the tests start their threads.
    lines.into_iter().filter(|&(line, _)| line < 30).collect()
}

/// Asserts all figures of `alone`, and those of the workload's lines in it and in `on_threads`.
#[track_caller]
fn assert_exact(profiled: &Profiled, binary: &str) {
    let alone = entry_of(profiled, binary, "alone");
    assert_eq!(figures(&alone), [1005, 1, 1004, 88_276, 70_001, 11], "{binary}");
    assert_eq!((&alone["complete"], &alone["notes"]), (&true.into(), &Value::Array(Vec::new())), "{binary}");
    let is_only_binary = profiled.totals()["tests"].as_array().unwrap().len() == 2;
    for (name, times) in [("alone", 1), ("on_threads", 4)] {
        let label =
            if is_only_binary { name.to_owned() } else { format!("{name} [allocators/test/{binary}]") };
        let calls = LINES.map(|(line, calls, _)| (line, calls * times));
        let bytes = LINES.map(|(line, _, bytes)| (line, bytes * times));
        assert_eq!(by_line(&profiled.profile(), &label, "calls"), calls, "{label}");
        assert_eq!(by_line(&profiled.profile(), &label, "bytes"), bytes, "{label}");
    }
}

#[track_caller]
fn assert_unknown(profiled: &Profiled, binary: &str, cause: &str) {
    let alone = entry_of(profiled, binary, "alone");
    assert_eq!((&alone["allocations"], &alone["complete"]), (&Value::Null, &false.into()), "{binary}");
    assert!(profiled.ran.stderr.contains(cause), "expected `{cause}` in:\n{}", profiled.ran.stderr);
}
