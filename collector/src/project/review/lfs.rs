//! Fills in the base's Git LFS files. A file gets its content if the head has it, and otherwise stays a
//! pointer.

use std::env::join_paths;
use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use super::git::{self, Entry, Repository};

/// Settings under which git writes pointers.
pub const OFF: [&str; 3] = ["filter.lfs.process=", "filter.lfs.smudge=", "filter.lfs.required=false"];
/// Settings under which git writes content, even after `git lfs install --skip-smudge`.
pub const ON: [&str; 4] = [
    "filter.lfs.process=git-lfs filter-process",
    "filter.lfs.required=true",
    "lfs.fetchinclude=",
    "lfs.fetchexclude=",
];

/// By the Git LFS specification, a pointer is shorter than this, and starts with its version.
const POINTER_LIMIT_BYTES: u64 = 1024;
const POINTER_START: &[u8] = b"version https://git-lfs";

fn is_pointer(file: &Path) -> bool {
    file.symlink_metadata().is_ok_and(|it| it.is_file() && it.len() < POINTER_LIMIT_BYTES)
        && fs::read(file).is_ok_and(|bytes| bytes.starts_with(POINTER_START))
}

/// Replaces the pointers in `target` that the head did not skip. `write` is a `checkout-index` with [`ON`].
pub fn follow_head(head: &Repository, target: &Path, entries: &[Entry], mut write: Command) -> Result<()> {
    if head.ask(&["config", "--get-regexp", r"^filter\.lfs\."]).is_err() {
        return Ok(());
    }
    let pointers = entries.iter().map(|entry| &entry.path).filter(|name| is_pointer(&target.join(name)));
    let (skipped, mut wanted): (Vec<_>, Vec<_>) =
        pointers.partition(|name| is_pointer(&head.root.join(name)));
    // A file that the head removed is fetched only if the head skipped no file at all.
    wanted.retain(|name| skipped.is_empty() || head.root.join(name).exists());
    if wanted.is_empty() {
        return Ok(());
    }
    let names: Vec<&[u8]> = wanted.iter().flat_map(|name| [name.as_os_str().as_bytes(), b"\0"]).collect();
    write.env("GIT_ALTERNATE_OBJECT_DIRECTORIES", object_folders(head)?);
    git::output_for(write.env_remove("GIT_LFS_SKIP_SMUDGE").args(["-z", "--stdin"]), &names.concat())
        .map(drop)
        .context("cannot get its files from Git LFS; run `git lfs fetch origin` with that commit")
}

/// The object folders of the head and of any remotes on this machine, beside which Git LFS looks for content.
/// It could not download from those remotes, because it would apply our `lfs.storage` to them too.
fn object_folders(head: &Repository) -> Result<OsString> {
    let own = git::output(git::command(&head.root).args(["rev-parse", "--git-path", "objects"]))?;
    let remotes = head.ask(&["config", "--get-regexp", r"^remote\..*\.url$"]).unwrap_or_default();
    let remotes =
        remotes.lines().filter_map(|line| Some(line.split_once(' ')?.1.trim_start_matches("file://")));
    let theirs = remotes.flat_map(|path| [".git/objects", "objects"].map(|it| Path::new(path).join(it)));
    let folders = [git::path(&own).to_owned()].into_iter().chain(theirs).map(|it| head.root.join(it));
    // A path that contains a colon cannot be written in the list.
    Ok(join_paths(folders.filter(|it| it.is_dir() && join_paths([it]).is_ok()))?)
}
