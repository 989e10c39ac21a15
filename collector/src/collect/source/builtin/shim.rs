//! The preload shim that travels inside this binary, and the environment that loads it.

use std::ffi::{CStr, OsStr, OsString};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use anyhow::{Context, Result};

use crate::collect::source::wire::ENVIRONMENT;

pub const BYTES: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/shim.so"));

/// A file in memory. Other processes open it through [`path_of`], so nothing is left on disk
/// however this one ends.
pub(super) fn memory_file(name: &CStr) -> io::Result<File> {
    // SAFETY: `name` is a C string, and a descriptor that is not negative is new and ours.
    unsafe {
        let fd = libc::memfd_create(name.as_ptr(), libc::MFD_CLOEXEC);
        if fd < 0 { Err(io::Error::last_os_error()) } else { Ok(File::from_raw_fd(fd)) }
    }
}

pub(super) fn path_of(file: &File) -> PathBuf {
    format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd()).into()
}

/// Where the shim can be loaded from while this process lives. Its frames are recognized by
/// `alloc-flame-shim` in the file's name.
pub fn path() -> Result<PathBuf> {
    static SHIM: OnceLock<File> = OnceLock::new();
    if let Some(file) = SHIM.get() {
        return Ok(path_of(file));
    }
    let written = memory_file(c"alloc-flame-shim").and_then(|mut file| file.write_all(BYTES).map(|()| file));
    let file = written.context("cannot put the preload shim in memory")?;
    Ok(path_of(SHIM.get_or_init(|| file)))
}

/// Has `command` load the shim at `shim`, ahead of anything else that it preloads. With no `ring`,
/// the shim only fires its probes.
pub fn preload(command: &mut Command, shim: &Path, ring: Option<&Path>) {
    let set_here = command
        .get_envs()
        .find(|&(name, _)| name == "LD_PRELOAD")
        .map(|(_, value)| value.map(OsString::from));
    let mut preload = shim.as_os_str().to_owned();
    if let Some(others) = set_here.unwrap_or_else(|| std::env::var_os("LD_PRELOAD")) {
        preload.extend([OsStr::new(":"), &others]);
    }
    command.env("LD_PRELOAD", preload);
    command.env(OsStr::from_bytes(ENVIRONMENT.to_bytes()), ring.unwrap_or(Path::new("")));
}

/// Keeps a `LockedAllocator` from taking over, so that the shim records `malloc` in its place.
pub fn force_malloc(command: &mut Command) {
    command.env(OsStr::from_bytes(crate::collect::source::wire::FORCE_MALLOC.to_bytes()), "1");
}
