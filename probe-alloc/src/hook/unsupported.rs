//! For platforms without the recorder: no probes and no call stacks.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr::NonNull;

use super::call_stack::CallStack;

pub const HAS_STACKS: bool = false;

pub fn record_allocated(_pointer: usize, _size: usize) {}
pub fn record_freeing(_pointer: usize, _size: usize) {}
pub fn record_reallocating(_old: usize) {}
pub fn record_reallocated(_pointer: usize, _size: usize, _old: usize, _old_size: usize) {}
pub fn allocated(_is_measured: bool, _pointer: usize, _size: usize) {}
pub fn freeing(_is_measured: bool, _pointer: usize, _size: usize) {}
pub fn reallocated(_is_measured: bool, _call: Reallocation, _pointer: usize, _size: usize) {}
pub fn enter_region(_name: &str) {}
pub fn exit_region() {}
pub fn resume_region(_name: &str, _future: usize) {}
pub fn suspend_region() {}
pub fn replace_region(_name: &str) {}
pub fn enter_untracked() {}
pub fn exit_untracked() {}

pub fn passes_over_allocation(_watchers: u64, _size: usize) -> bool {
    false
}

pub fn passes_over_free(_watchers: u64, _pointer: usize) -> bool {
    false
}

pub struct Reallocation;

pub fn reallocating(_old: usize, _old_size: usize) -> Reallocation {
    Reallocation
}

pub fn with_stack(mut read: impl FnMut(Option<CallStack>)) {
    read(None);
}

/// An address in the calling function's frame.
#[inline(always)]
pub fn stack_pointer() -> usize {
    let local = 0_usize;
    std::hint::black_box(&raw const local).expose_provenance()
}

const ALIGNMENT: usize = 16;

/// Zeroed memory that does not come from the global allocator.
pub fn map(length: usize) -> Option<NonNull<u8>> {
    let layout = Layout::from_size_align(length, ALIGNMENT).ok().filter(|_| length > 0)?;
    // SAFETY: the layout is not empty.
    NonNull::new(unsafe { System.alloc_zeroed(layout) })
}

/// # Safety
/// `at` and `length` are those of a call to [`map`], whose memory nothing uses any more.
pub unsafe fn unmap(at: NonNull<u8>, length: usize) {
    // SAFETY: `map` got the block from `System` with this same layout.
    unsafe { System.dealloc(at.as_ptr(), Layout::from_size_align_unchecked(length, ALIGNMENT)) }
}
