//! Starting the command, with ptrace attached before its first instruction.

use std::ffi::OsString;
use std::io::{self, PipeReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::io::Errno;
use rustix::process::{Signal, set_parent_process_death_signal};

use super::ptrace;
use super::signals::BlockedSignals;
use crate::support::procfs::Pid;

/// The exit status of a child that could not become the command, as a shell gives it.
const NOT_STARTED: i32 = 127;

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
    exec_error: PipeReader,
}

/// Forks the command by hand. `Command::spawn` returns only after the `exec`, when a short program may be
/// gone.
pub fn start(job: &Job, blocked: &BlockedSignals) -> Result<Child> {
    let mut command = Command::new(&job.program);
    command.args(&job.arguments);
    if job.divert_stdout {
        command.stdout(io::stderr());
    }
    // The child waits for a byte on this pipe, which comes once ptrace is attached.
    let (mut go_reader, mut go_writer) = io::pipe().context("cannot make a pipe")?;
    let (exec_error, mut error_writer) = io::pipe().context("cannot make a pipe")?;

    // SAFETY: `track` has one thread, so the child may do anything that the parent could.
    let pid = unsafe { libc::fork() };
    if pid < 0 {
        return Err(io::Error::last_os_error()).context("cannot start a process");
    }
    if pid == 0 {
        drop(go_writer);
        // The command must die with us even when ptrace is not attached.
        let _ = set_parent_process_death_signal(Some(Signal::KILL));
        if go_reader.read_exact(&mut [0]).is_ok() {
            blocked.restore();
            let code = command.exec().raw_os_error().unwrap_or(Errno::INVAL.raw_os_error());
            let _ = error_writer.write_all(&code.to_ne_bytes());
        }
        // SAFETY: `_exit` has no preconditions, and runs none of the parent's destructors.
        unsafe { libc::_exit(NOT_STARTED) }
    }

    let pid = pid.cast_unsigned();
    let untraced = if job.ptrace {
        ptrace::seize(pid).err().map(|error| format!("ptrace was refused ({})", error.kind()))
    } else {
        Some("ptrace is turned off".to_owned())
    };
    go_writer.write_all(&[0]).context("cannot start the command")?;
    Ok(Child { pid, untraced, exec_error })
}

impl Child {
    /// Waits for the `exec`, and returns its error if it failed. A traced child may be stopped and waiting
    /// for us, so call this on one only after it has ended.
    pub fn check_started(&mut self, job: &Job) -> Result<()> {
        let mut code = [0; 4];
        if self.exec_error.read_exact(&mut code).is_err() {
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
