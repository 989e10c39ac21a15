//! AArch64, with the standard calling convention. `x86_64.rs` says what each item is.

use std::arch::asm;
use std::sync::atomic::{AtomicU64, Ordering};

use super::{Check, Registers, SignalFrame, Syscall};

pub const MAX_PAGE_BYTES: usize = 65536;

pub mod dwarf {
    pub const FP: usize = 29;
    pub const RETURN_ADDRESS: usize = 30;
    pub const SP: usize = 31;
    pub const COUNT: usize = 32;
}

/// `mov x8, #139; svc #0`. The frame starts with 128 bytes of `siginfo_t`, and 176 of `ucontext_t`
/// and the fault's address precede the registers.
pub const SIGNAL_FRAME: Option<SignalFrame> =
    Some(SignalFrame { trampoline: 0xd400_0001_d280_1168, registers_offset: 128 + 176 + 8 });

/// None is needed here, because the code that `makecontext` makes a coroutine return to has an unwind table.
pub const CONTEXT_ENDS: &[u64] = &[];

#[inline(always)]
pub fn registers() -> Registers {
    let (ip, sp, fp);
    // SAFETY: this only copies registers. Claiming the link register has the function save its
    // return address before this point, as it does before a call.
    unsafe {
        asm!(
            "mov {fp}, x29",
            "mov {sp}, sp",
            "adr {ip}, .",
            fp = out(reg) fp,
            sp = out(reg) sp,
            ip = out(reg) ip,
            out("lr") _,
            options(nomem, preserves_flags)
        );
    }
    Registers { ip, sp, fp }
}

/// Strips the signature that pointer authentication keeps in the upper bits of a return address.
#[inline(always)]
pub fn code_address(saved: u64) -> u64 {
    const ADDRESS_BITS: u32 = 48;
    saved & ((1 << ADDRESS_BITS) - 1)
}

/// # Safety
/// `address` is that of a readable word.
#[inline(always)]
pub unsafe fn read_word(address: u64) -> u64 {
    let value;
    // SAFETY: the assembly only loads the word at `address`, which is readable.
    unsafe {
        asm!("ldr {}, [{}]", lateout(reg) value, in(reg) address, options(readonly, nostack, preserves_flags));
    }
    value
}

/// The low 16 bits of the word at `address + offset`.
///
/// # Safety
/// The word at `address + offset` must be readable.
#[inline(always)]
pub unsafe fn read_low_bits(address: u64, offset: u64) -> usize {
    let bits;
    // SAFETY: the assembly only loads from `address + offset`, which is readable.
    unsafe {
        asm!("ldrh {:w}, [{}, {}]", lateout(reg) bits, in(reg) address, in(reg) offset, options(readonly, nostack, preserves_flags));
    }
    bits
}

/// # Safety
/// Each check's word is readable if the checks after it hold.
#[inline(always)]
pub unsafe fn all_hold<const N: usize>(checks: &[Check; N]) -> bool {
    // SAFETY: a check's word is loaded only once all checks after it have held, which makes it readable.
    checks.iter().rev().all(|check| unsafe { read_word(check.address) } == check.value)
}

#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    // SAFETY: a prefetch has no effect but on timing.
    unsafe { asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, preserves_flags, readonly)) }
}

#[inline(always)]
pub fn prefetch_to_write<T>(address: *const T) {
    // SAFETY: a prefetch has no effect but on timing.
    unsafe { asm!("prfm pstl1keep, [{}]", in(reg) address, options(nostack, preserves_flags, readonly)) }
}

/// The generic timer is too coarse: it may tick at 24 MHz, and a block can pass between cores in one tick.
pub const HAS_CYCLES: bool = false;

#[inline(always)]
pub fn cycles_then_load(word: &AtomicU64) -> (u64, u64) {
    let ticks;
    // SAFETY: this only reads a counter.
    unsafe { asm!("isb", "mrs {}, cntvct_el0", "isb", out(reg) ticks, options(nostack, preserves_flags)) };
    (ticks, word.load(Ordering::SeqCst))
}

/// # Safety
/// The arguments must be valid for that system call, and its effect must not break memory that is in use.
#[inline(always)]
pub unsafe fn syscall(call: Syscall, [a, b, c, d, e, f]: [usize; 6]) -> isize {
    let result;
    // SAFETY: the arguments are valid for the call, and the kernel changes no register but `x0`.
    unsafe {
        asm!(
            "svc #0",
            in("x8") call.0,
            inlateout("x0") a => result,
            in("x1") b, in("x2") c, in("x3") d, in("x4") e, in("x5") f,
            options(nostack)
        );
    }
    result
}

macro_rules! address_of_symbol {
    ($symbol:literal) => {{
        let address: u64;
        // SAFETY: this only computes an address.
        unsafe {
            std::arch::asm!(
                concat!("adrp {0}, ", $symbol),
                concat!("add {0}, {0}, :lo12:", $symbol),
                out(reg) address,
                options(pure, nomem, nostack, preserves_flags)
            );
        }
        address
    }};
}

#[allow(unused_macros, reason = "only the shim uses it")]
macro_rules! address_of_thread_local {
    ($symbol:literal) => {{
        let address: u64;
        // SAFETY: this only computes an address.
        unsafe {
            std::arch::asm!(
                "mrs {0}, tpidr_el0",
                concat!("adrp {1}, :gottprel:", $symbol),
                concat!("ldr {1}, [{1}, :gottprel_lo12:", $symbol, "]"),
                "add {0}, {0}, {1}",
                out(reg) address,
                out(reg) _,
                options(pure, nomem, nostack)
            );
        }
        address
    }};
}

/// The address of libc's descriptor of the calling thread.
#[allow(dead_code, reason = "only the attached shim asks")]
pub fn thread_pointer() -> u64 {
    unsafe extern "C" {
        safe fn pthread_self() -> u64;
    }
    pthread_self()
}

#[allow(unused_macros, reason = "only the shim uses it")]
macro_rules! call_with_argument_array {
    ($target:path) => {
        std::arch::naked_asm!(
            // The arguments in registers go right below those on the stack.
            "stp x6, x7, [sp, #-16]!",
            "stp x4, x5, [sp, #-16]!",
            "stp x2, x3, [sp, #-16]!",
            "stp x30, x1, [sp, #-16]!",
            "add x1, sp, #8",
            "bl {target}",
            "ldr x30, [sp], #64",
            "ret",
            target = sym $target,
        )
    };
}

/// A function's first six arguments, as a probe's note names them.
macro_rules! probe_arguments {
    () => {
        "8@x0 8@x1 8@x2 8@x3 8@x4 8@x5"
    };
}

#[allow(unused_imports, reason = "only the shim uses some")]
pub(crate) use {address_of_symbol, address_of_thread_local, call_with_argument_array, probe_arguments};
