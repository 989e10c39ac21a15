//! A commit's files in a folder of their own.
//!
//! The folder is not a git worktree, which would be registered in the user's repository and stay there if we
//! were killed. It lies outside the repository, so that cargo cannot mistake the head's workspace for its
//! own.

use std::fs::{self, DirBuilder, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Result, bail};

use super::export::export;
use super::git::Repository;
use super::manifest;
use super::places::Place;
use crate::support::io::output;

/// This file names the cache that a checkout belongs to, so that we never remove anyone else's folder.
const OWNER_FILE: &str = ".git/alloc-flame";
const ATTEMPTS: u32 = 16;

/// The folder is removed when this is dropped, or else by the next checkout for the same cache.
pub struct Checkout {
    pub root: PathBuf,
    /// The outermost folder that was made for it, which is `root` or one above.
    top: PathBuf,
}

impl Checkout {
    /// Checks out `commit`. `workspace` is the cargo workspace's path within the repository. The
    /// caller must be the only user of the folder `cache`.
    pub fn new(repository: &Repository, commit: &str, workspace: &Path, cache: &Path) -> Result<Self> {
        let checkout = claim(cache, &repository.root)?;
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
        let _ = remove(&self.root, &self.top);
    }
}

/// Removes the owner file last, so that a removal that was cut short can be finished.
fn remove(root: &Path, top: &Path) -> std::io::Result<()> {
    for entry in fs::read_dir(root)? {
        let entry = entry?;
        if !entry.file_type()?.is_dir() {
            fs::remove_file(entry.path())?;
        } else if entry.file_name() != ".git" {
            fs::remove_dir_all(entry.path())?;
        }
    }
    fs::remove_dir_all(top)
}

/// Creates a private folder for the base of `repository`. Every run gets the same path.
fn claim(cache: &Path, repository: &Path) -> Result<Checkout> {
    let temporary: Vec<_> =
        [std::env::temp_dir(), "/tmp".into()].iter().filter_map(|it| it.canonicalize().ok()).collect();
    let owner = cache.as_os_str().as_bytes();
    let user = rustix::process::geteuid().as_raw();
    for Place { parent, name_bytes: room, inside } in Place::all(repository, &temporary) {
        for attempt in 0..ATTEMPTS {
            let hash = crc32fast::hash(owner).wrapping_add(attempt);
            let name = format!("{:_>room$}", format!("alloc-flame-{hash:08x}"));
            let top = parent.join(&name[name.len() - room..]);
            let root = PathBuf::from_iter(top.iter().chain(&inside));
            let is_ours = top.symlink_metadata().is_ok_and(|it| it.is_dir() && it.uid() == user)
                && fs::read(root.join(OWNER_FILE)).is_ok_and(|named| named == owner);
            if is_ours {
                let _ = remove(&root, &top);
            }
            if DirBuilder::new().mode(0o700).create(&top).is_ok() {
                output::create_dir(&root.join(".git"))?;
                output::write_file(&root.join(OWNER_FILE), owner)?;
                return Ok(Checkout { root, top });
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
