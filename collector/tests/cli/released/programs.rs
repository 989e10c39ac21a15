//! A program that was built with a released `probe-alloc` is recorded rightly, in each way that it
//! can reach the collector. The figures are counted from `fixtures/released/program.rs`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, PoisonError};

use object::Object;
use serde_json::Value;

use super::RELEASES;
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

const EVERY_OPERATION: &str = "the_same_first_15_bytes::every_operation";
const REGIONS: &str = "the_same_first_15_bytes::regions";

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
    RELEASES.iter().copied().filter(|release| {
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

fn record(backend: &str, program: &Path, filter: &[&str]) -> Profiled {
    let folder = tempfile::tempdir().unwrap();
    let mut command = alloc_flame(["collect", "--backend", backend, "-o"]);
    command.arg(folder.path().join("profile.json")).arg("--").arg(program).args(filter);
    Profiled { ran: command.run(), folder }.exits(0)
}

/// The `file:line` of the program's line that ends in this comment.
fn place_of(comment: &str) -> String {
    let source = fs::read_to_string(fixture("released/program.rs")).unwrap();
    format!("program.rs:{}", 1 + source.lines().position(|line| line.ends_with(comment)).unwrap())
}

fn assert_recorded_rightly(release: &str, linking: Linking, backend: &str) {
    let folder = tempfile::tempdir().unwrap();
    let program = build(release, linking, folder.path());
    let profiled = record(backend, &program, &[]);
    let report = profiled.totals();
    assert_eq!((&report["complete"], &report["cut_stacks"]), (&true.into(), &0.into()), "{report:#}");
    assert_eq!(report["tests"].as_array().unwrap().len(), 3, "{report:#}");

    let every_operation = entry(&report, EVERY_OPERATION);
    assert_eq!(every_operation["hook"], "allocator");
    assert_eq!(figures(every_operation), [2, 1, 1, 300 + 40, 300 + 40, 300]);
    let text = profiled.render(&["--format=text", "--metric=bytes", "--test", EVERY_OPERATION]);
    for (comment, bytes) in [("// allocates", "100"), ("// grows", "200"), ("// zeroes", "40")] {
        let place = place_of(comment);
        let has_both = |line: &str| {
            line.trim_start().starts_with(&format!("{bytes} ")) && line.contains(&format!("{place} "))
        };
        assert!(text.lines().any(has_both), "no {bytes} bytes at {place} in:\n{text}");
    }

    assert_eq!(figures(entry(&report, REGIONS)), [4, 0, 4, 7 + 1 + 2 + 20, 20, 0]);
    assert_eq!(profiled.under(REGIONS, ";a request, with a name longer than a record;", "bytes"), 7 + 1 + 2);
    assert_eq!(profiled.under(REGIONS, ";parse;", "bytes"), 1 + 2);

    let churned = ["calls", "frees", "bytes"]
        .map(|metric| profiled.under("two_busy_threads", "program::churn", metric));
    assert_eq!(churned, [200_000, 200_000, 200_000 * 8]);

    // Without symbols, only the names that the program itself sends tell these two tests apart.
    Command::new("strip").arg(&program).run().exits(0);
    let report = record(backend, &program, &["the_same_first_15_bytes"]).totals();
    let names: Vec<&Value> = report["tests"].as_array().unwrap().iter().map(|test| &test["name"]).collect();
    assert!(
        [EVERY_OPERATION, REGIONS].iter().all(|name| names.iter().any(|found| *found == name)),
        "{names:?}"
    );
}

/// It finds the shim's `alloc_flame_recorder_v1` table.
#[test]
#[ignore = "slow"]
fn a_dynamic_program_records_through_the_current_shim() {
    releases().for_each(|release| assert_recorded_rightly(release, Linking::Dynamic, "builtin"));
}

/// It loads no shim, and writes the ring as its release laid it out.
#[test]
#[ignore = "slow"]
fn a_static_program_records_through_its_own_ring() {
    releases().for_each(|release| assert_recorded_rightly(release, Linking::Static, "builtin"));
}

#[test]
#[ignore = "slow"]
fn a_program_records_through_its_own_probes() {
    let Some(_turn) = turn(&[]) else { return };
    releases().for_each(|release| assert_recorded_rightly(release, Linking::Dynamic, "ebpf"));
}

#[test]
#[ignore = "slow"]
fn a_program_that_cannot_sample_is_refused_by_name() {
    let with_ebpf = crate::support::is_root().then_some((Linking::Dynamic, "ebpf"));
    for (linking, backend) in
        [(Linking::Dynamic, "builtin"), (Linking::Static, "builtin")].into_iter().chain(with_ebpf)
    {
        for release in releases() {
            let folder = tempfile::tempdir().unwrap();
            let program = build(release, linking, folder.path());
            let mut command = alloc_flame(["collect", "--sample=4KiB", "--backend", backend, "--"]);
            let refusal = format!("{} is built with a probe-alloc that cannot sample", program.display());
            command.arg(&program).run().exits(2).says(&refusal);
        }
    }
}
