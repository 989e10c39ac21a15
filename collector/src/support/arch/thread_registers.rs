//! Reads the registers of a thread that is stopped under ptrace, since they may hold pointers to the heap.

use std::io;

/// How far below the stack pointer a function may keep data.
const RED_ZONE_BYTES: u64 = if cfg!(target_arch = "x86_64") { 128 } else { 0 };
/// Indexes into the kernel's `user_regs_struct`, in words.
const STACK_POINTER: usize = if cfg!(target_arch = "x86_64") { 19 } else { 31 };
const X86_RESULT: usize = 10;
const X86_SYSTEM_CALL: usize = 15;

pub struct Registers {
    /// The lowest address of the thread's stack that may be in use.
    pub stack_bottom: u64,
    /// The general registers, and then the vector registers.
    pub words: Vec<u64>,
}

/// Reads or writes a set of registers, and returns how many words it has.
fn transfer(request: libc::c_uint, thread: u32, set: libc::c_int, words: &mut [u64]) -> io::Result<usize> {
    let mut place = libc::iovec { iov_base: words.as_mut_ptr().cast(), iov_len: size_of_val(words) };
    // SAFETY: the `iovec` describes `words`, which is borrowed mutably, and the kernel stays within it.
    match unsafe { libc::ptrace(request as _, thread, set as usize, &raw mut place) } {
        0 => Ok(place.iov_len / 8),
        _ => Err(io::Error::last_os_error()),
    }
}

impl Registers {
    /// Fails if the thread has not stopped yet. If the stop made a system call fail with `EINTR`, as happens
    /// to `epoll_wait`, the call is set to restart, so that the program does not notice.
    pub fn take(thread: u32) -> io::Result<Self> {
        const RESTART_UNLESS_HANDLED: i64 = -514;
        let mut words = vec![0; 128];
        let general = transfer(libc::PTRACE_GETREGSET as _, thread, libc::NT_PRSTATUS, &mut words)?;
        let was_interrupted = cfg!(target_arch = "x86_64")
            && words[X86_RESULT] as i64 == -i64::from(libc::EINTR)
            && (words[X86_SYSTEM_CALL] as i64) >= 0
            && words[X86_SYSTEM_CALL] as libc::c_long != libc::SYS_close;
        if was_interrupted {
            words[X86_RESULT] = RESTART_UNLESS_HANDLED as u64;
            transfer(libc::PTRACE_SETREGSET as _, thread, libc::NT_PRSTATUS, &mut words[..general])?;
        }
        transfer(libc::PTRACE_GETREGSET as _, thread, libc::NT_PRFPREG, &mut words[general..])?;
        Ok(Self { stack_bottom: words[STACK_POINTER].saturating_sub(RED_ZONE_BYTES), words })
    }
}
