//! What is kept of the base between reviews: its build, and the profile of its first run.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use crate::profile::{self, Profile};
use crate::support::io::{interrupt, output, terminal};

/// This name has the same length as `build`, the head's folder, since tests allocate their program's path.
const FOLDER: &str = "prior";
const PROFILE: &str = "profile";
const LOCK_POLL: Duration = Duration::from_millis(100);

/// The cache folder, locked so that only one review uses it at a time.
pub struct Cache {
    /// This is also the base's target directory.
    pub folder: PathBuf,
    _lock: File,
}

impl Cache {
    pub fn open(own_dir: &Path) -> Result<Self> {
        let folder = own_dir.join(FOLDER);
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

    /// The profile that was stored under `key`, unless it is damaged.
    pub fn load(&self, key: &str) -> Option<Profile> {
        let bytes = fs::read(self.folder.join(PROFILE)).ok()?;
        profile::from_bytes(bytes.strip_prefix(key.as_bytes())?.strip_prefix(b"\0")?).ok()
    }

    /// Replaces the stored profile, whatever its key was.
    pub fn store(&self, key: &str, profile: &Profile) -> Result<()> {
        let bytes = [key.as_bytes(), b"\0", &profile::to_bytes(profile)?].concat();
        output::write_file(&self.folder.join(PROFILE), &bytes)
    }
}
