//! Has a stopped thread make system calls and run a function for us, and then puts it back as it was.

use std::io;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use libc::{c_long, user_regs_struct};

use super::stopped::Stopped;
use super::stub::{self, SYSCALL_BYTES, Stub};
use super::tracee::{Stop, Tracee};

/// Each step takes far less. After this time the thread is left to finish it alone.
const PATIENCE: Duration = Duration::from_secs(5);
/// `xsave` needs less than this for the registers that the stub keeps.
const STATE_BYTES: u64 = 4096;
/// The kernel would drop the program's handler of a fault that is blocked, so these stay open.
const BLOCKED_SIGNALS: u64 =
    !(bit(libc::SIGSEGV) | bit(libc::SIGBUS) | bit(libc::SIGILL) | bit(libc::SIGSYS));
/// What `orig_rax` holds outside a system call.
const NO_CALL: u64 = u64::MAX;

const fn bit(signal: i32) -> u64 {
    1 << (signal - 1)
}

pub struct Borrowed {
    pub tracee: Tracee,
    stub: Stub,
    own: user_regs_struct,
    own_mask: u64,
    frame: u64,
    /// It stands at the end of one of our steps, and not inside one or at its own place.
    is_after_step: bool,
}

impl Stopped {
    /// Fails if the threads can never be made to run our code, which makes these system calls.
    pub fn check_borrowing(&self, system_calls: &[u32]) -> Result<()> {
        ensure!(
            !self.threads.values().any(|&stop| stop == Stop::JobControl),
            "it is stopped; send it SIGCONT first"
        );
        let any = self.threads().next().context("it has ended")?;
        ensure!(
            is_x86_feature_detected!("xsave") && self.stub.get(any).is_some(),
            "it runs with a shadow stack, or its code has no room for the recorder's entry"
        );
        let own = [libc::SYS_close, libc::SYS_rt_sigprocmask, libc::SYS_restart_syscall].map(|it| it as u32);
        super::seccomp::check(self.threads(), &[system_calls, &own].concat())
    }

    /// `None` if no thread is in a suitable state just now. A sleeping thread is preferred.
    pub fn borrow(&self) -> Option<Borrowed> {
        let idle =
            self.threads.iter().filter(|&(_, &stop)| stop == Stop::Interrupt).map(|(&it, _)| Tracee(it));
        let mut idle = Vec::from_iter(idle.filter_map(|it| Some((it, it.general_registers().ok()?))));
        idle.sort_by_key(|(_, own)| (own.orig_rax as i64) < 0);
        idle.into_iter().filter(|(tracee, own)| !is_in_sequence(*tracee, own.rip)).find_map(
            |(tracee, own)| {
                let (stub, mut own_mask) = (self.stub.get(tracee)?, 0_u64);
                // SAFETY: the request writes as many bytes as its address says, and `own_mask` has them.
                unsafe { tracee.request(libc::PTRACE_GETSIGMASK as _, 8, &raw mut own_mask as usize) }
                    .ok()?;
                let frame = stub::push_frame(tracee, &with_call_restarted(own)).ok()?;
                tracee.write_words(frame - 8, &[own_mask]).ok()?;
                Some(Borrowed { tracee, stub, own, own_mask, frame, is_after_step: false })
            },
        )
    }
}

/// Whether the thread is in a restartable sequence. The kernel would fail to restart that if we moved the thread.
fn is_in_sequence(tracee: Tracee, address: u64) -> bool {
    let mut configuration = [0_u64; 3];
    // SAFETY: the request writes at most as many bytes as its address says, and `configuration` has them.
    let _ = unsafe {
        tracee.request(libc::PTRACE_GET_RSEQ_CONFIGURATION as _, 24, configuration.as_mut_ptr() as usize)
    };
    let sequence = tracee.read_words(configuration[0], 2).get(1).map(|&it| tracee.read_words(it, 3));
    matches!(sequence.as_deref(), Some(&[_, start, length]) if address.wrapping_sub(start) < length)
}

/// The registers as the kernel would leave them for a call that it restarts. The stub has to do that itself.
fn with_call_restarted(own: user_regs_struct) -> user_regs_struct {
    let again = |rax| user_regs_struct { rax, rip: own.rip - SYSCALL_BYTES, ..own };
    match -(own.rax as i64) {
        _ if (own.orig_rax as i64) < 0 => own,
        512..=514 => again(own.orig_rax),
        516 => again(libc::SYS_restart_syscall as u64),
        _ => own,
    }
}

impl Borrowed {
    pub fn system_call(&mut self, number: c_long, arguments: &[u64]) -> io::Result<u64> {
        let mut start =
            user_regs_struct { rax: number as u64, ..self.at(self.stub.system_call, self.frame - 8) };
        stub::set_arguments(&mut start, arguments);
        self.run(start, |_| {}).and_then(|result| match result as i64 {
            error @ -4095..0 => Err(io::Error::from_raw_os_error(-error as i32)),
            _ => Ok(result),
        })
    }

    /// Runs `function(argument)` on the zeroed stack that ends at `stack_end`. The function returns a descriptor or
    /// -1, which `take` gets just before the thread closes it.
    pub fn call(
        &mut self,
        function: u64,
        argument: u64,
        stack_end: u64,
        take: impl FnOnce(i32),
    ) -> io::Result<()> {
        let start = self.at(self.stub.call, (stack_end - STATE_BYTES) / 64 * 64);
        self.run(user_regs_struct { r11: function, rdi: argument, ..start }, take).map(drop)
    }

    fn at(&self, rip: u64, rsp: u64) -> user_regs_struct {
        user_regs_struct { rip, rsp, rbx: self.frame, orig_rax: NO_CALL, ..self.own }
    }

    fn set_mask(&self, mask: u64) -> io::Result<()> {
        // SAFETY: the request reads as many bytes as its address says, and `mask` has them.
        unsafe { self.tracee.request(libc::PTRACE_SETSIGMASK as _, 8, &raw const mask as usize) }.map(drop)
    }

    /// Runs the thread to the end of the stub's system call, and returns the result. `before` gets its first argument.
    fn run(&mut self, start: user_regs_struct, before: impl FnOnce(i32)) -> io::Result<u64> {
        // In this order, the stub would unblock the signals again if we were killed in between.
        self.tracee.set_registers(start)?;
        self.is_after_step = false;
        self.set_mask(BLOCKED_SIGNALS | self.own_mask)?;
        let (deadline, mut before, mut signal) = (Instant::now() + PATIENCE, Some(before), 0);
        loop {
            self.tracee.command(libc::PTRACE_SYSCALL as _, std::mem::take(&mut signal))?;
            let stop = self.tracee.wait(deadline).ok_or(io::ErrorKind::TimedOut)?;
            let now = self.tracee.general_registers()?;
            match stop {
                Stop::SystemCall if now.rip == self.stub.system_call + SYSCALL_BYTES => {
                    let Some(before) = before.take() else {
                        self.is_after_step = true;
                        return Ok(now.rax);
                    };
                    before(now.rdi as i32);
                }
                Stop::Signal(number) => signal = number,
                // A fault of our function must not become the program's, so the function is made to return.
                Stop::Fault(_) => self.tracee.set_registers(user_regs_struct {
                    rip: self.stub.after_call,
                    rax: NO_CALL,
                    ..start
                })?,
                Stop::SystemCall | Stop::Interrupt | Stop::JobControl => {}
            }
        }
    }
}

impl Drop for Borrowed {
    /// Brings the thread to a stop like its first, from which the kernel restarts its own call and delivers signals.
    /// Wherever this fails, the stub takes the thread back.
    fn drop(&mut self) {
        let restore = || {
            self.tracee.interrupt().and(self.tracee.command(libc::PTRACE_CONT as _, 0)).ok()?;
            self.tracee.wait(Instant::now() + PATIENCE)?;
            self.set_mask(self.own_mask).ok()?;
            self.tracee.set_registers(self.own).ok()
        };
        self.is_after_step.then(restore);
    }
}
