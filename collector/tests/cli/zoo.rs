//! Building and profiling `fixtures/zoo`, whose tests are of every kind.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Ran, Run, alloc_flame, cache_dir, fixture, totals};

/// Cargo flags for one build of the zoo.
pub type Build = &'static [&'static str];

pub const SHIM: Build = &["--profile=test"];
pub const SHIM_RELEASE: Build = &["--profile=release"];
pub const LOCKED: Build = &["--profile=test", "--features=locked"];
pub const LOCKED_RELEASE: Build = &["--profile=release", "--features=locked"];
pub const LOCKED_FAT: Build = &["--profile=fat", "--features=locked"];
pub const BOTH_HOOKS_AND_PROFILES: [Build; 4] = [SHIM, LOCKED, SHIM_RELEASE, LOCKED_RELEASE];

/// A run of `alloc-flame test` or `collect`, and the folder that holds its profile.
pub struct Profiled {
    pub ran: Ran,
    pub folder: TempDir,
}

impl Profiled {
    #[track_caller]
    pub fn exits(mut self, code: i32) -> Self {
        self.ran = self.ran.exits(code);
        self
    }

    pub fn profile(&self) -> PathBuf {
        self.folder.path().join("profile.json")
    }

    pub fn totals(&self) -> Value {
        totals(&self.profile())
    }

    #[track_caller]
    pub fn render(&self, arguments: &[&str]) -> String {
        alloc_flame(["render"]).arg(self.profile()).args(arguments).run().exits(0).stdout
    }

    /// One test's stacks, without its name, and their values.
    #[track_caller]
    pub fn folded(&self, test: &str, arguments: &[&str]) -> Vec<(String, u64)> {
        let text = self.render(&[&["--format=folded", "--test", test], arguments].concat());
        let line = |line: &str| {
            let (stack, value) = line.split_once(';').unwrap().1.rsplit_once(' ').unwrap();
            (stack.to_owned(), value.parse().unwrap())
        };
        text.lines().map(line).collect()
    }

    /// The test's `metric`, summed over the stacks that pass through `frame`.
    #[track_caller]
    pub fn under(&self, test: &str, frame: &str, metric: &str) -> u64 {
        self.folded(test, &["--metric", metric])
            .iter()
            .filter(|(stack, _)| stack.contains(frame))
            .map(|(_, value)| value)
            .sum()
    }
}

pub fn test_command(build: Build, out_dir: &Path) -> Command {
    let mut command = alloc_flame(["test", "--locked"]);
    command
        .current_dir(fixture("zoo"))
        .args(build)
        .arg("--target-dir")
        .arg(cache_dir("zoo"))
        .arg("--out-dir")
        .arg(out_dir);
    command
}

pub fn test(build: Build, arguments: &[&str]) -> Profiled {
    let folder = tempfile::tempdir().unwrap();
    Profiled { ran: test_command(build, folder.path()).args(arguments).run(), folder }
}

/// `alloc-flame collect -- PROGRAM ARGUMENTS`.
pub fn collect(program: &Path, arguments: &[&str]) -> Profiled {
    let folder = tempfile::tempdir().unwrap();
    let mut command = alloc_flame(["collect", "-o"]);
    Profiled {
        ran: command.arg(folder.path().join("profile.json")).arg("--").arg(program).args(arguments).run(),
        folder,
    }
}

/// Builds one integration test, and copies it into `folder`. `rustc_flags` apply to that crate alone.
pub fn binary(build: Build, name: &str, rustc_flags: &[&str], folder: &Path) -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .current_dir(fixture("zoo"))
        .args(["rustc", "--locked", "--message-format=json", "--test", name])
        .args(build);
    let built = cargo
        .arg("--target-dir")
        .arg(cache_dir("zoo").join("alloc-flame/build"))
        .arg("--")
        .args(rustc_flags)
        .run()
        .exits(0);
    let mut messages = built.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let path = PathBuf::from(
        messages.find_map(|message| message["executable"].as_str().map(str::to_owned)).unwrap(),
    );
    // Not `fs::copy`: a process that another test forks meanwhile would hold the copy open for writing.
    Command::new("cp").arg(&path).arg(folder).run().exits(0);
    folder.join(path.file_name().unwrap())
}

/// An entry's allocations, reallocations, deallocations, bytes, peak and leaked bytes.
pub fn figures(entry: &Value) -> [u64; 6] {
    ["allocations", "reallocations", "deallocations", "bytes", "peak_bytes", "leaked_bytes"]
        .map(|field| entry[field].as_u64().unwrap_or_else(|| panic!("{field} is unknown in {entry}")))
}
