//! Allocator operations, as the builtin recorder writes them to its ring.

use super::announce::ensure_introduced;
use super::describe::stack_id;
use super::wire::kind;
use super::{Output, ring};

#[inline(always)]
fn write(kind: u8, pointer: usize, size: usize, with_stack: bool) {
    let thread = crate::current_thread();
    if let Some(ring) = ring::current()
        && !thread.muted.get()
    {
        ensure_introduced(thread, Output::Ring);
        let stack = if with_stack { stack_id(thread, Output::Ring) } else { 0 };
        ring::write(ring, thread.tid.get(), kind, [pointer as u64, size as u64, stack]);
    }
}

/// After an allocation that succeeded.
#[inline(always)]
pub fn allocated(pointer: usize, size: usize) {
    write(kind::ALLOC, pointer, size, true);
}

/// Before a free. It needs no stack: a free is charged to its block's.
#[inline(always)]
pub extern "C" fn freeing(pointer: usize) {
    write(kind::FREE, pointer, 0, false);
}

/// Before a reallocation. Another thread may be given the old address before the call returns,
/// so the release takes its place in the order now.
#[inline(always)]
pub extern "C" fn reallocating(pointer: usize, size: usize) {
    write(kind::RELEASE, pointer, size, false);
}

/// After a reallocation, with a null pointer if it failed.
#[inline(always)]
pub extern "C" fn reallocated(pointer: usize, size: usize) {
    write(kind::REALLOC, pointer, size, true);
}
