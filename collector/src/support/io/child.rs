//! Runs a traced command or test as a child process: keeps its output, enforces its time limit, and stops it
//! when the user interrupts.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{self, Pid, PidfdFlags, Signal, WaitOptions};

use super::{clock, interrupt, spawn};
use crate::support::procfs;

/// How much of the end of a test's output is kept.
const KEPT_OUTPUT_BYTES: usize = 256 << 10;
/// How much output is read at a time, so that a talkative test cannot delay the check of its time limit.
const READ_STEP_BYTES: u64 = 1 << 20;
/// A test's output is left in its pipe for this long. Most tests have ended by then, and a wake-up for each of their
/// writes would cost more than the write.
const UNREAD_START: Duration = Duration::from_millis(5);
/// After an interrupt, a command that still runs gets SIGTERM and then SIGKILL after these delays.
const TERMINATE_AFTER: Duration = Duration::from_secs(1);
const KILL_AFTER: Duration = Duration::from_secs(5);
const ENDING_SIGNALS: [Signal; 4] = [Signal::INT, Signal::TERM, Signal::HUP, Signal::KILL];

#[derive(Clone, Copy, Debug)]
pub enum Settings {
    /// The user's own command. It keeps the terminal, and its stdout goes to stderr.
    Foreground,
    /// One test of a suite. Its output is captured, and it never outlives this process. Its program must be a
    /// path, and its environment is only what was set on the command. `is_one_of_many` says that this thread is
    /// likely to run more tests of the same program, and starts that directly. The test times out
    /// after `timeout`, or as soon as the process that it runs `on_behalf_of` has gone.
    Test { timeout: Duration, is_one_of_many: bool, on_behalf_of: Option<Pid> },
}

#[derive(Debug)]
pub struct Ended {
    pub pid: u32,
    pub exit: ExitStatus,
    pub timed_out: bool,
    /// The user asked it to stop, and it then exited or died of a termination signal rather than a crash.
    pub was_stopped: bool,
    /// The kernel saw it, or a child that it waited for, write to a file on a disk.
    pub wrote_to_disk: bool,
    /// The end of what a test wrote to stdout and stderr.
    pub output: Vec<u8>,
}

/// Drops the start of an output that has grown long.
pub fn keep_end(output: &mut Vec<u8>) {
    if output.len() > 2 * KEPT_OUTPUT_BYTES {
        output.splice(..output.len() - KEPT_OUTPUT_BYTES, *b"[earlier output left out]\n");
    }
}

/// Has the kernel kill the command when the thread that spawns it ends.
pub fn end_with_this_thread(command: &mut Command) {
    let ask_for_signal = || {
        let _ = process::set_parent_process_death_signal(Some(Signal::KILL));
        Ok(())
    };
    // SAFETY: the closure makes one system call, and neither allocates nor locks, so it can run after `fork`.
    unsafe { command.pre_exec(ask_for_signal) };
}

/// A running child process. Dropping it before it has ended kills it.
pub struct Child {
    pid: Pid,
    settings: Settings,
    /// Becomes readable when the process ends. Old kernels have none.
    pidfd: Option<OwnedFd>,
    pipe: Option<PipeReader>,
    /// A forked test opens the pipe through this.
    _kept_open: Option<PipeWriter>,
    output: Vec<u8>,
    started: Instant,
    interrupted: Option<Instant>,
    /// The child's descendants and their start times, noted when it was sent SIGTERM.
    told_to_end: Option<Vec<(u32, Option<u64>)>>,
    timed_out: bool,
    is_reaped: bool,
}

impl Child {
    pub fn spawn(command: Command, settings: Settings) -> Result<Self> {
        Self::fork_or_spawn(command, settings, |_, _| None)
    }

    /// A test is first offered to `fork`, with the pipe for its output.
    pub fn fork_or_spawn(
        mut command: Command,
        settings: Settings,
        fork: impl FnOnce(&Command, &PipeWriter) -> Option<Pid>,
    ) -> Result<Self> {
        let (mut pipe, mut kept_open) = (None, None);
        let spawned = if let Settings::Test { .. } = settings {
            let (reader, writer) = io::pipe()?;
            rustix::io::ioctl_fionbio(&reader, true)?;
            pipe = Some(reader);
            match fork(&command, &writer) {
                Some(pid) => {
                    kept_open = Some(writer);
                    Ok(pid)
                }
                None => {
                    spawn::tied_to_this_thread(&command, File::open("/dev/null")?.as_fd(), writer.as_fd())
                }
            }
        } else {
            command.stdout(io::stderr().as_fd().try_clone_to_owned()?);
            command.spawn().map(|process| Pid::from_child(&process))
        };
        let pid = spawned.with_context(|| {
            format!("cannot run {}; check that it exists and is executable", command.get_program().display())
        })?;
        Ok(Self {
            pid,
            settings,
            pidfd: process::pidfd_open(pid, PidfdFlags::empty()).ok(),
            pipe,
            _kept_open: kept_open,
            output: Vec::new(),
            started: Instant::now(),
            interrupted: None,
            told_to_end: None,
            timed_out: false,
            is_reaped: false,
        })
    }

    /// Waits for at most `pause`, and returns how the child ended if it has.
    pub fn wait(&mut self, pause: Duration) -> Result<Option<Ended>> {
        let is_starting = self.pidfd.is_some() && self.started.elapsed() < UNREAD_START;
        let pause = if is_starting { pause.min(UNREAD_START) } else { pause };
        let pipe = self.pipe.as_ref().filter(|_| !is_starting);
        let descriptors = [self.pidfd.as_ref().map(AsFd::as_fd), pipe.map(AsFd::as_fd)];
        let mut watched: Vec<_> =
            descriptors.into_iter().flatten().map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        // `poll` fails if a signal interrupts it, which only shortens the pause.
        let _ = rustix::event::poll(&mut watched, Some(&Timespec::try_from(pause)?));

        // `wait4` also reports the ptrace stops of a heap scan, which do not end the child.
        let reaped = self.try_reap()?.filter(|(exit, _)| exit.stopped_signal().is_none());
        self.read_output();
        let Some((exit, usage)) = reaped else {
            self.enforce_limits();
            return Ok(None);
        };
        self.is_reaped = true;
        self.await_descendants();
        let is_asked_for = |signal| ENDING_SIGNALS.iter().any(|it| it.as_raw() == signal);
        let was_stopped = interrupt::requested() && exit.signal().is_none_or(is_asked_for);
        let (pid, output) = (self.pid.as_raw_pid() as u32, std::mem::take(&mut self.output));
        Ok(Some(Ended {
            pid,
            exit,
            timed_out: self.timed_out,
            was_stopped,
            wrote_to_disk: usage.ru_oublock > 0,
            output,
        }))
    }

    fn try_reap(&self) -> io::Result<Option<(ExitStatus, libc::rusage)>> {
        // SAFETY: zeros are a valid `rusage`.
        let (mut status, mut usage) = (0, unsafe { std::mem::zeroed() });
        // SAFETY: both outputs are writable.
        match unsafe { libc::wait4(self.pid.as_raw_pid(), &raw mut status, libc::WNOHANG, &raw mut usage) } {
            ..0 => Err(io::Error::last_os_error()),
            0 => Ok(None),
            _ => Ok(Some((ExitStatus::from_raw(status), usage))),
        }
    }

    /// Gives descendants time to end: a wrapper script dies at once, while the program it started may be
    /// slow.
    fn await_descendants(&self) {
        let is_in_time = || self.interrupted.is_some_and(|since| since.elapsed() <= KILL_AFTER);
        while self.descendants().next().is_some() && is_in_time() {
            std::thread::sleep(Duration::from_millis(5));
        }
        self.signal_descendants(Signal::KILL);
    }

    /// The descendants that were sent SIGTERM and still run. The start time guards against a reused pid.
    fn descendants(&self) -> impl Iterator<Item = Pid> {
        let told = self.told_to_end.iter().flatten();
        let running = told.filter(|&&(pid, start)| start.is_some() && procfs::start_time(pid) == start);
        running.filter_map(|&(pid, _)| Pid::from_raw(pid as i32))
    }

    fn signal_descendants(&self, signal: Signal) {
        self.descendants().for_each(|pid| _ = process::kill_process(pid, signal));
    }

    fn read_output(&mut self) {
        if let Some(pipe) = &mut self.pipe {
            // An empty pipe gives `WouldBlock`, so a successful short read means that the pipe was closed.
            let read = pipe.take(READ_STEP_BYTES).read_to_end(&mut self.output);
            if read.is_ok_and(|bytes| (bytes as u64) < READ_STEP_BYTES) {
                self.pipe = None;
            }
        }
        keep_end(&mut self.output);
    }

    fn enforce_limits(&mut self) {
        match self.settings {
            Settings::Test { timeout, on_behalf_of, .. } => {
                let is_abandoned = on_behalf_of.is_some_and(|pid| process::test_kill_process(pid).is_err());
                self.timed_out |= self.started.elapsed() > timeout || is_abandoned;
                if self.timed_out || interrupt::requested() {
                    self.signal(Signal::KILL);
                }
            }
            // Ctrl-C reaches the command by itself; a signal sent to this process alone does not.
            Settings::Foreground if interrupt::requested() => {
                match self.interrupted.get_or_insert_with(Instant::now).elapsed() {
                    waited if waited > KILL_AFTER => self.signal(Signal::KILL),
                    _ if self.told_to_end.is_some() => {}
                    waited if waited > TERMINATE_AFTER || interrupt::is_overdue(clock::now()) => {
                        let descendants = procfs::descendants(self.pid.as_raw_pid() as u32).into_iter();
                        self.told_to_end =
                            Some(descendants.map(|pid| (pid, procfs::start_time(pid))).collect());
                        self.signal(Signal::TERM);
                        self.signal_descendants(Signal::TERM);
                    }
                    _ => {}
                }
            }
            Settings::Foreground => {}
        }
    }

    /// Signals the child, or a test's process group. The child is not reaped yet, so its pid is not reused.
    fn signal(&self, signal: Signal) {
        let _ = match self.settings {
            Settings::Test { .. } => process::kill_process_group(self.pid, signal),
            Settings::Foreground => process::kill_process(self.pid, signal),
        };
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if !self.is_reaped {
            self.signal(Signal::KILL);
            let _ = rustix::io::retry_on_intr(|| process::waitpid(Some(self.pid), WaitOptions::empty()));
        }
    }
}

/// The variables that were set on a command.
pub fn variables_of(command: &Command) -> impl Iterator<Item = (&OsStr, &OsStr)> {
    command.get_envs().filter_map(|(name, value)| Some((name, value?)))
}

/// Copies a command's program, arguments, working directory and the variables that were set on it.
pub fn copy_of(command: &Command) -> Command {
    let mut copy = Command::new(command.get_program());
    copy.args(command.get_args()).envs(variables_of(command));
    command.get_current_dir().map(|folder| copy.current_dir(folder));
    copy
}
