//! The reasons not to attach that `/proc` shows, each with its remedy.

use std::os::unix::fs::MetadataExt;

use anyhow::{Result, bail, ensure};
use rustix::process::geteuid;

use crate::collect::source::wire::shared::Shared;
use crate::support::io::terminal;
use crate::support::procfs::{self, AddressSpace, Pid};

/// The shim, its shared memory and the tables of a few threads take less than half of this.
const LEAST_ADDRESS_ROOM: u64 = 64 << 20;

/// The kernel asks for the same right to open a process's memory as to ptrace it.
pub fn check_right_to_trace(pid: Pid) -> Result<()> {
    if let Some(tracer) = procfs::tracer_of(pid) {
        bail!("task {tracer} is tracing it, as a debugger does; detach that first");
    }
    if AddressSpace::open(pid).is_ok() {
        return Ok(());
    }
    let sudo = format!("run `sudo {}`", terminal::this_command());
    let is_own = procfs::executable(pid).symlink_metadata().is_ok_and(|it| it.uid() == geteuid().as_raw());
    match procfs::ptrace_scope() {
        Some(3) => bail!("kernel.yama.ptrace_scope is 3, which forbids ptrace until the next boot"),
        _ if geteuid().is_root() => {
            bail!("this user lacks CAP_SYS_PTRACE; start a container with `--cap-add SYS_PTRACE`")
        }
        Some(scope @ 1..) if is_own => {
            bail!("kernel.yama.ptrace_scope is {scope}; {sudo}, or `sudo sysctl kernel.yama.ptrace_scope=0`")
        }
        _ => bail!("it belongs to another user, or does not let itself be traced; {sudo}"),
    }
}

pub fn check_limits(pid: Pid) -> Result<()> {
    ensure!(
        procfs::address_room(pid).is_none_or(|room| room >= LEAST_ADDRESS_ROOM),
        "it is within {} MiB of its limit on memory, so the recorder could make its allocations fail; raise that with `prlimit --pid {pid} --as=unlimited --data=unlimited`",
        LEAST_ADDRESS_ROOM >> 20
    );
    ensure!(
        procfs::largest_file(pid).is_none_or(|bytes| bytes >= size_of::<Shared>() as u64),
        "its limit on the size of files is too low for the shared memory; raise that with `prlimit --pid {pid} --fsize=unlimited`"
    );
    Ok(())
}
