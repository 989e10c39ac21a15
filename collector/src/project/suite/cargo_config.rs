//! Reads the few settings of cargo's configuration that say which programs it runs.
//!
//! Stable cargo cannot print them, and the cargo-config2 crate does not follow `include`, so it would
//! silently miss a runner there. Cargo has already read these files, so a broken one has been reported.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use cargo_metadata::cargo_platform::{Cfg, Platform};
use toml::{Table, Value};

/// Cargo refuses cyclic includes, so this limit is only a safeguard.
const MAX_INCLUDE_DEPTH: usize = 16;

pub struct CargoConfig {
    /// The folder in which cargo runs.
    folder: PathBuf,
    /// The configuration files, highest precedence first.
    files: Vec<(PathBuf, Table)>,
}

/// The variable that overrides the setting `keys`.
pub fn variable(keys: &[&str]) -> String {
    format!("CARGO_{}", keys.join("_").to_uppercase().replace(['-', '.'], "_"))
}

fn read(path: PathBuf, depth: usize, files: &mut Vec<(PathBuf, Table)>) {
    let Some(table) = std::fs::read(&path).ok().and_then(|bytes| toml::from_slice::<Table>(&bytes).ok())
    else {
        return;
    };
    let entries = table.get("include").and_then(Value::as_array).filter(|_| depth < MAX_INCLUDE_DEPTH);
    let names = entries.into_iter().flatten().filter_map(|entry| entry.get("path").unwrap_or(entry).as_str());
    let included: Vec<PathBuf> = names.map(|name| path.with_file_name(name)).collect();
    files.push((path, table));
    included.into_iter().rev().for_each(|path| read(path, depth + 1, files));
}

fn words(value: &Value) -> Vec<String> {
    match value {
        Value::Array(words) => words.iter().filter_map(Value::as_str).map(str::to_owned).collect(),
        _ => value.as_str().unwrap_or_default().split_whitespace().map(str::to_owned).collect(),
    }
}

/// Resolves a program as cargo does: a bare name is left for `PATH`, and any other is relative to `root`.
fn program(name: &str, root: &Path) -> OsString {
    if name.contains('/') { root.join(name).into() } else { name.into() }
}

impl CargoConfig {
    pub fn of(folder: &Path) -> Self {
        let home =
            std::env::var_os("CARGO_HOME").filter(|home| !home.is_empty()).map(|home| folder.join(home));
        let home = home.or_else(|| Some(std::env::home_dir()?.join(".cargo")));
        let mut files = Vec::new();
        let mut seen = BTreeSet::new();
        for place in folder.ancestors().map(|folder| folder.join(".cargo")).chain(home) {
            let path =
                ["config", "config.toml"].into_iter().map(|name| place.join(name)).find(|it| it.is_file());
            if let Some(path) = path.filter(|_| seen.insert(place)) {
                read(path, 0, &mut files);
            }
        }
        Self { folder: folder.to_owned(), files }
    }

    /// Every value of a setting, highest precedence first, each with the folder that its paths are relative
    /// to.
    fn values<'a>(&'a self, keys: &'a [&str]) -> impl Iterator<Item = (Value, &'a Path)> {
        let from_variable = std::env::var(variable(keys)).ok().map(|text| (text.into(), &*self.folder));
        from_variable.into_iter().chain(self.files.iter().filter_map(move |(path, table)| {
            let value = keys[1..].iter().try_fold(table.get(keys[0])?, |value, key| value.get(key))?;
            Some((value.clone(), path.parent()?.parent()?))
        }))
    }

    pub fn has(&self, keys: &[&str]) -> bool {
        self.values(keys).next().is_some()
    }

    /// `rustc` or `rustdoc`, as cargo would run it.
    pub fn tool(&self, name: &str) -> OsString {
        self.program(name).unwrap_or_else(|| name.into())
    }

    /// The program that `build.NAME` or the variable `NAME` names.
    pub fn program(&self, name: &str) -> Option<OsString> {
        let from_variable =
            std::env::var(name.to_uppercase().replace('-', "_")).ok().map(|it| program(&it, &self.folder));
        let keys = ["build", name];
        let configured = || self.values(&keys).find_map(|(value, root)| Some(program(value.as_str()?, root)));
        from_variable.or_else(configured)
    }

    /// The targets in `build.target` from every source, including those that another source overrides.
    pub fn targets(&self) -> Vec<String> {
        self.values(&["build", "target"]).flat_map(|(value, _)| words(&value)).collect()
    }

    fn cfgs(&self, target: &str) -> Result<Vec<Cfg>> {
        let variable = |name| std::env::var(name).ok();
        let configured =
            |keys: &[&str]| Vec::from_iter(self.values(keys).flat_map(|(value, _)| words(&value)));
        let flags = (variable("CARGO_ENCODED_RUSTFLAGS")
            .map(|it| it.split_terminator('\x1f').map(str::to_owned).collect()))
        .or_else(|| variable("RUSTFLAGS").map(|flags| words(&flags.into())))
        .or_else(|| Some(configured(&["target", target, "rustflags"])).filter(|flags| !flags.is_empty()))
        .unwrap_or_else(|| configured(&["build", "rustflags"]));
        let mut rustc = Command::new(self.tool("rustc"));
        rustc.current_dir(&self.folder).args(["--print=cfg", "--target", target]).args(flags);
        let output = rustc.output().context("cannot run rustc; install Rust and put it on the PATH")?;
        ensure!(
            output.status.success(),
            "rustc cannot describe {target}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(String::from_utf8_lossy(&output.stdout).lines().filter_map(|line| line.parse().ok()).collect())
    }

    /// The runner of `target` with its arguments, or nothing. `name` is the target's key in the
    /// configuration.
    pub fn runner(&self, target: &str, name: &str) -> Result<Vec<OsString>> {
        let of_table = |table: &str| {
            let keys = ["target", table, "runner"];
            let (value, root) = self.values(&keys).next()?;
            let mut words = words(&value).into_iter();
            Some([program(&words.next()?, root)].into_iter().chain(words.map(OsString::from)).collect())
        };
        if let Some(runner) = of_table(name) {
            return Ok(runner);
        }
        let tables = self.files.iter().filter_map(|(_, table)| table.get("target")?.as_table()).flatten();
        let conditions =
            tables.filter(|(key, table)| key.starts_with("cfg(") && table.get("runner").is_some());
        let conditions: Vec<&String> = conditions.map(|(key, _)| key).collect();
        if conditions.is_empty() {
            return Ok(Vec::new());
        }
        let cfgs = self.cfgs(target)?;
        let holds =
            |key: &&String| key.parse::<Platform>().is_ok_and(|platform| platform.matches(name, &cfgs));
        Ok(conditions.into_iter().find(holds).and_then(|key| of_table(key)).unwrap_or_default())
    }
}
