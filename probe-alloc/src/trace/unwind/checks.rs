//! The words of stack that a walk depended on. They are independent loads, so re-reading them
//! costs far less than following the chain of frames again.

use crate::trace::sys::read_word;

#[derive(Clone, Copy)]
pub struct Check {
    pub address: u64,
    pub value: u64,
}

/// The innermost check that no longer holds. `checks` are outermost first, and come from a walk
/// that passed through a frame with the same registers as one that is running now.
#[inline(always)]
pub fn failed_check(checks: &[Check]) -> Option<usize> {
    // SAFETY: going outwards, each check that holds proves that the next one's frame is live.
    let fails = |check: &Check| unsafe { read_word(check.address) } != check.value;
    let (outermost, groups) = checks.as_rchunks::<4>();
    let mut end = checks.len();
    for group in groups.iter().rev() {
        if let Some(index) = group.iter().rposition(fails) {
            return Some(end - 4 + index);
        }
        end -= 4;
    }
    outermost.iter().rposition(fails)
}
