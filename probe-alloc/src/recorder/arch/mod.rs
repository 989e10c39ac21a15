//! Everything that depends on the processor. Both files define the same items.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod current;

pub use current::*;

/// The three registers of a frame that are enough to unwind most code.
#[derive(Clone, Copy)]
pub struct Registers {
    pub ip: u64,
    pub sp: u64,
    /// The frame pointer's register, whatever the function keeps there.
    pub fp: u64,
}

impl Registers {
    /// Keeps the call before this one from becoming a tail call, which would pop the frame that these
    /// registers describe while they are still in use.
    #[inline(always)]
    pub fn outlive_call(self) {
        // SAFETY: the assembly is empty.
        unsafe { std::arch::asm!("", options(nomem, nostack, preserves_flags)) }
    }
}

/// The address of a word on the stack, and the value that it must still have for a remembered walk to hold.
#[derive(Clone, Copy, PartialEq)]
#[repr(C)]
pub struct Check {
    pub address: u64,
    pub value: u64,
}

/// The frame that the kernel builds for a signal handler, where no unwind table describes it.
pub struct SignalFrame {
    /// The two instructions that the handler returns to.
    pub trampoline: u64,
    /// The distance from the stack pointer to the interrupted registers: those that DWARF numbers, then `ip`.
    pub registers_offset: u64,
}

/// A system call, by its number on this processor.
#[derive(Clone, Copy)]
pub struct Syscall(usize);

macro_rules! syscalls {
    ($($name:ident = $x86_64:literal, $aarch64:literal;)*) => {
        impl Syscall {
            $(pub const $name: Self = Self(if cfg!(target_arch = "x86_64") { $x86_64 } else { $aarch64 });)*
        }
    };
}

syscalls! {
    READ = 0, 63;
    CLOSE = 3, 57;
    LSEEK = 8, 62;
    MMAP = 9, 222;
    MPROTECT = 10, 226;
    MUNMAP = 11, 215;
    SIGPROCMASK = 14, 135;
    PREAD = 17, 67;
    PWRITE = 18, 68;
    MREMAP = 25, 216;
    MSYNC = 26, 227;
    MINCORE = 27, 232;
    MADVISE = 28, 233;
    GETPID = 39, 172;
    FCNTL = 72, 25;
    PRCTL = 157, 167;
    GETTID = 186, 178;
    FUTEX = 202, 98;
    CLOCK_GETTIME = 228, 113;
    OPENAT = 257, 56;
    READLINKAT = 267, 78;
    FTRUNCATE = 77, 46;
    PRLIMIT = 302, 261;
    MEMFD_CREATE = 319, 279;
}

#[allow(dead_code, reason = "only the shim makes these")]
mod of_shim {
    use super::Syscall;

    syscalls! {
        TGKILL = 234, 131;
        PROCESS_VM_READV = 310, 270;
        NANOSLEEP = 35, 101;
        GETRUSAGE = 98, 165;
        EXIT_GROUP = 231, 94;
        FACCESSAT = 269, 48;
        WRITE = 1, 64;
        BRK = 12, 214;
        CLONE = 56, 220;
        SETPGID = 109, 154;
        GETPPID = 110, 173;
        SET_ROBUST_LIST = 273, 99;
        GET_ROBUST_LIST = 274, 100;
        DUP3 = 292, 24;
    }
}
