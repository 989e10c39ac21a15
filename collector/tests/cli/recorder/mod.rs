//! The builtin recorder loses nothing in silence, and does its program no harm.

mod harm;
mod programs;
mod tests;
mod transport;

use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::support::{Run, fixture};
use crate::zoo::{self, Profiled};

/// A program of `fixtures/recorder`, in a folder that anyone can read.
pub struct Built {
    pub folder: TempDir,
    pub path: PathBuf,
}

pub fn build_with(compiler: &str, name: &str, flags: &[&str]) -> Built {
    let folder = tempfile::Builder::new()
        .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o755))
        .tempdir()
        .unwrap();
    let path = folder.path().join(name);
    let mut command = Command::new(compiler);
    command.args(["-g", "-O1", "-pthread", "-Wall", "-Werror", "-Wl,-z,now", "-o"]).arg(&path);
    command.arg(fixture("recorder").join(format!("{name}.c"))).args(flags).run().exits(0);
    Built { folder, path }
}

pub fn build(name: &str, flags: &[&str]) -> Built {
    build_with("cc", name, flags)
}

impl Built {
    pub fn collect(&self, arguments: &[&str]) -> Profiled {
        zoo::collect(&self.path, arguments)
    }

    pub fn text(&self) -> &str {
        self.path.to_str().unwrap()
    }
}

/// The entries without figures, and their notes.
fn unknown(profiled: &Profiled) -> Vec<String> {
    let report = profiled.totals();
    let entries = report["tests"].as_array().unwrap().iter().filter(|entry| entry["allocations"].is_null());
    let found: Vec<_> = entries.map(|entry| format!("{} {}", entry["name"], entry["notes"])).collect();
    assert_eq!(report["complete"], found.is_empty(), "{report:#}");
    found
}

#[track_caller]
fn assert_one_unknown(profiled: &Profiled, parts: &[&str]) {
    let unknown = unknown(profiled);
    assert!(matches!(&unknown[..], [one] if parts.iter().all(|part| one.contains(part))), "{unknown:?}");
}
