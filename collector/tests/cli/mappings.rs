//! The memory that a program maps for itself. The expected figures can be read off `fixtures/mappings`, or
//! come from the kernel's own list of mappings.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::kernel::{Running, eventually, turn};
use crate::recorder::build;
use crate::support::{Run, alloc_flame, cache_dir, fixture, host_target, totals};
use crate::zoo::{self, Profiled};

const MIB: u64 = 1 << 20;

/// Each test's calls, and then in MiB its bytes, peak, leaked bytes and the mapped part of its peak.
const CASES: [(&str, u64, [u64; 4]); 6] = [
    ("unmapped_in_parts", 1, [9, 8, 4, 8]),
    ("beside_a_larger_block", 1, [7, 5, 0, 1]),
    ("resized", 0, [5, 5, 2, 5]),
    ("opened_and_sealed", 0, [3, 3, 2, 3]),
    ("touched", 0, [7, 6, 3, 6]),
    ("no_heap", 0, [0; 4]),
];

fn figures(entry: &Value) -> [u64; 4] {
    let figure = |name: &str| entry[name].as_u64().unwrap_or_else(|| panic!("no {name} in {entry:#}"));
    ["bytes", "peak_bytes", "leaked_bytes", "mapped_bytes"].map(figure)
}

fn test(arguments: &[&str], rustflags: &str) -> Profiled {
    let folder = tempfile::tempdir().unwrap();
    let mut command = alloc_flame(["test", "--locked", "--tests", &host_target(), "--target-dir"]);
    command.arg(cache_dir("mappings")).arg("--out-dir").arg(folder.path()).args(arguments);
    command.current_dir(fixture("mappings")).env("RUSTFLAGS", rustflags);
    Profiled { ran: command.run(), folder }
}

#[track_caller]
fn assert_cases(profiled: &Profiled, binaries: &[&str]) {
    let report = profiled.totals();
    for binary in binaries {
        let entry = |name: &str| {
            let is_it = |it: &&Value| it["binary"] == *binary && it["name"] == format!("cases::{name}");
            report["tests"].as_array().unwrap().iter().find(is_it).unwrap_or_else(|| panic!("{report:#}"))
        };
        for (name, calls, mib) in CASES {
            let found = (entry(name)["calls"].as_u64(), figures(entry(name)));
            assert_eq!(found, (Some(calls), mib.map(|mib| mib * MIB)), "{binary} {name}");
        }
        let [bytes, .., mapped] = figures(entry("only_allocates"));
        assert_eq!((bytes / 4096, mapped), (40 * MIB / 4096, 0), "{binary}");
        assert_eq!(entry("touched")["estimated_metrics"], serde_json::json!(["bytes", "peak", "leaked"]));
        assert_eq!(entry("resized")["estimated"], false);
        // The library's `map` made the first MiB, and the test itself added the rest.
        assert_eq!(figures(&entry("resized")["library"]), [MIB; 4], "{binary}");
    }
}

#[test]
#[ignore = "slow"]
fn mappings_count_once_under_every_allocator_and_in_static_executables() {
    for (profile, rustflags) in [("dev", ""), ("release", ""), ("dev", "-Ctarget-feature=+crt-static")] {
        assert_cases(&test(&["--profile", profile], rustflags).exits(0), &["plain", "own", "locked"]);
    }
}

#[test]
#[ignore = "slow"]
fn the_kernel_backends_count_the_same_mappings() {
    let Some(_turn) = turn(&["perf"]) else { return };
    for backend in ["ebpf", "perf"] {
        assert_cases(&test(&["--backend", backend], "").exits(0), &["plain", "own", "locked"]);
    }
}

#[test]
#[ignore = "slow"]
fn random_mapping_calls_agree_with_the_kernels_list() {
    let program = build("random-mappings", &[]);
    for seed in 0..24 {
        let (seed_text, steps, is_sparse) = (seed.to_string(), (20 + 25 * seed).to_string(), seed % 2 == 1);
        let arguments = [&seed_text, &steps, "sparse"];
        let profiled =
            zoo::collect(program.text().as_ref(), &arguments[..2 + usize::from(is_sparse)]).exits(0);
        let shown = Vec::from_iter(
            profiled.ran.stderr.lines().next().unwrap().split(' ').map(|it| it.parse::<u64>().unwrap()),
        );
        let mapped = |metric| {
            let ran = alloc_flame(["sites", "--format=json", "--top=99", "--metric", metric])
                .arg(profiled.profile())
                .run();
            let sites = ran.exits(0).json()["sites"].as_array().unwrap().clone();
            sites
                .iter()
                .filter(|site| site["function"] == "step")
                .map(|site| site["value"].as_u64().unwrap())
                .sum::<u64>()
        };
        assert_eq!(mapped("leaked"), shown[1], "seed {seed}");
        assert_eq!(figures(&profiled.totals()["tests"][0])[3], shown[0], "seed {seed}");
    }
}

#[test]
fn the_break_counts_and_a_fork_has_only_what_it_adds() {
    let program = build("break", &[]);
    for flags in [&[][..], &["--sample=1GiB"]] {
        let profile = tempfile::NamedTempFile::new().unwrap();
        alloc_flame(["collect", "-o"])
            .arg(profile.path())
            .args(flags)
            .args(["--", program.text()])
            .run()
            .exits(0);
        let mut found =
            Vec::from_iter(totals(profile.path())["tests"].as_array().unwrap().iter().map(figures));
        found.sort_unstable();
        assert_eq!(found, [[3, 3, 2, 3], [7, 6, 6, 6]].map(|mib| mib.map(|mib| mib * MIB)), "{flags:?}");
    }
}

/// The fixture's optimised program.
fn service() -> PathBuf {
    let target = cache_dir("mappings/plain");
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--locked", "--release", "--target-dir"]).arg(&target);
    cargo.current_dir(fixture("mappings")).run().exits(0);
    target.join("release/mappings")
}

#[track_caller]
fn assert_service(entry: &Value) {
    // The allocator's own mappings would add a page for each of its 20 blocks.
    let [bytes, _, leaked, _] = figures(entry);
    assert_eq!([bytes / 16384, leaked / 16384], [125 * MIB / 16384, 65 * MIB / 16384], "{entry:#}");
}

#[test]
#[ignore = "slow"]
fn a_history_follows_mappings_and_touched_pages() {
    let profile = tempfile::NamedTempFile::new().unwrap();
    let mut command = alloc_flame(["collect", "--every=100ms", "-o"]);
    command.arg(profile.path()).arg("--").arg(service()).run_with_input("\n").exits(0);
    let entry = &totals(profile.path())["tests"][0];
    assert_service(entry);
    // Without the touched pages it would never pass 28 MiB.
    assert!(entry["live_bytes"].as_u64().unwrap() > 30 * MIB, "{entry:#}");
    assert!(entry["growth_bytes_per_second"].as_u64().unwrap() > 0, "{entry:#}");
}

#[test]
#[ignore = "slow"]
fn mappings_are_unknown_where_they_cannot_be_told_from_the_allocators() {
    let folder = tempfile::tempdir().unwrap();
    let (program, profile) = (folder.path().join("stripped"), folder.path().join("profile.json"));
    Command::new("strip").arg("-o").arg(&program).arg(service()).run().exits(0);
    alloc_flame(["collect", "-o"]).arg(&profile).arg("--").arg(program).run_with_input("\n").exits(0);
    let entry = &totals(&profile)["tests"][0];
    assert!(entry["mapped_bytes"].is_null() && entry["peak_bytes"].as_u64().unwrap() < MIB, "{entry:#}");
    assert!(entry["notes"].to_string().contains("not counted"), "{entry:#}");
}

#[test]
#[ignore = "slow"]
fn an_attach_sees_mappings() {
    let Some(_turn) = turn(&["perf"]) else { return };
    let folder = tempfile::tempdir().unwrap();
    let (program, profile) = (folder.path().join("service"), folder.path().join("profile.json"));
    Command::new("cp").arg(service()).arg(&program).run().exits(0);
    for flags in [&["--backend=ebpf"][..], &["--backend=perf"], &["--sample=1GiB"]] {
        let mut target =
            Running(Command::new(&program).stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap());
        let wchan = format!("/proc/{}/wchan", target.0.id());
        eventually("it waits for input", || {
            std::fs::read_to_string(&wchan).unwrap().contains("pipe").then_some(())
        });
        let mut command = alloc_flame(["collect", "--pid", &target.0.id().to_string(), "-o"]);
        let mut tracer = Running(command.arg(&profile).args(flags).stderr(Stdio::piped()).spawn().unwrap());
        let mut said = BufReader::new(tracer.0.stderr.take().unwrap()).lines().map(Result::unwrap);
        assert!(said.any(|line| line.starts_with("Tracing process")));
        target.0.stdin.as_ref().unwrap().write_all(b"\n").unwrap();
        BufReader::new(target.0.stderr.take().unwrap()).lines().next();
        // The process runs on, so only the collector can find the pages that it touched last.
        Command::new("kill").args(["-INT", &tracer.0.id().to_string()]).run().exits(0);
        assert!(tracer.0.wait().unwrap().success());
        let entry = &totals(&profile)["tests"][0];
        if flags == ["--sample=1GiB"] {
            assert!((65 * MIB..70 * MIB).contains(&figures(entry)[3]), "{entry:#}");
        } else {
            assert_service(entry);
        }
    }
}

/// Each holder's root and bytes, with the types on its path.
fn holders(profile: &std::path::Path, flags: &[&str]) -> Vec<(String, u64)> {
    let report = alloc_flame(["why", "--format=json"]).arg(profile).args(flags).run().exits(0).json();
    let holder = |it: &Value| {
        let types = it["path"].as_array().unwrap().iter().map(|step| step["type"].as_str().unwrap_or("?"));
        let chain = Vec::from_iter(it["root"]["name"].as_str().into_iter().chain(types));
        (chain.join(" > "), it["bytes"].as_u64().unwrap())
    };
    report["holders"].as_array().unwrap().iter().map(holder).collect()
}

#[test]
fn a_mapping_has_a_holder_and_holds_blocks() {
    let (program, profile) = (build("held-mappings", &[]), tempfile::NamedTempFile::new().unwrap());
    alloc_flame(["collect", "--inspect", "-o"])
        .arg(profile.path())
        .args(["--", program.text()])
        .run()
        .exits(0);
    let expected = [
        ("table > mapped memory", 4 * MIB),
        ("guarded > mapped memory", 2 * MIB),
        ("no pointer > mapped memory", MIB),
        ("table > mapped memory > ?", 1000),
    ];
    assert_eq!(holders(profile.path(), &[]), expected.map(|(chain, bytes)| (chain.to_owned(), bytes)));
    assert_eq!(totals(profile.path())["tests"][0]["unreachable_bytes"], MIB);
}

#[test]
#[ignore = "slow"]
fn the_holders_add_up_to_a_peak_that_a_mapping_made() {
    let profiled = test(&["--inspect"], "").exits(0);
    assert_cases(&profiled, &["plain"]);
    for (name, _, [_, peak, leaked, _]) in CASES {
        for (at, mib) in [("peak", peak), ("end", leaked)] {
            let found = holders(&profiled.profile(), &["--test", &format!("*plain*{name}"), "--at", at]);
            assert_eq!(found.iter().map(|it| it.1).sum::<u64>(), mib * MIB, "{name} at its {at}: {found:?}");
        }
    }
}

#[test]
fn older_profiles_do_not_know_their_mappings() {
    for profile in fixture("profiles").read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        if profile.extension().is_some_and(|extension| extension == "json") {
            let report = totals(&profile);
            assert!(
                report["tests"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .all(|it| it.get("mapped_bytes") == Some(&Value::Null))
            );
        }
    }
}
