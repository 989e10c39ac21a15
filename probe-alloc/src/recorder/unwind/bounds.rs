//! Which memory a walk may read. An unwind table can be wrong, and must then cut the stack, not
//! crash the program.
//!
//! A thread's own stack stays mapped for as long as the thread lives, so its pages are tried once.
//! A coroutine's or a signal handler's stack can go away, so those are tried in every walk.

use std::cell::Cell;
use std::ops::Range;

use crate::recorder::os::sys::{self, Auxiliary, PAGE_BYTES};

/// Frames further than this from the top of the thread's stack are taken to be on another.
const MAX_STACK_BYTES: u64 = 1 << 30;

/// The thread's own stack, as far as it is known. All zeros is a thread that has not looked yet.
pub struct StackBounds {
    /// Everything from `low` to `top` is readable.
    low: Cell<u64>,
    top: Cell<u64>,
    /// No address below this belongs to the thread's stack.
    floor: Cell<u64>,
}

fn page_of(address: u64) -> u64 {
    address & !(PAGE_BYTES - 1)
}

fn first_unreadable(range: Range<u64>) -> Option<u64> {
    (page_of(range.start)..range.end).step_by(PAGE_BYTES as usize).find(|&page| !sys::is_readable(page))
}

impl StackBounds {
    /// How far up from `sp`, the running function's stack pointer, memory is known to be readable.
    #[inline(always)]
    pub fn limit_above(&self, sp: u64) -> u64 {
        if self.is_own(sp) { self.top.get() } else { page_of(sp) + PAGE_BYTES }
    }

    /// Returns the end of the readable memory that holds `range`, or `None` if some of `range` is unreadable.
    #[cold]
    pub fn limit_of(&self, range: Range<u64>) -> Option<u64> {
        if self.is_own(range.start) {
            return Some(self.top.get()).filter(|&top| range.end <= top);
        }
        let limit = range.end.checked_next_multiple_of(PAGE_BYTES)?;
        first_unreadable(range).is_none().then_some(limit)
    }

    #[inline(always)]
    pub fn is_own(&self, address: u64) -> bool {
        (self.low.get()..self.top.get()).contains(&address) || self.extend_to(address)
    }

    #[cold]
    fn extend_to(&self, address: u64) -> bool {
        if self.top.get() == 0 {
            // libc keeps a thread's descriptor at the top of its stack, but the main thread's elsewhere.
            let of_main = sys::auxiliary(Auxiliary::Random).filter(|_| sys::thread_id() == sys::process_id());
            let top = of_main.unwrap_or(sys::pthread_self() as u64);
            self.floor.set(top.saturating_sub(MAX_STACK_BYTES));
            self.low.set(top);
            self.top.set(top);
        }
        if !(self.floor.get()..self.low.get()).contains(&address) {
            return false;
        }
        let gap = first_unreadable(address..self.low.get());
        match gap {
            Some(page) => self.floor.set(page + PAGE_BYTES),
            None => self.low.set(page_of(address)),
        }
        gap.is_none()
    }
}
