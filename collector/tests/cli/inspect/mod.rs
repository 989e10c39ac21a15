//! `--inspect`, on `fixtures/inspect` and the examples.

mod census;
mod holders;
mod reports;
mod unused;
mod uses;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use serde_json::Value;

use crate::support::{Run, alloc_flame, cache_dir, fixture};

#[derive(Clone, Copy, Debug)]
enum Build {
    Debug,
    Release,
}

const BUILDS: [Build; 2] = [Build::Debug, Build::Release];

fn test_command(out_dir: &Path) -> Command {
    let mut command = alloc_flame(["test", "--locked", "--target-dir"]);
    command.arg(cache_dir("inspect")).arg("--out-dir").arg(out_dir).current_dir(fixture("inspect"));
    command
}

/// The profile of the fixture's tests.
fn suite(build: Build) -> &'static Path {
    static PROFILES: [OnceLock<PathBuf>; 2] = [const { OnceLock::new() }; 2];
    PROFILES[build as usize].get_or_init(|| {
        let folder = cache_dir(&format!("inspect/{build:?}"));
        let release = matches!(build, Build::Release).then_some("--release");
        test_command(&folder).arg("--inspect").args(release).run().exits(0);
        folder.join("profile.json")
    })
}

/// Builds the `src/main.rs` of a package without dependencies.
fn compile(package: &Path, build: Build) -> PathBuf {
    let program = cache_dir(&format!("inspect/{build:?}")).join(package.file_name().unwrap());
    let mut rustc = Command::new("rustc");
    rustc.args(["--edition=2024", "-g", "src/main.rs", "-o"]).arg(&program).current_dir(package);
    rustc.args(matches!(build, Build::Release).then_some("-O")).run().exits(0);
    program
}

fn program(build: Build) -> &'static Path {
    static PROGRAMS: [OnceLock<PathBuf>; 2] = [const { OnceLock::new() }; 2];
    PROGRAMS[build as usize].get_or_init(|| compile(&fixture("inspect"), build))
}

/// Runs a program under `collect --inspect`, and returns its profile.
fn collect(program: &Path, arguments: &[&str]) -> tempfile::TempPath {
    let profile = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    let mut command = alloc_flame(["collect", "--inspect", "-o"]);
    command.arg(&profile).arg("--").arg(program).args(arguments).run().exits(0);
    profile
}

fn json(command: &str, profile: &Path, arguments: &[&str]) -> Value {
    alloc_flame([command, "--format", "json"]).arg(profile).args(arguments).run().exits(0).json()
}

fn items<'a>(report: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    report[key].as_array().unwrap().iter()
}

fn is_in(place: &Value, file: &str) -> bool {
    place["file"].as_str().is_some_and(|it| it.ends_with(file))
}

/// A metric's figures by the lines of one file.
fn by_line(profile: &Path, file: &str, arguments: &[&str]) -> BTreeMap<u64, u64> {
    let mut sums = BTreeMap::new();
    for site in items(&json("sites", profile, arguments), "sites").filter(|site| is_in(site, file)) {
        *sums.entry(site["line"].as_u64().unwrap()).or_default() += site["value"].as_u64().unwrap();
    }
    sums
}

/// The comments that follow lines of one of the fixture's functions, by line.
fn expectations(file: &str, function: &str) -> BTreeMap<u64, String> {
    let source = std::fs::read_to_string(fixture("inspect/src").join(file)).unwrap();
    let lines = || (1..).zip(source.lines());
    let start = lines().find(|(_, line)| line.contains(&format!("fn {function}("))).unwrap().0;
    let body: RangeInclusive<u64> = start..=lines().find(|&(at, line)| at > start && line == "}").unwrap().0;
    let comments = lines().filter_map(|(at, line)| Some((at, line.split_once("; // ")?.1.to_owned())));
    let found: BTreeMap<_, _> = comments.filter(|(at, _)| body.contains(at)).collect();
    assert!(!found.is_empty());
    found
}
