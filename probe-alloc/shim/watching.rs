//! Which of the calls that pass through the shim it records.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use crate::recorder::wire::description::Hook;
use crate::recorder::{process, sample};

const NONE: u8 = 0;
const ALL: u8 = 1;
const SAMPLES: u8 = 2;

static CALLS: AtomicU8 = AtomicU8::new(NONE);

/// Call it before the program has threads.
pub fn set_hook(hook: Hook) {
    process::set_hook(hook);
    let at_malloc = if sample::is_asked_for() { SAMPLES } else { ALL };
    CALLS.store(if hook == Hook::Malloc { at_malloc } else { NONE }, Relaxed);
}

#[inline(always)]
pub fn all() -> bool {
    CALLS.load(Relaxed) == ALL
}

#[inline(always)]
pub fn samples() -> bool {
    CALLS.load(Relaxed) == SAMPLES
}
