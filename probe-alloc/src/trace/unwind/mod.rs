//! Whole stacks from unwind tables, with no frame pointers.
//!
//! `cfi` turns a return address into a rule, `rules` remembers those, and `walker` follows them
//! until it meets the `trail` of the previous walk, where `checks` prove the rest unchanged. Frames
//! that no simple rule describes, such as a signal's, send the whole stack through `fallback`.
//! `habits` spares most walks, by guessing the stack from the one before.

mod cfi;
mod checks;
mod fallback;
mod habits;
mod rules;
mod trail;
mod walker;

use std::sync::atomic::AtomicU64;

pub use habits::Habits;
use trail::Proof;
pub use walker::Walker;

/// Counts `dlclose` calls, where the shim can see them. Code addresses hold for one count only.
pub static UNLOADS: AtomicU64 = AtomicU64::new(0);

pub struct Stack<'a> {
    /// Return addresses, outermost first.
    pub addresses: &'a [u64],
    /// `seed` with every address mixed in.
    pub id: u64,
    pub seed: u64,
    /// Outer frames are missing: the stack is too deep, or some code has no unwind table.
    pub is_cut: bool,
    /// Some of its code could be unloaded without [`UNLOADS`] changing.
    pub may_be_unloaded: bool,
    /// `None` for a stack that the rules alone could not walk to its end.
    pub proof: Option<Proof<'a>>,
}

/// The registers that unwinding needs, in one frame.
#[derive(Clone, Copy)]
pub struct Registers {
    pub ip: u64,
    pub sp: u64,
    pub bp: u64,
}

impl Registers {
    /// Elsewhere they are all 0, and tell no stack from another.
    const ARE_READ: bool = cfg!(target_arch = "x86_64");

    /// They describe the calling function, and are good for as long as it runs.
    #[inline(always)]
    pub fn here() -> Self {
        #[cfg(target_arch = "x86_64")]
        {
            let (ip, sp, bp);
            // SAFETY: this only copies registers. `rbp` is read first, as an output may be put in it.
            unsafe {
                std::arch::asm!(
                    "mov {bp}, rbp",
                    "mov {sp}, rsp",
                    "lea {ip}, [rip]",
                    bp = out(reg) bp,
                    sp = out(reg) sp,
                    ip = out(reg) ip,
                    options(nomem, preserves_flags)
                );
            }
            Self { ip, sp, bp }
        }
        #[cfg(not(target_arch = "x86_64"))]
        Self { ip: 0, sp: 0, bp: 0 }
    }

    /// Keeps the call before this from becoming a jump, which would end the frame that they describe.
    #[inline(always)]
    pub fn outlive_call(self) {
        // SAFETY: there is no instruction.
        unsafe { std::arch::asm!("", options(nomem, nostack, preserves_flags)) }
    }
}
