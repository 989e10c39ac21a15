//! The preload shim that travels inside this binary, and the environment that loads it.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use anyhow::{Context, Result};
use rustix::fs::{MemfdFlags, memfd_create};

use crate::collect::source::wire::shared::{ENVIRONMENT, FORCE_MALLOC};
use crate::support::procfs::own_fd_path;

const FILE_NAME: &str = "alloc-flame-shim";

pub const BYTES: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/shim.so"));

/// Where the shim can be loaded from while this process lives. Its frames are recognized by
/// `alloc-flame-shim` in the file's name.
pub fn path() -> Result<PathBuf> {
    static SHIM: OnceLock<File> = OnceLock::new();
    if let Some(file) = SHIM.get() {
        return Ok(own_fd_path(file));
    }
    let created = memfd_create(FILE_NAME, MemfdFlags::CLOEXEC).map(File::from).map_err(io::Error::from);
    let written = created.and_then(|mut file| file.write_all(BYTES).map(|()| file));
    let file = written.context("cannot put the preload shim in memory")?;
    Ok(own_fd_path(SHIM.get_or_init(|| file)))
}

/// Has `command` load the shim at `shim`, ahead of anything else that it preloads. With no `ring`,
/// the shim only fires its probes.
pub fn preload(command: &mut Command, shim: &Path, ring: Option<&Path>) {
    let set_here = command
        .get_envs()
        .find(|&(name, _)| name == "LD_PRELOAD")
        .map(|(_, value)| value.map(OsString::from));
    let mut preload = shim.as_os_str().to_owned();
    let others = set_here.unwrap_or_else(|| std::env::var_os("LD_PRELOAD")).unwrap_or_default();
    // Under another alloc-flame, that one's shim would report every process a second time.
    let is_a_shim =
        |path: &Path| path.read_link().is_ok_and(|file| file.to_string_lossy().contains(FILE_NAME));
    for other in
        std::env::split_paths(&others).filter(|other| !other.as_os_str().is_empty() && !is_a_shim(other))
    {
        preload.extend([OsStr::new(":"), other.as_os_str()]);
    }
    command.env("LD_PRELOAD", preload);
    command.env(OsStr::from_bytes(ENVIRONMENT.to_bytes()), ring.unwrap_or(Path::new("")));
}

/// Keeps a `LockedAllocator` from taking over, so that the shim records `malloc` in its place.
pub fn force_malloc(command: &mut Command) {
    command.env(OsStr::from_bytes(FORCE_MALLOC.to_bytes()), "1");
}
