//! The words of stack that a walk depended on. They are independent loads, so re-reading them
//! costs far less than following the chain of frames again.
//!
//! Checks are listed outermost first, and read innermost first. They must come from a whole walk
//! that passed through a frame with the same registers as one that is running now. Each check that
//! holds then proves that the next one's frame is live, and so that its word can be read.

use crate::recorder::arch::{Check, all_hold, read_word};

/// The address of the innermost check that no longer holds.
///
/// # Safety
/// The checks must come from a walk as the module's docs describe, or all their words must be readable.
#[inline(always)]
pub unsafe fn first_change(checks: &[Check]) -> Option<u64> {
    const GROUP: usize = 8;
    // SAFETY: the checks are read innermost first, and each that holds makes the next one's word readable.
    unsafe {
        let Some(outermost) = checks.first_chunk::<GROUP>() else { return one_by_one(checks) };
        // The outermost group overlaps the one before. That costs less than a loop over a remainder.
        let mut rest = checks;
        while let Some((outer @ [_, ..], group)) = rest.split_last_chunk::<GROUP>() {
            if !all_hold(group) {
                return one_by_one(group);
            }
            rest = outer;
        }
        if all_hold(outermost) { None } else { one_by_one(outermost) }
    }
}

/// # Safety
/// Each check's word must be readable if the checks after it hold.
#[inline(always)]
unsafe fn one_by_one(checks: &[Check]) -> Option<u64> {
    // SAFETY: `rfind` reads a word only once all checks after it have held.
    let fails = |check: &&Check| unsafe { read_word(check.address) } != check.value;
    checks.iter().rfind(fails).map(|check| check.address)
}
