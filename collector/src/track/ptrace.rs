//! Waiting for tasks, and the ptrace requests that hold and release them. See ptrace(2).

use std::io;
use std::mem::zeroed;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use libc::{c_int, c_uint};
use rustix::fs::Mode;

use crate::support::procfs::{self, Pid};

/// What happened to a task. Under ptrace, every event but `Ended` holds the task until it is resumed.
#[derive(Clone, Copy)]
pub enum Event {
    Ended(ExitStatus),
    /// It is about to exit, and still has its memory.
    Exiting,
    /// It has just called `exec`.
    Exec,
    /// It made a thread or a process. A child of `vfork` borrows its parent's memory.
    Spawned {
        is_vfork: bool,
    },
    /// It is about to receive this signal.
    Signalled(c_int),
    /// Job control stopped it.
    Stopped,
    /// It is new, or job control continued it.
    Running,
}

pub struct Notification {
    pub event: Event,
    /// `ru_maxrss`: the highest resident size of the process under any program it has run, of the
    /// copy of its parent that it began as, and of the children that it has waited for.
    pub max_rss_bytes: u64,
}

const NO_PTRACE_EVENT: c_int = 0;

/// The `PTRACE_EVENT_` number in a wait status.
fn ptrace_event(status: c_int) -> c_int {
    status >> 16
}

fn wait_flags(traced: bool) -> c_int {
    libc::WNOHANG | libc::__WALL | if traced { 0 } else { libc::WSTOPPED | libc::WCONTINUED }
}

/// Finds a task with an event, without consuming the event. Fails when we have neither child nor tracee.
pub fn pending(traced: bool) -> io::Result<Option<Pid>> {
    // SAFETY: all zeros are a valid `siginfo_t`, which `waitid` fills in or leaves with a pid of 0.
    unsafe {
        let mut info: libc::siginfo_t = zeroed();
        if libc::waitid(libc::P_ALL, 0, &mut info, wait_flags(traced) | libc::WEXITED | libc::WNOWAIT) != 0 {
            return Err(io::Error::last_os_error());
        }
        Ok(Some(info.si_pid().cast_unsigned()).filter(|&task| task != 0))
    }
}

/// Consumes the task's event. If the task has ended, this also removes it from `/proc`.
pub fn take(task: Pid, traced: bool) -> Option<Notification> {
    let mut status = 0;
    // SAFETY: all zeros are a valid `rusage`, and both pointers are to live locals.
    let usage = unsafe {
        let mut usage: libc::rusage = zeroed();
        (libc::wait4(task.cast_signed(), &mut status, wait_flags(traced), &mut usage) > 0).then_some(usage)?
    };
    let signal = libc::WSTOPSIG(status);
    let event = match ptrace_event(status) {
        _ if libc::WIFCONTINUED(status) => Event::Running,
        _ if !libc::WIFSTOPPED(status) => Event::Ended(ExitStatus::from_raw(status)),
        _ if !traced => Event::Stopped,
        NO_PTRACE_EVENT => Event::Signalled(signal),
        libc::PTRACE_EVENT_EXIT => Event::Exiting,
        libc::PTRACE_EVENT_EXEC => Event::Exec,
        libc::PTRACE_EVENT_VFORK => Event::Spawned { is_vfork: true },
        libc::PTRACE_EVENT_FORK | libc::PTRACE_EVENT_CLONE => Event::Spawned { is_vfork: false },
        _ if signal == libc::SIGTRAP => Event::Running,
        _ => Event::Stopped,
    };
    Some(Notification { event, max_rss_bytes: (usage.ru_maxrss as u64).saturating_mul(1024) })
}

/// Makes a ptrace request with a numeric argument. If the task was killed meanwhile, the next wait says so.
fn request(request: c_uint, task: Pid, argument: c_int) -> bool {
    // SAFETY: none of the requests made here reads or writes our memory.
    unsafe { libc::ptrace(request as _, task, 0_usize, argument as usize) == 0 }
}

/// Follows the process and all that it starts. The kernel kills them if we die first.
pub fn seize(process: Pid) -> io::Result<()> {
    let options = libc::PTRACE_O_TRACEEXIT
        | libc::PTRACE_O_TRACEEXEC
        | libc::PTRACE_O_TRACECLONE
        | libc::PTRACE_O_TRACEFORK
        | libc::PTRACE_O_TRACEVFORK
        | libc::PTRACE_O_EXITKILL;
    if request(libc::PTRACE_SEIZE as _, process, options) { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Whether ptrace has kept the process's set-user-ID program from changing its user.
pub fn withholds_set_user_id(process: Pid) -> bool {
    let user = rustix::process::geteuid();
    let changes_user = |file: std::fs::Metadata| {
        Mode::from_raw_mode(file.mode()).contains(Mode::SUID) && file.uid() != user.as_raw()
    };
    !user.is_root() && procfs::executable(process).metadata().is_ok_and(changes_user)
}

/// Lets the task do what it would have done without us.
pub fn resume(task: Pid, event: Event) {
    match event {
        Event::Ended(_) => false,
        // Detach now: a main thread that has exited cannot be detached later, while other threads live on.
        Event::Exiting => request(libc::PTRACE_DETACH as _, task, 0),
        Event::Stopped => request(libc::PTRACE_LISTEN as _, task, 0),
        Event::Signalled(signal) => request(libc::PTRACE_CONT as _, task, signal),
        _ => request(libc::PTRACE_CONT as _, task, 0),
    };
}

/// Makes a running task stop, so that it can be detached.
pub fn interrupt(task: Pid) {
    request(libc::PTRACE_INTERRUPT as _, task, 0);
}

pub fn detach(task: Pid, event: Event) {
    request(libc::PTRACE_DETACH as _, task, if let Event::Signalled(signal) = event { signal } else { 0 });
}

/// The new task, after [`Event::Spawned`].
pub fn spawned(task: Pid) -> Option<Pid> {
    let mut message: libc::c_ulong = 0;
    // SAFETY: `PTRACE_GETEVENTMSG` writes one `c_ulong`, and `message` is one.
    let result = unsafe { libc::ptrace(libc::PTRACE_GETEVENTMSG, task, 0_usize, &raw mut message) };
    (result == 0).then_some(message as Pid)
}

/// Who sent the signal, after [`Event::Signalled`].
pub fn sender(task: Pid) -> Option<Pid> {
    // SAFETY: this request writes one `siginfo_t`, which has a pid when its code is `SI_USER`.
    unsafe {
        let mut info: libc::siginfo_t = zeroed();
        let result = libc::ptrace(libc::PTRACE_GETSIGINFO, task, 0_usize, &raw mut info);
        (result == 0 && info.si_code == libc::SI_USER).then(|| info.si_pid().cast_unsigned())
    }
}
