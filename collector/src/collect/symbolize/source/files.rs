//! Source files and their packages, each read once.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use rustc_hash::FxHashMap;

use super::Outline;
use super::package::Package;

const MAX_FILE_BYTES: u64 = 16 << 20;

#[derive(Default)]
pub struct Files {
    built: Option<SystemTime>,
    lines: FxHashMap<PathBuf, Vec<Box<str>>>,
    outlines: FxHashMap<PathBuf, Option<Arc<Outline>>>,
    /// Keyed by the folder of the package's manifest.
    packages: FxHashMap<PathBuf, Option<Arc<Package>>>,
}

fn read(path: &Path) -> Option<String> {
    path.metadata().ok().filter(|metadata| metadata.is_file() && metadata.len() <= MAX_FILE_BYTES)?;
    std::fs::read_to_string(path).ok()
}

impl Files {
    /// A file that was modified after `built` will count as unreadable.
    pub(super) fn unchanged_since(built: Option<SystemTime>) -> Self {
        Self { built, ..Self::default() }
    }

    fn is_current(&self, path: &Path) -> bool {
        let changed = || path.metadata().and_then(|metadata| metadata.modified());
        self.built.is_none_or(|built| changed().is_ok_and(|changed| changed <= built))
    }

    /// The first line has number 1.
    pub(super) fn line(&mut self, path: &Path, number: u32) -> Option<&str> {
        self.is_current(path).then_some(())?;
        let lines = || read(path).unwrap_or_default().lines().map(Box::from).collect();
        Some(self.lines.entry(path.to_owned()).or_insert_with(lines).get(number.checked_sub(1)? as usize)?)
    }

    /// `None` if the file cannot be read, or is not Rust.
    pub fn outline(&mut self, path: &Path) -> Option<Arc<Outline>> {
        self.is_current(path).then(|| self.present_outline(path))?
    }

    fn present_outline(&mut self, path: &Path) -> Option<Arc<Outline>> {
        let outline = || Outline::read(&read(path)?).map(Arc::new);
        self.outlines.entry(path.to_owned()).or_insert_with(outline).clone()
    }

    /// The package whose manifest is the nearest above a canonical path.
    pub fn package(&mut self, path: &Path) -> Option<Arc<Package>> {
        let folder = path.ancestors().skip(1).find(|folder| folder.join("Cargo.toml").is_file())?;
        if let Some(known) = self.packages.get(folder) {
            return known.clone();
        }
        let package = Package::read(folder, |path| self.present_outline(path)).map(Arc::new);
        self.packages.entry(folder.to_owned()).or_insert(package).clone()
    }
}
