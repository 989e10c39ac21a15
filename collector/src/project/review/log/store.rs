//! What `log` keeps between its runs: each commit's profile, and what each comparison found.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::profile::{self, Profile};
use crate::report::render::log::Finding;
use crate::support::io::output;

/// A file's name holds its commit, and a hash of its `key`, which describes all that decides its contents. A file
/// that is damaged counts as missing.
pub struct Store(PathBuf);

impl Store {
    pub fn open(own_dir: &Path) -> Result<Self> {
        let folder = own_dir.join("log");
        output::create_dir(&folder).map(|()| Self(folder))
    }

    fn path(&self, commit: &str, key: &str, extension: &str) -> PathBuf {
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(key);
        self.0.join(format!("{commit}-{hash:016x}.{extension}"))
    }

    pub fn finding(&self, commit: &str, key: &str) -> Option<Finding> {
        serde_json::from_slice(&std::fs::read(self.path(commit, key, "step")).ok()?).ok()
    }

    pub fn keep_finding(&self, commit: &str, key: &str, finding: &Finding) -> Result<()> {
        output::write_file(&self.path(commit, key, "step"), &serde_json::to_vec(finding)?)
    }

    /// The stored profile, or else the one that `record` makes. That is stored unless it lost events.
    pub fn profile(
        &self,
        commit: &str,
        key: &str,
        record: impl FnOnce() -> Result<Profile>,
    ) -> Result<Profile> {
        let path = self.path(commit, key, "json");
        if let Ok(stored) = profile::load(&path) {
            return Ok(stored);
        }
        let profile = record()?;
        if profile.recording.quality.complete != Some(false) {
            output::write_file(&path, &profile::to_bytes(&profile)?)?;
        }
        Ok(profile)
    }
}
