//! The signals that `track` receives on the command's behalf. They are blocked, and read one at a time.

use std::mem::zeroed;
use std::ptr::null_mut;
use std::time::Duration;

use libc::{c_int, sigset_t};

use crate::support::procfs::Pid;

/// Signals that ask a program to end.
pub const ENDING: [c_int; 4] = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM];
/// Job control's signals that can be caught.
pub const STOPPING: [c_int; 3] = [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];
const OTHERS: [c_int; 5] = [libc::SIGCHLD, libc::SIGCONT, libc::SIGUSR1, libc::SIGUSR2, libc::SIGALRM];

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Signal {
    pub number: c_int,
    /// `None` if the kernel sent it, as it does for a key press at the terminal.
    pub sender: Option<Pid>,
}

/// Keeps the signals blocked until it is dropped.
pub struct BlockedSignals {
    blocked: sigset_t,
    inherited_mask: sigset_t,
    inherited_child_action: libc::sighandler_t,
}

fn set_of(signals: impl IntoIterator<Item = c_int>) -> sigset_t {
    // SAFETY: the set is a live local, and is emptied before it is used.
    unsafe {
        let mut set = zeroed();
        libc::sigemptyset(&mut set);
        for signal in signals {
            libc::sigaddset(&mut set, signal);
        }
        set
    }
}

impl BlockedSignals {
    pub fn block() -> Self {
        let blocked = set_of(ENDING.into_iter().chain(STOPPING).chain(OTHERS));
        let mut inherited_mask = set_of([]);
        // SAFETY: both sets are initialised, and no handler is installed.
        let inherited_child_action = unsafe {
            libc::sigprocmask(libc::SIG_BLOCK, &blocked, &mut inherited_mask);
            // While SIGCHLD is ignored, the kernel throws exit statuses away.
            libc::signal(libc::SIGCHLD, libc::SIG_DFL)
        };
        Self { blocked, inherited_mask, inherited_child_action }
    }

    pub fn next(&self, timeout: Duration) -> Option<Signal> {
        let timeout = libc::timespec { tv_sec: timeout.as_secs() as _, tv_nsec: timeout.subsec_nanos() as _ };
        // SAFETY: the pointers are to live values, and a signal whose code is not positive has a pid.
        unsafe {
            let mut info: libc::siginfo_t = zeroed();
            let number = libc::sigtimedwait(&self.blocked, &mut info, &timeout);
            (number > 0).then(|| Signal {
                number,
                sender: (info.si_code <= 0).then(|| info.si_pid().cast_unsigned()),
            })
        }
    }

    /// Stops this process as `signal` would have, and returns once it is continued.
    pub fn stop_self(&self, signal: c_int) {
        let only = set_of([signal]);
        // SAFETY: `only` is an initialised signal set, and a null pointer is allowed for the old mask.
        unsafe {
            libc::raise(signal);
            libc::sigprocmask(libc::SIG_UNBLOCK, &only, null_mut());
            libc::sigprocmask(libc::SIG_BLOCK, &only, null_mut());
        }
    }

    /// Restores the signal state that this process inherited, so that the command inherits it in turn.
    pub fn restore(&self) {
        // SAFETY: both values are what the same calls returned in `block`.
        unsafe {
            libc::signal(libc::SIGCHLD, self.inherited_child_action);
            libc::sigprocmask(libc::SIG_SETMASK, &self.inherited_mask, null_mut());
        }
    }
}

impl Drop for BlockedSignals {
    fn drop(&mut self) {
        // Pending signals were meant for the command. Unblocking them would kill us before we report.
        while self.next(Duration::ZERO).is_some() {}
        self.restore();
    }
}

pub fn send(process: Pid, signal: c_int) {
    let process = process.try_into().ok().and_then(rustix::process::Pid::from_raw);
    if let Some((process, signal)) = process.zip(rustix::process::Signal::from_named_raw(signal)) {
        let _ = rustix::process::kill_process(process, signal);
    }
}

/// Whether we lead our session. When a terminal hangs up, only the leader gets SIGHUP.
pub fn leads_session() -> bool {
    // SAFETY: `getsid` has no preconditions. It gives 0 for a leader outside our pid namespace.
    let leader = unsafe { libc::getsid(0) };
    leader.cast_unsigned() == std::process::id()
}
