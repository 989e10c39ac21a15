//! The table through which a `LockedAllocator` reaches a recorder.
//!
//! Where the shim is loaded, that is the shim's: it is optimised even when the tests are not, and
//! it is as new as the collector. A released `probe-alloc` looks it up by name, so this layout and
//! the record kinds that `note` takes never change.

use super::{Output, record};

#[repr(C)]
pub struct Recorder {
    /// Asks the recorder to stop watching `malloc`, and says whether a ring is being read.
    pub take_over: extern "C" fn() -> bool,
    /// Returns true the first time on each thread, to ask for the thread's full name.
    pub allocated: extern "C" fn(pointer: usize, size: usize) -> bool,
    pub freeing: extern "C" fn(pointer: usize),
    pub reallocating: extern "C" fn(pointer: usize, size: usize),
    pub reallocated: extern "C" fn(pointer: usize, size: usize),
    /// A thread's full name, or a region's start or end. `text` points to `length` bytes.
    pub note: unsafe extern "C" fn(kind: u8, text: *const u8, length: usize),
}

impl Recorder {
    /// A table for this copy of the core.
    pub const fn new(
        take_over: extern "C" fn() -> bool,
        note: unsafe extern "C" fn(kind: u8, text: *const u8, length: usize),
    ) -> Self {
        use record::{freeing, reallocated, reallocating};
        Self { take_over, allocated, freeing, reallocating, reallocated, note }
    }
}

extern "C" fn allocated(pointer: usize, size: usize) -> bool {
    if !Output::Ring.listener(crate::current_thread()).has_full_name.get() {
        return first_allocated(pointer, size);
    }
    record::allocated(pointer, size);
    false
}

#[cold]
#[inline(never)]
extern "C" fn first_allocated(pointer: usize, size: usize) -> bool {
    record::allocated(pointer, size);
    !Output::Ring.listener(crate::current_thread()).has_full_name.replace(true)
}
