//! Files in Git LFS. The base has a file's content where the head has, and else only its pointer.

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

/// Has `write`, a `checkout-index` under [`ON`], replace the pointers in `target` that the head did not skip.
pub fn follow_head(head: &Repository, target: &Path, entries: &[Entry], mut write: Command) -> Result<()> {
    if head.ask(&["config", "--get-regexp", r"^filter\.lfs\."]).is_err() {
        return Ok(());
    }
    let pointers = entries.iter().map(|entry| &entry.path).filter(|name| is_pointer(&target.join(name)));
    let (skipped, mut wanted): (Vec<_>, Vec<_>) =
        pointers.partition(|name| is_pointer(&head.root.join(name)));
    // A file that the head removed goes the way of the others.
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

/// Git LFS takes what it finds beside these folders: the head's objects, and those of the remotes on
/// this machine. It could not download from those, as it would apply our `lfs.storage` to them too.
fn object_folders(head: &Repository) -> Result<OsString> {
    let own = git::output(git::command(&head.root).args(["rev-parse", "--git-path", "objects"]))?;
    let remotes = head.ask(&["config", "--get-regexp", r"^remote\..*\.url$"]).unwrap_or_default();
    let remotes =
        remotes.lines().filter_map(|line| Some(line.split_once(' ')?.1.trim_start_matches("file://")));
    let theirs = remotes.flat_map(|path| [".git/objects", "objects"].map(|it| Path::new(path).join(it)));
    let folders = [git::path(&own).to_owned()].into_iter().chain(theirs).map(|it| head.root.join(it));
    // The list has no place for a path with a colon.
    Ok(join_paths(folders.filter(|it| it.is_dir() && join_paths([it]).is_ok()))?)
}
