//! A traced command or test as a child process: its output, its time limit and its end.

use std::io::{self, PipeReader, Read};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::interrupt;

/// How much of the end of a test's output is kept.
const KEPT_OUTPUT_BYTES: usize = 256 << 10;
/// How long a command has to end by itself after an interrupt, and then after SIGTERM.
const GRACE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug)]
pub enum Settings {
    /// The user's own command: it keeps the terminal, and its stdout goes to stderr.
    Foreground,
    /// One test of many: its output is kept, and it never outlives this process.
    Test { timeout: Duration },
}

#[derive(Debug)]
pub struct Ended {
    pub pid: u32,
    pub exit: ExitStatus,
    pub timed_out: bool,
    /// The end of what a test wrote to stdout and stderr.
    pub output: Vec<u8>,
}

/// A child that is killed if it is dropped before its end.
pub struct Child {
    process: std::process::Child,
    settings: Settings,
    /// Becomes readable when the process ends. Old kernels have none.
    pidfd: Option<OwnedFd>,
    pipe: Option<PipeReader>,
    output: Vec<u8>,
    started: Instant,
    interrupted: Option<Instant>,
    was_told_to_end: bool,
    timed_out: bool,
    is_reaped: bool,
}

impl Child {
    pub fn spawn(mut command: Command, settings: Settings) -> Result<Self> {
        let mut pipe = None;
        if let Settings::Test { .. } = settings {
            let (reader, writer) = io::pipe()?;
            command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).process_group(0);
            // SAFETY: the descriptor is open, and `prctl` may be called between fork and exec.
            unsafe {
                libc::fcntl(reader.as_raw_fd(), libc::F_SETFL, libc::O_NONBLOCK);
                command.pre_exec(|| {
                    libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                    Ok(())
                });
            }
            pipe = Some(reader);
        } else {
            command.stdout(io::stderr().as_fd().try_clone_to_owned()?);
        }
        let process = command.spawn().with_context(|| {
            format!("cannot run {}; check that it exists and is executable", command.get_program().display())
        })?;
        // SAFETY: the call takes no pointers, and a descriptor that is not negative is new and ours.
        let pidfd = unsafe {
            let fd = libc::syscall(libc::SYS_pidfd_open, process.id(), 0);
            (fd >= 0).then(|| OwnedFd::from_raw_fd(fd as i32))
        };
        let (output, started) = (Vec::new(), Instant::now());
        Ok(Self {
            process,
            settings,
            pidfd,
            pipe,
            output,
            started,
            interrupted: None,
            was_told_to_end: false,
            timed_out: false,
            is_reaped: false,
        })
    }

    /// Waits for at most `pause`, and returns the child's end if it has come.
    pub fn wait(&mut self, pause: Duration) -> Result<Option<Ended>> {
        let descriptors =
            [self.pidfd.as_ref().map(AsRawFd::as_raw_fd), self.pipe.as_ref().map(AsRawFd::as_raw_fd)];
        let mut watched =
            descriptors.map(|fd| libc::pollfd { fd: fd.unwrap_or(-1), events: libc::POLLIN, revents: 0 });
        let pause = libc::timespec { tv_sec: pause.as_secs() as _, tv_nsec: pause.subsec_nanos().into() };
        // SAFETY: both pointers are valid for the call; negative descriptors are ignored.
        unsafe { libc::ppoll(watched.as_mut_ptr(), 2, &raw const pause, std::ptr::null()) };

        let exit = self.process.try_wait()?;
        self.read_output();
        let Some(exit) = exit else {
            self.enforce_limits();
            return Ok(None);
        };
        self.is_reaped = true;
        let output = std::mem::take(&mut self.output);
        Ok(Some(Ended { pid: self.process.id(), exit, timed_out: self.timed_out, output }))
    }

    fn read_output(&mut self) {
        if let Some(pipe) = &mut self.pipe {
            // It stops with an error once the pipe is empty, and short of the limit at its end.
            let limit = 1 << 20;
            if pipe.take(limit).read_to_end(&mut self.output).is_ok_and(|read| (read as u64) < limit) {
                self.pipe = None;
            }
        }
        if self.output.len() > 2 * KEPT_OUTPUT_BYTES {
            self.output.splice(..self.output.len() - KEPT_OUTPUT_BYTES, *b"[earlier output left out]\n");
        }
    }

    fn enforce_limits(&mut self) {
        match self.settings {
            Settings::Test { timeout } => {
                self.timed_out |= self.started.elapsed() > timeout;
                if self.timed_out || interrupt::requested() {
                    self.signal(libc::SIGKILL);
                }
            }
            // Ctrl-C reaches the command by itself; a signal sent to this process alone does not.
            Settings::Foreground if interrupt::requested() => {
                match self.interrupted.get_or_insert_with(Instant::now).elapsed() {
                    waited if waited > 5 * GRACE => self.signal(libc::SIGKILL),
                    waited if waited > GRACE && !std::mem::replace(&mut self.was_told_to_end, true) => {
                        self.signal(libc::SIGTERM);
                    }
                    _ => {}
                }
            }
            Settings::Foreground => {}
        }
    }

    fn signal(&self, signal: i32) {
        let pid = self.process.id() as i32;
        // SAFETY: the child is not reaped, so the id is still its own, and a test leads its group.
        unsafe { libc::kill(if let Settings::Test { .. } = self.settings { -pid } else { pid }, signal) };
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if !self.is_reaped {
            self.signal(libc::SIGKILL);
            let _ = self.process.wait();
        }
    }
}
