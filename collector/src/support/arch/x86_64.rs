//! The x86-64 side of [`arch`](super): its registers, its unwinder and its cycle counter.

use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};

use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64};
use framehop::{FrameAddress, Unwinder as _};

use super::{ArgumentRegister, UnwindStart};

pub type Unwinder = UnwinderX86_64<Vec<u8>>;
pub type UnwindCache = CacheX86_64;
pub type UnwindRegisters = UnwindRegsX86_64;

/// The registers in which usdt passes a probe's arguments, in order.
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

/// Reads the unwinder's registers from a perf sample. `register` looks one up by its number in `perf_regs.h`.
pub fn unwind_start(register: impl Fn(u32) -> Option<u64>) -> Option<UnwindStart> {
    let (bp, sp, ip) = (register(PERF_REG_BP)?, register(PERF_REG_SP)?, register(PERF_REG_IP)?);
    let registers = UnwindRegisters::new(ip, sp, bp);
    Some(UnwindStart { instruction_pointer: ip, stack_pointer: sp, registers })
}

/// Whether the function at `frame` is known to keep no frame pointer. This unwinds one step from a made-up
/// stack pointer and frame pointer that lie far apart, and checks which of them the result was derived from.
pub fn lacks_frame_pointer(unwinder: &Unwinder, cache: &mut UnwindCache, frame: FrameAddress) -> bool {
    const INSTRUCTION_POINTER: u64 = 1;
    const STACK_POINTER: u64 = 1 << 12;
    const FRAME_POINTER: u64 = 1 << 40;
    let mut registers = UnwindRegisters::new(INSTRUCTION_POINTER, STACK_POINTER, FRAME_POINTER);
    let caller = unwinder.unwind_frame(frame, &mut registers, cache, &mut |_| Ok(2 * FRAME_POINTER));
    matches!(caller, Ok(Some(_))) && registers.sp() < FRAME_POINTER
}

/// Whether [`cycles`] is synchronized across cores. Only then does the kernel offer `tsc` as a clock source.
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
    // SAFETY: `lfence` needs SSE2 and `rdtsc` a time-stamp counter, which every x86-64 processor has.
    unsafe { (_mm_lfence(), _rdtsc(), _mm_lfence()).1 }
}

/// Starts to fetch the cache line at `address`, which need not be valid.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    // SAFETY: a prefetch never faults, and needs only SSE, which every x86-64 processor has.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
}
