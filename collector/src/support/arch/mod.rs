//! Everything that depends on the CPU architecture. Each supported one has a file with the same items.
//!
//! `instructions` reads binaries that may come from another machine, so it covers every architecture.

#[cfg(target_arch = "aarch64")]
mod aarch64;
pub mod instructions;
#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(target_arch = "aarch64")]
pub use aarch64::*;
#[cfg(target_arch = "x86_64")]
pub use x86_64::*;

/// A register in which a probe passes an argument.
#[derive(Clone, Copy)]
pub struct ArgumentRegister {
    /// The register's name in a probe's ELF note.
    pub name: &'static str,
    /// Where a BPF program finds it in the kernel's `struct pt_regs`.
    pub pt_regs_offset: i16,
}

/// Where the unwinding of a sampled stack starts.
pub struct UnwindStart {
    pub instruction_pointer: u64,
    pub stack_pointer: u64,
    pub registers: UnwindRegisters,
}

/// The smallest page size. A file is always loaded at a multiple of it.
pub const MIN_PAGE_BYTES: u64 = 4096;

/// The kernel occupies the upper half of the address space.
pub fn is_kernel_address(address: u64) -> bool {
    address > u64::MAX / 2
}

/// Translates a register's name in a probe's note for tracefs: `rdi` becomes `di`, while `r8` and `x0` stay.
pub fn tracefs_register(name: &str) -> Option<&str> {
    let is_numbered = name.get(1..)?.bytes().all(|byte| byte.is_ascii_digit());
    if is_numbered { Some(name) } else { name.strip_prefix('r') }
}

/// Marks the calling branch as unlikely, so that the compiler moves it off the hot path.
#[cold]
#[inline]
pub fn rarely() {}
