//! The paths of a task's entries in `/proc`.

use std::fmt::Display;
use std::os::fd::{AsFd, AsRawFd};
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::Pid;

pub(super) const ROOT: &str = "/proc";
/// Stands for this process's id, whichever pid namespace `/proc` belongs to.
pub(super) const OWN: &str = "self";

/// The kernel appends this to the path of an open file that has been deleted.
pub const DELETED_SUFFIX: &str = " (deleted)";

pub(super) fn entry(task: impl Display, name: &str) -> PathBuf {
    format!("{ROOT}/{task}/{name}").into()
}

/// The text of one of a task's entries. Names and paths in it can hold any bytes.
pub(super) fn read(task: impl Display, name: &str) -> io::Result<String> {
    fs::read(entry(task, name)).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

pub fn folder(task: Pid) -> PathBuf {
    entry(task, "")
}

pub fn exists(task: Pid) -> bool {
    folder(task).exists()
}

/// A path that opens the process's executable, even if that was rebuilt or deleted, or is in a container.
pub fn executable(process: Pid) -> PathBuf {
    entry(process, "exe")
}

/// The folder of the process's open files.
pub fn descriptors(process: Pid) -> PathBuf {
    entry(process, "fd")
}

/// A path to an open file of ours that the kernel, and other processes of this user, can follow.
pub fn own_fd_path(file: &impl AsFd) -> PathBuf {
    descriptors(std::process::id()).join(file.as_fd().as_raw_fd().to_string())
}

/// The file that identifies a process's pid namespace, or ours for `None`.
pub fn pid_namespace(process: Option<Pid>) -> PathBuf {
    process.map_or_else(|| entry(OWN, "ns/pid"), |process| entry(process, "ns/pid"))
}

/// A path that opens the file which the process, perhaps in a container, knows as `path`.
pub fn seen_from(process: Pid, path: &Path) -> PathBuf {
    entry(process, "root").join(path.strip_prefix("/").unwrap_or(path))
}
