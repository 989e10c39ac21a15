//! Catches the units that cargo takes for fresh although they were built from other sources, or elsewhere.
//!
//! Cargo goes by the dates of files, and lets a build move with its workspace. But a binary holds the paths
//! at which it was built, and a copy or a cache may give files any date. So each build leaves a checksum of
//! every unit's folders and files, and a fresh unit whose checksum differs is compiled again.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use crc32fast::Hasher;

use super::dep_info::entries;
use super::units::{Unit, Watched};
use crate::support::io::output;
use crate::support::toolchain::paths::without_cargo_hash;

const CHECKSUMS: &str = "alloc-flame-checksums.json";
const LOCK: &str = "alloc-flame-checksums.lock";

/// The checksums of one target directory, locked so that no other build comes between cargo and their update.
pub struct Freshness {
    target_dir: PathBuf,
    _lock: File,
}

/// Adds a file's name and contents, or those of all the files in a folder that is not a target directory.
fn add(checksum: &mut Hasher, path: &Path) {
    checksum.update(path.as_os_str().as_encoded_bytes());
    if path.is_file() {
        checksum.update(&fs::read(path).unwrap_or_default());
    } else if !path.is_symlink() && !path.join("CACHEDIR.TAG").exists() && !path.ends_with(".git") {
        BTreeSet::from_iter(entries(path)).iter().for_each(|entry| add(checksum, entry));
    }
}

impl Freshness {
    pub fn lock(target_dir: &Path) -> Result<Self> {
        output::create_dir(target_dir)?;
        let path = target_dir.join(LOCK);
        let lock = File::create(&path).and_then(|file| file.lock().map(|()| file));
        let lock = lock.with_context(|| format!("cannot lock {}", path.display()))?;
        Ok(Self { target_dir: target_dir.to_owned(), _lock: lock })
    }

    fn checksum(&self, unit: &Unit) -> u32 {
        let mut checksum = Hasher::new();
        checksum.update(self.target_dir.as_os_str().as_encoded_bytes());
        checksum.update(unit.artifact.manifest_path.as_str().as_bytes());
        let watched = if let Watched::Paths(paths) = &unit.watched { &paths[..] } else { &[] };
        unit.files.iter().chain(watched).for_each(|path| add(&mut checksum, path));
        checksum.finalize()
    }

    /// Notes what cargo has just built, and makes it forget the packages of the units that it wrongly kept.
    /// Returns whether there were any, in which case cargo must run again.
    pub fn discard_stale(&self, units: &[Unit]) -> Result<bool> {
        let path = self.target_dir.join(CHECKSUMS);
        let stored = fs::read(&path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let mut known: BTreeMap<String, u32> = stored.unwrap_or_default();
        let mut stale = BTreeSet::new();
        for unit in units {
            let (artifact, checksum) = (&unit.artifact, self.checksum(unit));
            // A binary has the same file name whatever its features are.
            let key = format!("{:?} {:?}", artifact.filenames, artifact.features);
            if known.insert(key, checksum) != Some(checksum) && artifact.fresh {
                stale.insert(&unit.package);
            }
        }
        for unit in units.iter().filter(|unit| stale.contains(&unit.package)) {
            self.forget(unit)?;
        }
        output::write_file(&path, &serde_json::to_vec(&known)?)?;
        Ok(!stale.is_empty())
    }

    /// Removes cargo's fingerprints of the unit's package. In newer cargo's layout, they are in
    /// `build/PACKAGE`.
    fn forget(&self, unit: &Unit) -> Result<()> {
        let folders = unit.artifact.filenames.iter().take(1).flat_map(|file| file.as_std_path().ancestors());
        let is_its = |path: &PathBuf| {
            path.file_name().is_some_and(|name| without_cargo_hash(&name.to_string_lossy()) == unit.package)
        };
        for folder in folders.take_while(|folder| folder.starts_with(&self.target_dir)) {
            let newer = entries(&folder.join("build").join(&unit.package)).map(|it| it.join("fingerprint"));
            for path in entries(&folder.join(".fingerprint")).filter(is_its).chain(newer) {
                let is_gone = |error: &std::io::Error| {
                    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
                };
                fs::remove_dir_all(&path)
                    .or_else(|error| if is_gone(&error) { Ok(()) } else { Err(error) })
                    .with_context(|| format!("cannot remove the outdated {}", path.display()))?;
            }
        }
        Ok(())
    }
}
