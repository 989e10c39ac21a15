//! The words of stack that a walk depended on. They are independent loads, so re-reading them
//! costs far less than following the chain of frames again.
//!
//! Checks are listed outermost first, and read innermost first. They must come from a walk that
//! passed through a frame with the same registers as one that is running now. Each check that
//! holds then proves that the next one's frame is live, and so that its word can be read.

use crate::trace::sys::read_word;

#[derive(Clone, Copy, PartialEq)]
#[repr(C)]
pub struct Check {
    pub address: u64,
    pub value: u64,
}

/// The address of the innermost check that no longer holds, or 0.
///
/// # Safety
/// The checks are as described above.
#[inline(always)]
pub unsafe fn first_change(checks: &[Check]) -> u64 {
    const GROUP: usize = 8;
    // SAFETY: the caller's promise.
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
        if all_hold(outermost) { 0 } else { one_by_one(outermost) }
    }
}

#[inline(always)]
unsafe fn one_by_one(checks: &[Check]) -> u64 {
    // SAFETY: the caller's promise.
    let fails = |check: &&Check| unsafe { read_word(check.address) } != check.value;
    checks.iter().rfind(fails).map_or(0, |check| check.address)
}

/// This is the recorder's hottest code, and the compiler cannot fold `read_word` into a comparison.
///
/// # Safety
/// As for [`first_change`].
#[inline(always)]
pub unsafe fn all_hold<const N: usize>(checks: &[Check; N]) -> bool {
    // SAFETY: the caller's promise. The assembly spells out `one_by_one`.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!(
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
        cfg!(target_arch = "x86_64") || one_by_one(checks) == 0
    }
}
