//! Starting the command, with ptrace attached before its first instruction.

use std::ffi::OsString;
use std::io::{self, PipeReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::ptrace;
use super::signals::Inbox;
use crate::support::procfs::Pid;

/// What to run, and how to watch it.
pub struct Job {
    pub program: OsString,
    pub arguments: Vec<OsString>,
    pub interval: Duration,
    /// Whether the figures cover the command's descendants.
    pub children: bool,
    pub ptrace: bool,
    /// Whether our stdout carries data, so that the command's must go to stderr.
    pub divert_stdout: bool,
}

pub struct Child {
    pub pid: Pid,
    /// Why the command runs without ptrace, if it does.
    pub untraced: Option<String>,
    /// Closed by a successful `exec`; carries the error of a failed one.
    failure: PipeReader,
}

/// `Command::spawn` would return only after the `exec`, by when a short program may be gone.
pub fn start(job: &Job, inbox: &Inbox) -> Result<Child> {
    let mut command = Command::new(&job.program);
    command.args(&job.arguments);
    if job.divert_stdout {
        command.stdout(io::stderr());
    }
    let (mut gate, mut opener) = io::pipe().context("cannot make a pipe")?;
    let (failure, mut complaint) = io::pipe().context("cannot make a pipe")?;

    // SAFETY: `track` has one thread, so the child may do anything that the parent could.
    let pid = unsafe { libc::fork() };
    if pid < 0 {
        return Err(io::Error::last_os_error()).context("cannot start a process");
    }
    if pid == 0 {
        drop(opener);
        // SAFETY: this `prctl` takes a number. It ties the command's life to ours without ptrace too.
        unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong) };
        if gate.read_exact(&mut [0]).is_ok() {
            inbox.restore();
            let code = command.exec().raw_os_error().unwrap_or(libc::EINVAL);
            let _ = complaint.write_all(&code.to_ne_bytes());
        }
        // SAFETY: `_exit` has no preconditions, and runs none of the parent's destructors.
        unsafe { libc::_exit(127) }
    }

    let pid = pid.cast_unsigned();
    let untraced = if job.ptrace {
        ptrace::seize(pid).err().map(|error| format!("ptrace was refused ({})", error.kind()))
    } else {
        Some("ptrace is turned off".to_owned())
    };
    opener.write_all(&[0]).context("cannot start the command")?;
    Ok(Child { pid, untraced, failure })
}

impl Child {
    /// Waits for the `exec`, and fails if that did. A traced child may be waiting for us, so ask
    /// it only once it has ended.
    pub fn check_started(&mut self, job: &Job) -> Result<()> {
        let mut code = [0; 4];
        if self.failure.read_exact(&mut code).is_err() {
            return Ok(());
        }
        let (error, program) =
            (io::Error::from_raw_os_error(i32::from_ne_bytes(code)), job.program.display());
        match error.kind() {
            io::ErrorKind::NotFound => {
                bail!(
                    "cannot run `{program}`: it or its interpreter was not found; check the name and the PATH"
                )
            }
            io::ErrorKind::PermissionDenied => {
                bail!("cannot run `{program}`: permission denied; it must be an executable file (`chmod +x`)")
            }
            _ => Err(error).with_context(|| format!("cannot run `{program}`")),
        }
    }
}
