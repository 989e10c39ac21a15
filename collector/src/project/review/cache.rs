//! What is kept of the base between reviews: its build, the profile of its first run, and which of its tests
//! are steady.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use crate::profile::{self, Profile, TestKey};
use crate::support::io::{interrupt, output, terminal};

/// This name has the same length as `build`, the head's folder, since tests allocate their program's path.
const FOLDER: &str = "prior";
const PROFILE: &str = "profile";
const STEADY: &str = "steady";
const LOCK_POLL: Duration = Duration::from_millis(100);

/// For some tests, how many runs have all given the figures of the cached profile.
pub type SteadyRuns = BTreeMap<TestKey, usize>;

/// Describes this build of alloc-flame, for a key. What another build has stored may mean something else.
pub fn program_key() -> String {
    let built = std::env::current_exe().and_then(|path| path.metadata()?.modified()).ok();
    format!("{} {built:?}", env!("CARGO_PKG_VERSION"))
}

/// The cache folder, locked so that only one review uses it at a time.
pub struct Cache {
    /// This is also the base's target directory.
    pub folder: PathBuf,
    _lock: File,
}

impl Cache {
    pub fn open(own_dir: &Path) -> Result<Self> {
        Self::in_folder(own_dir.join(FOLDER))
    }

    pub fn in_folder(folder: PathBuf) -> Result<Self> {
        output::create_dir(&folder)?;
        let path = folder.join("lock");
        let context = || format!("cannot lock {}", path.display());
        let lock = File::create(&path).with_context(context)?;
        for attempt in 0_u64.. {
            match lock.try_lock() {
                Ok(()) => break,
                Err(TryLockError::Error(error)) => return Err(error).with_context(context),
                Err(TryLockError::WouldBlock) if attempt == 0 => {
                    terminal::say("waiting for another review of this project to end");
                }
                Err(TryLockError::WouldBlock) => std::thread::sleep(LOCK_POLL),
            }
            interrupt::check()?;
        }
        Ok(Self { folder, _lock: lock })
    }

    /// The contents of a file, if they were stored under `key`.
    fn read(&self, file: &str, key: &str) -> Option<Vec<u8>> {
        let bytes = fs::read(self.folder.join(file)).ok()?;
        Some(bytes.strip_prefix(key.as_bytes())?.strip_prefix(b"\0")?.to_vec())
    }

    fn write(&self, file: &str, key: &str, bytes: &[u8]) -> Result<()> {
        output::write_file(&self.folder.join(file), &[key.as_bytes(), b"\0", bytes].concat())
    }

    /// The profile that was stored under `key`, unless it is damaged.
    pub fn load(&self, key: &str) -> Option<Profile> {
        profile::from_bytes(&self.read(PROFILE, key)?).ok()
    }

    /// Replaces the stored profile, whatever its key was.
    pub fn store(&self, key: &str, profile: &Profile) -> Result<()> {
        self.store_steady_runs(key, &SteadyRuns::new())?;
        self.write(PROFILE, key, &profile::to_bytes(profile)?)
    }

    pub fn steady_runs(&self, key: &str) -> SteadyRuns {
        let stored: Option<Vec<_>> = self.read(STEADY, key).and_then(|it| serde_json::from_slice(&it).ok());
        stored.into_iter().flatten().collect()
    }

    pub fn store_steady_runs(&self, key: &str, runs: &SteadyRuns) -> Result<()> {
        self.write(STEADY, key, &serde_json::to_vec(&Vec::from_iter(runs))?)
    }
}
