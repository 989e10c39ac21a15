//! The ledger's memory on platforms without the tracing core, which have no call stacks.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr::NonNull;

use super::account::Stack;

pub const HAS_STACKS: bool = false;

const ALIGNMENT: usize = 16;

pub fn zeroed(length: usize) -> Option<NonNull<u8>> {
    let layout = Layout::from_size_align(length, ALIGNMENT).ok().filter(|_| length > 0)?;
    // SAFETY: the layout is not empty.
    NonNull::new(unsafe { System.alloc_zeroed(layout) })
}

/// # Safety
/// `at` and `length` are those of a call to [`zeroed`], whose memory nothing uses any more.
pub unsafe fn release(at: NonNull<u8>, length: usize) {
    // SAFETY: the caller's promise.
    unsafe { System.dealloc(at.as_ptr(), Layout::from_size_align_unchecked(length, ALIGNMENT)) }
}

pub fn with_stack(mut read: impl FnMut(Option<Stack>)) {
    read(None);
}
