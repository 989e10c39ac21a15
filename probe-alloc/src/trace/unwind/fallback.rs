//! The system's own unwinder: slow, but it knows every kind of frame and every architecture.

use std::ffi::{c_int, c_void};

const CONTINUE: c_int = 0;
const STOP: c_int = 3;

unsafe extern "C" {
    fn _Unwind_Backtrace(
        visit: unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int,
        state: *mut c_void,
    ) -> c_int;
    fn _Unwind_GetIPInfo(context: *mut c_void, is_interrupted: *mut c_int) -> usize;
    fn _Unwind_GetCFA(context: *mut c_void) -> usize;
}

struct Walk<'a> {
    addresses: &'a mut [u64],
    depth: usize,
    /// Frames below this stack pointer are the unwinder's own, until one has been kept.
    first_sp: u64,
    reached_end: bool,
}

unsafe extern "C" fn visit(context: *mut c_void, walk: *mut c_void) -> c_int {
    let mut is_interrupted = 0;
    // SAFETY: the unwinder passes its own context, and the state that `walk` gave it.
    let (walk, address, sp) = unsafe {
        (
            &mut *walk.cast::<Walk>(),
            _Unwind_GetIPInfo(context, &raw mut is_interrupted),
            _Unwind_GetCFA(context),
        )
    };
    if address == 0 {
        walk.reached_end = true;
        return STOP;
    }
    if walk.depth == 0 && (sp as u64) < walk.first_sp {
        return CONTINUE;
    }
    let Some(slot) = walk.addresses.get_mut(walk.depth) else { return STOP };
    // Readers step back one byte from a return address. An interrupted instruction is not one.
    *slot = address as u64 + u64::from(is_interrupted != 0);
    walk.depth += 1;
    CONTINUE
}

/// Fills `addresses`, outermost first. Returns how many there are and whether they are all.
pub fn walk(addresses: &mut [u64], first_sp: u64) -> (usize, bool) {
    let mut walk = Walk { addresses, depth: 0, first_sp, reached_end: false };
    // SAFETY: `visit` expects a `Walk`, which outlives the call.
    unsafe { _Unwind_Backtrace(visit, (&raw mut walk).cast()) };
    walk.addresses[..walk.depth].reverse();
    (walk.depth, walk.reached_end)
}
