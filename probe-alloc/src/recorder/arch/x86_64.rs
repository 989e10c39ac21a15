//! x86-64, System V.

use std::arch::asm;
use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
use std::sync::atomic::AtomicU64;

use super::{Check, Registers, SignalFrame, Syscall};

/// The largest page that a kernel may use.
pub const MAX_PAGE_BYTES: usize = 4096;

/// DWARF's register numbers.
pub mod dwarf {
    pub const FP: usize = 6;
    pub const SP: usize = 7;
    pub const RETURN_ADDRESS: usize = 16;
    pub const COUNT: usize = 17;
}

/// None is needed here, because libc's signal trampoline has an unwind table.
pub const SIGNAL_FRAME: Option<SignalFrame> = None;

/// The first instructions of glibc's `__start_context`, which `makecontext` makes a coroutine return to:
/// `mov rsp, rbx`, `mov rdi, [rsp]` and the start of `test rdi, rdi`. An `endbr64` may come before them.
pub const CONTEXT_ENDS: &[u64] = &[
    u64::from_le_bytes(*b"\x48\x89\xdc\x48\x8b\x3c\x24\x48"),
    u64::from_le_bytes(*b"\xf3\x0f\x1e\xfa\x48\x89\xdc\x48"),
];

/// The calling function's registers. They can be unwound from for as long as that function runs.
#[inline(always)]
pub fn registers() -> Registers {
    let (ip, sp, fp);
    // SAFETY: this only copies registers. `rbp` is read first, as an output may be put in it.
    unsafe {
        asm!(
            "mov {fp}, rbp",
            "mov {sp}, rsp",
            "lea {ip}, [rip]",
            fp = out(reg) fp,
            sp = out(reg) sp,
            ip = out(reg) ip,
            options(nomem, preserves_flags)
        );
    }
    Registers { ip, sp, fp }
}

/// The code address that a saved return address stands for. On x86-64 the two are the same.
#[inline(always)]
pub fn code_address(saved: u64) -> u64 {
    saved
}

/// A relaxed atomic load. As assembly it is one instruction in a debug build too, and sanitizers
/// do not object when the word belongs to another function's frame.
///
/// # Safety
/// `address` is that of a readable word.
#[inline(always)]
pub unsafe fn read_word(address: u64) -> u64 {
    let value;
    // SAFETY: the assembly only loads the word at `address`, which is readable.
    unsafe {
        asm!("mov {}, [{}]", lateout(reg) value, in(reg) address, options(readonly, nostack, preserves_flags));
    }
    value
}

/// The low 16 bits of the word at `address + offset`. One instruction adds, loads and masks, which keeps a
/// chain of dependent loads short.
///
/// # Safety
/// The word at `address + offset` must be readable.
#[inline(always)]
pub unsafe fn read_low_bits(address: u64, offset: u64) -> usize {
    let bits;
    // SAFETY: the assembly only loads from `address + offset`, which is readable.
    unsafe {
        asm!("movzx {:e}, word ptr [{} + {}]", lateout(reg) bits, in(reg) address, in(reg) offset, options(readonly, nostack, preserves_flags));
    }
    bits
}

/// Whether all checks hold, from the last to the first. This is the recorder's hottest code, and
/// the compiler cannot fold [`read_word`] into a comparison.
///
/// # Safety
/// Each check's word is readable if the checks after it hold.
#[inline(always)]
pub unsafe fn all_hold<const N: usize>(checks: &[Check; N]) -> bool {
    // SAFETY: a check's word is loaded only once all checks after it have held, which makes it readable.
    unsafe {
        asm!(
            ".irp index, 7, 6, 5, 4, 3, 2, 1, 0",
            r".if \index < {count}",
            r"mov {word}, [{checks} + 16 * \index]",
            "mov {word}, [{word}]",
            r"cmp {word}, [{checks} + 16 * \index + 8]",
            "jne {changed}",
            ".endif",
            ".endr",
            count = const { assert!(N <= 8); N },
            checks = in(reg) checks,
            word = out(reg) _,
            changed = label { return false },
            options(readonly, nostack)
        );
    }
    true
}

/// Starts to fetch a cache line. Any address will do.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    // SAFETY: a prefetch has no effect but on timing.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
}

/// Starts to fetch a cache line that is about to be written. Any address will do.
#[inline(always)]
pub fn prefetch_to_write<T>(address: *const T) {
    // SAFETY: a prefetch has no effect but on timing.
    unsafe { asm!("prefetchw [{}]", in(reg) address, options(nostack, preserves_flags, readonly)) }
}

/// Whether [`cycles_then_load`] ticks fast enough to order the events of two cores.
pub const HAS_CYCLES: bool = true;

/// Reads the time-stamp counter after every earlier load, and then `word`.
#[inline(always)]
pub fn cycles_then_load(word: &AtomicU64) -> (u64, u64) {
    let (low, high, value): (u64, u64, u64);
    // SAFETY: this only reads. The word's address is made to depend on the counter, which is quicker
    // than a second fence.
    unsafe {
        asm!(
            "lfence",
            "rdtsc",
            "mov {value:e}, edx",
            "and {value:e}, 0",
            "mov {value}, [{word} + {value}]",
            word = in(reg) word,
            value = out(reg) value,
            out("rax") low,
            out("rdx") high,
            options(nostack)
        );
    }
    (high << 32 | low, value)
}

/// Returns the result, or the error's number negated. `errno` is left alone.
///
/// # Safety
/// The arguments must be valid for that system call, and its effect must not break memory that is in use.
#[inline(always)]
pub unsafe fn syscall(call: Syscall, [a, b, c, d, e, f]: [usize; 6]) -> isize {
    let result;
    // SAFETY: the arguments are valid for the call, and the registers that the kernel changes are declared.
    unsafe {
        asm!(
            "syscall",
            inlateout("rax") call.0 => result,
            in("rdi") a, in("rsi") b, in("rdx") c, in("r10") d, in("r8") e, in("r9") f,
            lateout("rcx") _, lateout("r11") _,
            options(nostack)
        );
    }
    result
}

/// The address of a hidden symbol, without a detour through the global offset table.
macro_rules! address_of_symbol {
    ($symbol:literal) => {{
        let address: u64;
        // SAFETY: this only computes an address.
        unsafe {
            std::arch::asm!(
                concat!("lea {}, [rip + ", $symbol, "]"),
                out(reg) address,
                options(pure, nomem, nostack, preserves_flags)
            );
        }
        address
    }};
}

/// The address of this thread's copy of a thread-local symbol, in the initial-exec model.
#[allow(unused_macros, reason = "only the shim uses it")]
macro_rules! address_of_thread_local {
    ($symbol:literal) => {{
        let address: u64;
        // SAFETY: this only computes an address.
        unsafe {
            std::arch::asm!(
                "mov {0}, fs:[0]",
                concat!("add {0}, [rip + ", $symbol, "@GOTTPOFF]"),
                out(reg) address,
                options(pure, nomem, nostack)
            );
        }
        address
    }};
}

/// The offset of a thread-local symbol among those of the file that holds this code.
#[allow(unused_macros, reason = "only the attached shim uses it")]
macro_rules! offset_of_thread_local {
    ($symbol:literal) => {{
        let offset: u64;
        // SAFETY: this only loads a constant.
        unsafe {
            std::arch::asm!(
                concat!("lea {}, [", $symbol, "@DTPOFF]"),
                out(reg) offset,
                options(pure, nomem, nostack, preserves_flags)
            );
        }
        offset
    }};
}

/// The address of libc's descriptor of the calling thread.
#[inline(always)]
#[allow(dead_code, reason = "only the attached shim asks")]
pub fn thread_pointer() -> u64 {
    let address;
    // SAFETY: by the ABI, the word at the thread pointer holds that pointer.
    unsafe { asm!("mov {}, fs:[0]", out(reg) address, options(pure, nomem, nostack, preserves_flags)) };
    address
}

/// The body of a naked function `(first, ...)` whose arguments are all words. It returns
/// `$target(first, rest)`, where `rest` points to the others, laid out as an array.
#[allow(unused_macros, reason = "only the shim uses it")]
macro_rules! call_with_argument_array {
    ($target:path) => {
        std::arch::naked_asm!(
            // The arguments in registers take the return address's place, next to those on the stack.
            "pop r11",
            "push r9",
            "push r8",
            "push rcx",
            "push rdx",
            "push rsi",
            "mov rsi, rsp",
            "push r11",
            "call {target}",
            "pop r11",
            "add rsp, 40",
            "push r11",
            "ret",
            target = sym $target,
        )
    };
}

/// A function's first six arguments, as a probe's note names them.
macro_rules! probe_arguments {
    () => {
        "8@%rdi 8@%rsi 8@%rdx 8@%rcx 8@%r8 8@%r9"
    };
}

#[allow(unused_imports, reason = "only the shim uses some")]
pub(crate) use {
    address_of_symbol, address_of_thread_local, call_with_argument_array, offset_of_thread_local,
    probe_arguments,
};
