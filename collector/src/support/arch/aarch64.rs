//! The AArch64 side of [`arch`](super): its registers, its unwinder and its cycle counter.

use framehop::FrameAddress;
use framehop::aarch64::{CacheAarch64, UnwindRegsAarch64, UnwinderAarch64};

use super::{ArgumentRegister, UnwindStart};

pub type Unwinder = UnwinderAarch64<Vec<u8>>;
pub type UnwindCache = CacheAarch64;
pub type UnwindRegisters = UnwindRegsAarch64;

/// The registers in which usdt passes a probe's arguments, in order.
pub const ARGUMENT_REGISTERS: [ArgumentRegister; 6] = [
    ArgumentRegister { name: "x0", pt_regs_offset: 0 },
    ArgumentRegister { name: "x1", pt_regs_offset: 8 },
    ArgumentRegister { name: "x2", pt_regs_offset: 16 },
    ArgumentRegister { name: "x3", pt_regs_offset: 24 },
    ArgumentRegister { name: "x4", pt_regs_offset: 32 },
    ArgumentRegister { name: "x5", pt_regs_offset: 40 },
];

const PERF_REG_FP: u32 = 29;
const PERF_REG_LR: u32 = 30;
const PERF_REG_SP: u32 = 31;
const PERF_REG_PC: u32 = 32;

/// Reads the unwinder's registers from a perf sample. `register` looks one up by its number in `perf_regs.h`.
pub fn unwind_start(register: impl Fn(u32) -> Option<u64>) -> Option<UnwindStart> {
    let (fp, lr, sp) = (register(PERF_REG_FP)?, register(PERF_REG_LR)?, register(PERF_REG_SP)?);
    let registers = UnwindRegisters::new(lr, sp, fp);
    Some(UnwindStart { instruction_pointer: register(PERF_REG_PC)?, stack_pointer: sp, registers })
}

/// On AArch64, a chain of frame pointers is trusted without a check of each function.
pub fn lacks_frame_pointer(_unwinder: &Unwinder, _cache: &mut UnwindCache, _frame: FrameAddress) -> bool {
    false
}

/// Does nothing, as stable Rust has no intrinsic for it here.
#[inline(always)]
pub fn prefetch<T>(_address: *const T) {}

/// The generic timer ticks too slowly to order the events of two cores.
pub fn cores_agree_on_cycles() -> bool {
    false
}

pub fn cycles() -> u64 {
    let ticks;
    // SAFETY: Linux lets user code read `cntvct_el0`, and the instructions write only the output register.
    unsafe {
        std::arch::asm!("isb", "mrs {}, cntvct_el0", "isb", out(reg) ticks, options(nostack, preserves_flags))
    };
    ticks
}
