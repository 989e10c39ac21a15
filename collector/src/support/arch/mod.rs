//! All that depends on the CPU architecture. Each supported one has a file with the same items.
//!
//! `instructions` looks into binaries, which need not be this machine's, so it knows them all.

#[cfg(target_arch = "aarch64")]
mod aarch64;
pub mod instructions;
mod stopped;
#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(target_arch = "aarch64")]
pub use aarch64::*;
pub use stopped::Registers;
#[cfg(target_arch = "x86_64")]
pub use x86_64::*;

/// A register in which a probe passes an argument.
#[derive(Clone, Copy)]
pub struct ArgumentRegister {
    /// As a probe's note names it.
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

/// The smallest page. Files are always loaded at a multiple of it.
pub const MIN_PAGE_BYTES: u64 = 4096;

/// The kernel has the upper half of the address space.
pub fn is_kernel_address(address: u64) -> bool {
    address > u64::MAX / 2
}

/// The name that tracefs has for a register of a probe's note: `di` for `rdi`, but `r8` and `x0`.
pub fn tracefs_register(name: &str) -> Option<&str> {
    let is_numbered = name.get(1..)?.bytes().all(|byte| byte.is_ascii_digit());
    if is_numbered { Some(name) } else { name.strip_prefix('r') }
}

/// Has the compiler lay out the code around this call for the case that it is not reached.
#[cold]
#[inline]
pub fn rarely() {}
