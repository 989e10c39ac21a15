//! A small cargo project in a temporary folder.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::support::{alloc_flame, totals};

const MANIFEST: &str = "[package]\nname = 'demo'\nedition = '2024'\n[workspace]\n";
pub const MAKE: &str = "#[inline(never)]\npub fn make(calls: usize) {
    (0..calls).for_each(|_| drop(std::hint::black_box(Box::new([7_u8; 100]))));\n}\n";

pub struct Project(TempDir);

/// A test's name, status and calls.
pub type Row = (String, String, Option<u64>);

pub fn rows(expected: &[(&str, &str, Option<u64>)]) -> Vec<Row> {
    expected.iter().map(|&(name, status, calls)| (name.to_owned(), status.to_owned(), calls)).collect()
}

pub fn rows_of(report: &serde_json::Value) -> Vec<Row> {
    let text = |value: &serde_json::Value| value.as_str().unwrap().to_owned();
    let tests = report["tests"].as_array().unwrap().iter();
    tests.map(|test| (text(&test["name"]), text(&test["status"]), test["calls"].as_u64())).collect()
}

impl Project {
    /// `manifest` is added to the usual one.
    pub fn new(manifest: &str, files: &[(&str, &str)]) -> Self {
        let project = Self(tempfile::tempdir().unwrap());
        project.write("Cargo.toml", &format!("{MANIFEST}{manifest}"));
        files.iter().for_each(|(file, text)| project.write(file, text));
        project
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.0.path().join(file)
    }

    pub fn write(&self, file: &str, text: &str) {
        let path = self.path(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    pub fn test(&self, arguments: &[&str]) -> Command {
        let mut command = alloc_flame(["test"]);
        command.args(arguments).current_dir(self.path(""));
        command.env_remove("CARGO_TARGET_DIR").env_remove("RUST_TEST_THREADS");
        command
    }

    pub fn profile(&self) -> PathBuf {
        self.path("target/alloc-flame/profile.json")
    }

    pub fn report(&self) -> serde_json::Value {
        totals(&self.profile())
    }

    pub fn rows(&self) -> Vec<Row> {
        rows_of(&self.report())
    }
}
