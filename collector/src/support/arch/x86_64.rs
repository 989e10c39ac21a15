//! x86-64.

use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};

use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64};
use framehop::{FrameAddress, Unwinder as _};

use super::{ArgumentRegister, UnwindStart};

pub type Unwinder = UnwinderX86_64<Vec<u8>>;
pub type UnwindCache = CacheX86_64;
pub type UnwindRegisters = UnwindRegsX86_64;

/// Where usdt puts a probe's arguments.
pub const ARGUMENT_REGISTERS: [ArgumentRegister; 6] = [
    ArgumentRegister { name: "rdi", pt_regs_offset: 112 },
    ArgumentRegister { name: "rsi", pt_regs_offset: 104 },
    ArgumentRegister { name: "rdx", pt_regs_offset: 96 },
    ArgumentRegister { name: "rcx", pt_regs_offset: 88 },
    ArgumentRegister { name: "r8", pt_regs_offset: 72 },
    ArgumentRegister { name: "r9", pt_regs_offset: 64 },
];

const PERF_REG_BP: u32 = 6;
const PERF_REG_SP: u32 = 7;
const PERF_REG_IP: u32 = 8;

/// `register` gives a sample's registers by their numbers in the kernel's `perf_regs.h`.
pub fn unwind_start(register: impl Fn(u32) -> Option<u64>) -> Option<UnwindStart> {
    let (bp, sp, ip) = (register(PERF_REG_BP)?, register(PERF_REG_SP)?, register(PERF_REG_IP)?);
    let registers = UnwindRegisters::new(ip, sp, bp);
    Some(UnwindStart { instruction_pointer: ip, stack_pointer: sp, registers })
}

/// Whether a function can go without a frame pointer, so that [`lacks_frame_pointer`] must be asked.
pub const MAY_OMIT_FRAME_POINTERS: bool = true;

/// Whether the function at `frame` is known to keep no frame pointer. It unwinds one step from
/// made-up registers that lie far apart, and sees from which the caller's stack pointer was derived.
pub fn lacks_frame_pointer(unwinder: &Unwinder, cache: &mut UnwindCache, frame: FrameAddress) -> bool {
    const INSTRUCTION_POINTER: u64 = 1;
    const STACK_POINTER: u64 = 1 << 12;
    const FRAME_POINTER: u64 = 1 << 40;
    let mut registers = UnwindRegisters::new(INSTRUCTION_POINTER, STACK_POINTER, FRAME_POINTER);
    let caller = unwinder.unwind_frame(frame, &mut registers, cache, &mut |_| Ok(2 * FRAME_POINTER));
    matches!(caller, Ok(Some(_))) && registers.sp() < FRAME_POINTER
}

/// Whether [`cycles`] gives all cores one order. The kernel lists the counter only if it does.
pub fn cores_agree_on_cycles() -> bool {
    static AGREE: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
        let clocks =
            std::fs::read_to_string("/sys/devices/system/clocksource/clocksource0/available_clocksource");
        clocks.is_ok_and(|clocks| clocks.split_whitespace().any(|clock| clock == "tsc"))
    });
    *AGREE
}

/// The time-stamp counter, read after every earlier load and before every later one.
pub fn cycles() -> u64 {
    use std::arch::x86_64::{_mm_lfence, _rdtsc};
    // SAFETY: every x86-64 processor has these.
    unsafe { (_mm_lfence(), _rdtsc(), _mm_lfence()).1 }
}

/// Starts to fetch a cache line. Any address will do.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    // SAFETY: a prefetch has no effect but on timing.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
}
