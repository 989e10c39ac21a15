//! The ptrace requests for one thread. See ptrace(2).
//!
//! Nothing here calls `waitpid`. That would take a signal from a thread that has stopped for one, and the signal
//! would be lost if this process were then killed.

use std::io;
use std::time::{Duration, Instant};

use libc::{c_int, c_uint, user_regs_struct};

use crate::support::procfs::{self, Pid, ThreadState};

/// Most stops come within this time, so until then a wait only yields the processor.
const EAGER_WAIT: Duration = Duration::from_micros(300);
const POLL: Duration = Duration::from_micros(50);
/// How far below the stack pointer a function may keep data.
pub const RED_ZONE_BYTES: u64 = if cfg!(target_arch = "x86_64") { 128 } else { 0 };

/// What a thread holds that may point to the heap.
pub struct Registers {
    /// The lowest address of the thread's stack that may be in use.
    pub stack_bottom: u64,
    /// The general registers, and then the vector registers.
    pub words: Vec<u64>,
}

/// Why a thread stands still.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    /// We have asked it to.
    Interrupt,
    JobControl,
    /// It enters or leaves a system call.
    SystemCall,
    /// It is about to receive this signal.
    Signal(c_int),
    /// Its own instruction has raised this signal.
    Fault(c_int),
}

#[derive(Clone, Copy)]
pub struct Tracee(pub Pid);

impl Tracee {
    /// # Safety
    /// `data` must be what the request takes: a number, or the address of as much memory as it reads or writes.
    pub(super) unsafe fn request(self, request: c_uint, address: u64, data: usize) -> io::Result<usize> {
        // SAFETY: `data` suits the request. The system call is made directly, as libc's wrapper changes some results.
        let result =
            unsafe { libc::syscall(libc::SYS_ptrace, request as usize, self.0 as usize, address, data) };
        usize::try_from(result).map_err(|_| io::Error::last_os_error())
    }

    pub(super) fn command(self, request: c_uint, argument: c_int) -> io::Result<()> {
        // SAFETY: each request that comes here takes a number.
        unsafe { self.request(request, 0, argument as usize) }.map(drop)
    }

    /// Without this option, a thread whose tracer dies at a system call's stop would get SIGTRAP.
    pub(super) fn seize(thread: Pid) -> io::Result<Self> {
        Self(thread).command(libc::PTRACE_SEIZE as _, libc::PTRACE_O_TRACESYSGOOD).map(|()| Self(thread))
    }

    pub(super) fn interrupt(self) -> io::Result<()> {
        self.command(libc::PTRACE_INTERRUPT as _, 0)
    }

    /// `None` unless the thread stands still.
    pub(super) fn stop(self) -> Option<Stop> {
        const FAULTS: [c_int; 5] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGSYS];
        // SAFETY: zeros are a valid `siginfo_t`, and the request writes one.
        let info = unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            self.request(libc::PTRACE_GETSIGINFO as _, 0, &raw mut info as usize).ok().map(|_| info)?
        };
        Some(match info.si_signo {
            libc::SIGTRAP if info.si_code >> 8 == libc::PTRACE_EVENT_STOP => Stop::Interrupt,
            _ if info.si_code >> 8 == libc::PTRACE_EVENT_STOP => Stop::JobControl,
            libc::SIGTRAP if info.si_code == libc::SIGTRAP | 0x80 => Stop::SystemCall,
            signal if info.si_code > 0 && FAULTS.contains(&signal) => Stop::Fault(signal),
            signal => Stop::Signal(signal),
        })
    }

    pub(super) fn has_ended(self) -> bool {
        procfs::thread_state(self.0) == ThreadState::Ended
    }

    /// `None` if the thread ends, or has not stopped by the deadline.
    pub(super) fn wait(self, deadline: Instant) -> Option<Stop> {
        let since = Instant::now();
        loop {
            match self.stop() {
                Some(stop) => return Some(stop),
                None if since.elapsed() < EAGER_WAIT => std::thread::yield_now(),
                None if self.has_ended() || Instant::now() > deadline => return None,
                None => std::thread::sleep(POLL),
            }
        }
    }

    /// Lets the thread go, with the signal that it has stopped for.
    pub(super) fn release(self) {
        let signal = if let Some(Stop::Signal(it) | Stop::Fault(it)) = self.stop() { it } else { 0 };
        let _ = self.command(libc::PTRACE_DETACH as _, signal);
    }

    /// Reads or writes a set of registers, and returns how many bytes it has. Any bytes must be a valid `T`.
    pub(super) fn transfer<T: ?Sized>(self, request: c_uint, set: c_int, value: &mut T) -> io::Result<usize> {
        let mut place =
            libc::iovec { iov_len: size_of_val(value), iov_base: std::ptr::from_mut(value).cast() };
        // SAFETY: the `iovec` describes `value`, which holds only numbers, and the kernel stays within it.
        unsafe { self.request(request, set as u64, &raw mut place as usize) }.map(|_| place.iov_len)
    }

    pub fn general_registers(self) -> io::Result<user_regs_struct> {
        // SAFETY: the structure holds only numbers.
        let mut registers = unsafe { std::mem::zeroed() };
        self.transfer(libc::PTRACE_GETREGSET as _, libc::NT_PRSTATUS, &mut registers).map(|_| registers)
    }

    pub fn registers(self) -> io::Result<Registers> {
        let mut words = vec![0_u64; 128];
        let general = self.transfer(libc::PTRACE_GETREGSET as _, libc::NT_PRSTATUS, &mut words[..])? / 8;
        self.transfer(libc::PTRACE_GETREGSET as _, libc::NT_PRFPREG, &mut words[general..])?;
        #[cfg(target_arch = "x86_64")]
        let stack_pointer = self.general_registers()?.rsp;
        #[cfg(target_arch = "aarch64")]
        let stack_pointer = self.general_registers()?.sp;
        Ok(Registers { stack_bottom: stack_pointer.saturating_sub(RED_ZONE_BYTES), words })
    }
}

#[cfg(target_arch = "x86_64")]
impl Tracee {
    pub fn set_registers(self, mut registers: user_regs_struct) -> io::Result<()> {
        self.transfer(libc::PTRACE_SETREGSET as _, libc::NT_PRSTATUS, &mut registers).map(drop)
    }

    /// Reads as many of `length` bytes as are there.
    pub fn read(self, address: u64, length: usize) -> Vec<u8> {
        let mut bytes = vec![0_u8; length];
        let here = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: length };
        let there = libc::iovec { iov_base: address as _, iov_len: length };
        // SAFETY: the call writes at most `length` bytes to `bytes`.
        let count =
            unsafe { libc::process_vm_readv(self.0 as _, &raw const here, 1, &raw const there, 1, 0) };
        bytes.truncate(count.try_into().unwrap_or(0));
        bytes
    }

    pub fn read_words(self, address: u64, count: usize) -> Vec<u64> {
        self.read(address, count * 8).as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word)).collect()
    }

    /// Writes to memory that the thread itself may write to, and so never to a stack's guard page.
    pub fn write(self, address: u64, bytes: &[u8]) -> io::Result<()> {
        let here = libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
        let there = libc::iovec { iov_base: address as _, iov_len: bytes.len() };
        // SAFETY: in this process, the call only reads `bytes`.
        let count =
            unsafe { libc::process_vm_writev(self.0 as _, &raw const here, 1, &raw const there, 1, 0) };
        if count == bytes.len() as isize { Ok(()) } else { Err(io::ErrorKind::WriteZero.into()) }
    }

    pub fn write_words(self, address: u64, words: &[u64]) -> io::Result<()> {
        self.write(address, &Vec::from_iter(words.iter().flat_map(|word| word.to_ne_bytes())))
    }

    /// Changes code or read-only data. Each eight bytes, counted from `address`, change in one step.
    pub fn patch(self, address: u64, bytes: &[u8]) -> io::Result<()> {
        for (at, piece) in (address..).step_by(8).zip(bytes.chunks(8)) {
            let mut word = [0_u8; 8];
            // SAFETY: the first request writes one word to `word`, and the second takes a number.
            unsafe {
                self.request(libc::PTRACE_PEEKTEXT as _, at, word.as_mut_ptr() as usize)?;
                word[..piece.len()].copy_from_slice(piece);
                self.request(libc::PTRACE_POKETEXT as _, at, usize::from_ne_bytes(word))?;
            }
        }
        Ok(())
    }
}
