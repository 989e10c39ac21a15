//! A commit's files in a folder of their own.
//!
//! The folder is not a git worktree, which would be registered in the user's repository and stay there if we
//! were killed. It lies outside the repository, so that cargo cannot mistake the head's workspace for its
//! own. Its path has the same length as the repository's, since a test that opens a fixture allocates that
//! path.

use std::fs::{self, DirBuilder, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Result, bail};

use super::export::export;
use super::git::Repository;
use super::manifest;
use crate::support::io::output;

/// This file names the cache that a checkout belongs to, so that we never remove anyone else's folder.
const OWNER_FILE: &str = ".git/alloc-flame";
const LONGEST_NAME: usize = 200;
/// The length of `alloc-flame-HASH`, which is the name if none can give the path the right length.
const DEFAULT_NAME_BYTES: usize = 20;
const ATTEMPTS: u32 = 16;

/// The folder is removed when this is dropped, or else by the next checkout for the same cache.
pub struct Checkout {
    pub root: PathBuf,
}

impl Checkout {
    /// Checks out `commit`. `workspace` is the cargo workspace's path within the repository. The
    /// caller must be the only user of the folder `cache`.
    pub fn new(repository: &Repository, commit: &str, workspace: &Path, cache: &Path) -> Result<Self> {
        let checkout = Self { root: claim(cache, repository.root.as_os_str().len())? };
        let root = &checkout.root;
        for name in export(repository, commit, root)?.iter().filter(|name| name.ends_with("Cargo.toml")) {
            manifest::anchor_outside_paths(root, name, &repository.root)?;
        }
        // Where the lock file is not committed, both sides still get the same dependencies.
        let lock = workspace.join("Cargo.lock");
        let borrowed = fs::read(repository.root.join(&lock)).ok();
        let borrowed = borrowed
            .filter(|_| root.join(workspace).is_dir() && root.join(&lock).symlink_metadata().is_err());
        if let Some(bytes) = &borrowed {
            fs::write(root.join(&lock), bytes)?;
        }
        set_times(root, first_seen(cache, &format!("{commit} {}\n", root.display()))?)?;
        Ok(checkout)
    }
}

impl Drop for Checkout {
    fn drop(&mut self) {
        let _ = remove(&self.root);
    }
}

/// Removes the owner file last, so that a removal that was cut short can be finished.
fn remove(root: &Path) -> std::io::Result<()> {
    for entry in fs::read_dir(root)? {
        let entry = entry?;
        if !entry.file_type()?.is_dir() {
            fs::remove_file(entry.path())?;
        } else if entry.file_name() != ".git" {
            fs::remove_dir_all(entry.path())?;
        }
    }
    fs::remove_dir_all(root)
}

/// Creates a private folder for the checkout. Every run gets the same path, of `length` bytes if possible.
fn claim(cache: &Path, length: usize) -> Result<PathBuf> {
    let places: Vec<_> =
        [std::env::temp_dir(), "/tmp".into()].iter().filter_map(|it| it.canonicalize().ok()).collect();
    let room = |place: &Path| {
        length.checked_sub(place.as_os_str().len() + 1).filter(|room| (1..=LONGEST_NAME).contains(room))
    };
    let fitting = places.iter().filter_map(|place| Some((place, room(place)?)));
    let owner = cache.as_os_str().as_bytes();
    let user = rustix::process::geteuid().as_raw();
    for (place, room) in fitting.chain(places.iter().map(|place| (place, DEFAULT_NAME_BYTES))) {
        for attempt in 0..ATTEMPTS {
            let hash = crc32fast::hash(owner).wrapping_add(attempt);
            let name = format!("{:_>room$}", format!("alloc-flame-{hash:08x}"));
            let root = place.join(&name[name.len() - room..]);
            let is_ours = root.symlink_metadata().is_ok_and(|it| it.is_dir() && it.uid() == user)
                && fs::read(root.join(OWNER_FILE)).is_ok_and(|named| named == owner);
            if is_ours {
                let _ = remove(&root);
            }
            if DirBuilder::new().mode(0o700).create(&root).is_ok() {
                output::create_dir(&root.join(".git"))?;
                output::write_file(&root.join(OWNER_FILE), owner)?;
                return Ok(root);
            }
        }
    }
    bail!(
        "cannot make a folder for the base in {}; set TMPDIR to one that can be written",
        std::env::temp_dir().display()
    )
}

/// The time at which the cache first held the checkout `what`. Cargo rebuilds sources that are newer than its
/// last build, so files with this date are rebuilt exactly when the base has changed.
fn first_seen(cache: &Path, what: &str) -> Result<SystemTime> {
    let stamp = cache.join("checkout");
    if !fs::read(&stamp).is_ok_and(|seen| seen == what.as_bytes()) {
        output::write_file(&stamp, what.as_bytes())?;
    }
    Ok(stamp.metadata()?.modified()?)
}

fn set_times(root: &Path, time: SystemTime) -> Result<()> {
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(&folder)? {
            let entry = entry?;
            match entry.file_type()? {
                kind if kind.is_dir() => folders.push(entry.path()),
                kind if kind.is_file() => File::open(entry.path())?.set_modified(time)?,
                _ => {}
            }
        }
        File::open(folder)?.set_modified(time)?;
    }
    Ok(())
}
