//! A program that is built with another version of `probe-alloc` is recorded as if it had no
//! `LockedAllocator`, or else refused. Either way the user is told how to upgrade.
//!
//! The expected figures are counted from `fixtures/released/program.rs`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, PoisonError};

use object::Object;
use serde_json::Value;

use crate::kernel::turn;
use crate::support::{Run, alloc_flame, cache_dir, entry, fixture, has_program, repository, skip};
use crate::zoo::{Profiled, figures};

const MANIFEST: &str = r#"
[package]
name = "program"
edition = "2024"

[[test]]
name = "program"
path = "program.rs"

[dependencies]
probe-alloc = { path = "release/probe-alloc" }

[workspace]
exclude = ["release"]
"#;

/// Releases whose table of functions and shared memory differ from today's.
const OTHER_VERSIONS: [&str; 2] = ["1547beb", "dc63b77"];
const UPGRADE: &str = "is built with another version of probe-alloc than this alloc-flame; run `cargo update";
const EVERY_OPERATION: &str = "the_same_first_15_bytes::every_operation";

#[derive(Clone, Copy, PartialEq)]
enum Linking {
    Dynamic,
    Static,
}

fn git() -> Command {
    let mut git = Command::new("git");
    git.arg("-C").arg(repository());
    git
}

/// Skips for each release that the history lacks.
fn releases() -> impl Iterator<Item = &'static str> {
    OTHER_VERSIONS.into_iter().filter(|release| {
        let is_in_history = || git().args(["cat-file", "-e", release]).run().code == Some(0);
        has_program("git")
            && has_program("strip")
            && (is_in_history() || skip(&format!("needs commit {release}")))
    })
}

/// Makes the program's package, around the release's source and with the versions that it locked.
fn package(release: &str) -> PathBuf {
    let (package, source) = (cache_dir(release), cache_dir(&format!("{release}/release")));
    let mut archive = git();
    archive.args(["archive", "--output"]).arg(source.join("source.tar"));
    archive.args([release, "Cargo.toml", "Cargo.lock", "probe-alloc"]).run().exits(0);
    Command::new("tar").args(["--extract", "--file=source.tar"]).current_dir(&source).run().exits(0);
    fs::write(package.join("Cargo.toml"), MANIFEST).unwrap();
    let mut copy = Command::new("cp");
    copy.arg("-p")
        .args([source.join("Cargo.lock"), fixture("released/program.rs")])
        .arg(&package)
        .run()
        .exits(0);
    package
}

/// Builds the program, and copies it into `folder`.
fn build(release: &str, linking: Linking, folder: &Path) -> PathBuf {
    static BUILDING: Mutex<()> = Mutex::new(());
    let _building = BUILDING.lock().unwrap_or_else(PoisonError::into_inner);
    let mut cargo = Command::new(env!("CARGO"));
    // The kernel tests' programs have the same dependencies, so these are built once.
    cargo.args(["rustc", "--test=program", "--message-format=json", "--target-dir"]).arg(cache_dir("kernel"));
    if linking == Linking::Static {
        cargo.args(["--", "-Ctarget-feature=+crt-static"]);
    }
    let built = cargo.env("RUSTFLAGS", "").current_dir(package(release)).run().exits(0).stdout;
    let executable =
        |line| Some(PathBuf::from(serde_json::from_str::<Value>(line).ok()?["executable"].as_str()?));
    let original = built.lines().find_map(executable).unwrap();
    Command::new("cp").arg(&original).arg(folder).run().exits(0);

    let bytes = fs::read(&original).unwrap();
    let has_loader = object::File::parse(&*bytes).unwrap().section_by_name(".interp").is_some();
    assert_eq!(has_loader, linking == Linking::Dynamic);
    folder.join(original.file_name().unwrap())
}

fn record(flags: &[&str], words: &[&Path]) -> Profiled {
    let folder = tempfile::tempdir().unwrap();
    let mut command = alloc_flame(["collect"]);
    command.args(flags).arg("-o").arg(folder.path().join("profile.json")).arg("--").args(words);
    Profiled { ran: command.run(), folder }
}

#[test]
#[ignore = "slow"]
fn a_dynamic_program_is_recorded_at_malloc_and_each_call_counts_once() {
    for release in releases() {
        let folder = tempfile::tempdir().unwrap();
        let program = build(release, Linking::Dynamic, folder.path());
        let profiled = record(&[], &[&program]).exits(0);
        assert!(profiled.ran.stderr.contains(UPGRADE), "{}", profiled.ran.stderr);
        let report = profiled.totals();
        assert_eq!(report["complete"], true, "{report:#}");
        assert_eq!(entry(&report, EVERY_OPERATION)["hook"], "malloc");
        assert_eq!(figures(entry(&report, EVERY_OPERATION)), [2, 1, 1, 300 + 40, 300 + 40, 300]);
        let churned = ["calls", "frees", "bytes"]
            .map(|metric| profiled.under("two_busy_threads", "program::churn", metric));
        assert_eq!(churned, [200_000, 200_000, 200_000 * 8]);

        // About 6,000 calls are picked, so the estimate's standard error is 1.3%.
        let sampled = record(&["--sample=256"], &[&program]).exits(0);
        assert!(sampled.ran.stderr.contains(UPGRADE), "{}", sampled.ran.stderr);
        let calls = sampled.under("two_busy_threads", "program::churn", "calls");
        assert!((180_000..220_000).contains(&calls), "{calls}");
    }
}

/// It loads no shim, and its own recorder cannot write today's layout.
#[test]
#[ignore = "slow"]
fn a_static_program_is_refused_or_as_a_child_has_unknown_figures() {
    for release in releases() {
        let folder = tempfile::tempdir().unwrap();
        let program = build(release, Linking::Static, folder.path());
        for flags in [&[][..], &["--sample=256"]] {
            record(flags, &[&program]).ran.exits(2).says(UPGRADE);

            let in_shell = ["sh".as_ref(), "-c".as_ref(), "\"$0\"; true".as_ref(), &*program];
            let profiled = record(flags, &in_shell);
            assert!(profiled.ran.stderr.contains(UPGRADE), "{}", profiled.ran.stderr);
            let report = profiled.totals();
            assert_eq!(report["complete"], false, "{report:#}");
            assert_eq!(
                entry(&report, "program (not recorded)").get("calls"),
                Some(&Value::Null),
                "{report:#}"
            );
        }
    }
}

/// The program's probes and the shim's would both report each call.
#[test]
#[ignore = "slow"]
fn the_ebpf_backend_refuses_the_program_by_name() {
    let Some(_turn) = turn(&[]) else { return };
    for release in releases() {
        for linking in [Linking::Dynamic, Linking::Static] {
            let folder = tempfile::tempdir().unwrap();
            let program = build(release, linking, folder.path());
            for flags in [&["--backend=ebpf"][..], &["--backend=ebpf", "--sample=256"]] {
                record(flags, &[&program]).ran.exits(2).says(&format!("{} {UPGRADE}", program.display()));
            }
        }
    }
}
