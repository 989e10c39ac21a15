//! Giving the base's build a copy of the dependencies that the head's has compiled.
//!
//! The two cannot share a target directory: cargo gives a workspace's crate the same file names in
//! both checkouts, and tells its versions apart only by the age of their sources. So the base has
//! its own, and cargo decides there, as usual, which of the copies fit.
//!
//! Every copy is dated [`LONG_AGO`]. Cargo never looks at the age of a downloaded crate, so those
//! stay fresh. But it compiles again whatever is older than a local file that it was made from, or
//! than a crate that it uses. So nothing that the head's sources went into can pass for the base's.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::project::suite::CargoFlags;
use crate::support::io::interrupt;

/// The start of 2010 in Unix time, which is before any crate was written.
const LONG_AGO: Duration = Duration::from_secs(1_262_304_000);
/// This holds a folder `PACKAGE-HASH` for each unit, which is one run of rustc or of a build script.
const FINGERPRINTS: &str = ".fingerprint";
/// These hold the units' files, which have the same hash in their names.
const OUTPUTS: [&str; 2] = ["deps", BUILD];
/// In newer cargo's layout, this alone exists, and holds a folder `PACKAGE/HASH` with all of a unit's files.
const BUILD: &str = "build";

#[derive(Default, Deserialize)]
struct Lock {
    package: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    /// Where the package was downloaded from. Local crates have no source.
    source: Option<String>,
}

/// Copies the compiled form of the downloaded packages in `lock` from the target directory `head` to `base`.
pub fn share(head: &Path, base: &Path, flags: &CargoFlags, lock: &Path) -> Result<()> {
    // If the lock file cannot be read, cargo will say so itself.
    let lock: Lock = fs::read(lock).ok().and_then(|bytes| toml::from_slice(&bytes).ok()).unwrap_or_default();
    let downloaded = lock.package.into_iter().filter(|it| it.source.is_some()).map(|it| it.name).collect();
    let profile = match flags.profile_name() {
        "dev" | "test" => "debug",
        "bench" => "release",
        other => other,
    };
    // With a target, build scripts are in `PROFILE` and the rest in `TARGET/PROFILE`.
    let targets = names(head).into_iter().map(PathBuf::from).chain([PathBuf::new()]);
    for folder in targets.map(|it| it.join(profile)).filter(|it| head.join(it).join(BUILD).is_dir()) {
        let (from, to) = (head.join(&folder), base.join(&folder));
        share_units(&from, &to, &downloaded)
            .with_context(|| format!("cannot copy from {} to {}", from.display(), to.display()))?;
    }
    Ok(())
}

fn names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok()).collect()
}

/// The hash in `libname-HASH.rlib` or `name-HASH`.
fn hash(file: &str) -> Option<&str> {
    Some(file.split('.').next()?.rsplit_once('-')?.1)
}

fn share_units(from: &Path, to: &Path, packages: &BTreeSet<String>) -> Result<()> {
    let cargo_lock = File::open(from.join(".cargo-lock"))?;
    cargo_lock.try_lock().context("another cargo is building there")?;
    if !from.join(FINGERPRINTS).is_dir() {
        return share_unit_folders(&from.join(BUILD), &to.join(BUILD), packages);
    }
    let mut files: BTreeMap<String, Vec<PathBuf>> = BTreeMap::new();
    for folder in OUTPUTS {
        fs::create_dir_all(to.join(folder))?;
        for name in names(&from.join(folder)) {
            let Some(hash) = hash(&name) else { continue };
            files.entry(hash.to_owned()).or_default().push(Path::new(folder).join(&name));
        }
    }
    fs::create_dir_all(to.join(FINGERPRINTS))?;
    for unit in names(&from.join(FINGERPRINTS)) {
        let fingerprint = to.join(FINGERPRINTS).join(&unit);
        let Some((package, hash)) = unit.rsplit_once('-') else { continue };
        if !packages.contains(package) || fingerprint.exists() {
            continue;
        }
        interrupt::check()?;
        for file in files.get(hash).into_iter().flatten() {
            copy(&from.join(file), &to.join(file))?;
        }
        // The fingerprint tells cargo that the unit is complete, so it is copied last and atomically.
        copy_at_once(&from.join(FINGERPRINTS).join(&unit), &fingerprint, to)?;
    }
    Ok(())
}

fn share_unit_folders(from: &Path, to: &Path, packages: &BTreeSet<String>) -> Result<()> {
    for package in packages {
        for unit in names(&from.join(package)).iter().map(|hash| Path::new(package).join(hash)) {
            if !to.join(&unit).exists() {
                interrupt::check()?;
                fs::create_dir_all(to.join(package))?;
                copy_at_once(&from.join(&unit), &to.join(&unit), to)?;
            }
        }
    }
    Ok(())
}

/// Copies atomically, by way of the folder `nearby`, which must be on the same file system as `to`.
fn copy_at_once(from: &Path, to: &Path, nearby: &Path) -> io::Result<()> {
    let staging = tempfile::tempdir_in(nearby)?;
    copy(from, &staging.path().join("copy"))?;
    fs::rename(staging.path().join("copy"), to)
}

/// Copies recursively. Hard links would not do, because cargo and build scripts rewrite files in place.
fn copy(from: &Path, to: &Path) -> io::Result<()> {
    // An interrupted copy may have left a file here.
    let _ = fs::remove_file(to);
    let kind = from.symlink_metadata()?.file_type();
    if kind.is_symlink() {
        return std::os::unix::fs::symlink(fs::read_link(from)?, to);
    } else if kind.is_dir() {
        fs::create_dir_all(to)?;
        for entry in fs::read_dir(from)? {
            let name = entry?.file_name();
            copy(&from.join(&name), &to.join(&name))?;
        }
    } else if kind.is_file() {
        fs::copy(from, to)?;
    } else {
        return Ok(());
    }
    File::open(to)?.set_modified(SystemTime::UNIX_EPOCH + LONG_AGO)
}
