//! `--guard` where `malloc` comes from a library that has other entry points too, such as a shared jemalloc.
//!
//! A program may then free a block from `malloc` with `sdallocx`, or one from `mallocx` with `free`. So those
//! entry points must never get a guarded block, whose pointer is not the allocator's. And `free` must pass on
//! a pointer that it does not know, once the program can have one that is right.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::block::Block;
use crate::heap::{Heap, USUAL_ALIGNMENT};
use crate::next::Pointer;
use crate::patch::{Call, Shape};
use crate::tls;

static HAS_UNGUARDED_BLOCKS: AtomicBool = AtomicBool::new(false);

/// Whether the pointer may be to a block that the allocator has given the program directly.
#[inline(always)]
pub fn is_unguarded(pointer: Pointer) -> bool {
    HAS_UNGUARDED_BLOCKS.load(Relaxed) && Block::at(pointer as usize).is_none()
}

/// The allocator is called with the thread muted, but the guard has to send its reports.
pub fn unmuted<T>(work: impl FnOnce() -> T) -> T {
    let is_muted = tls::thread().is_muted.replace(false);
    let result = work();
    tls::thread().is_muted.set(is_muted);
    result
}

/// Serves `operator new`, and each call that is about a guarded block. `copy` makes an unguarded copy of one.
///
/// # Safety
/// The call must not have been made yet, and `copy` must return a block of its allocator, or `None`.
pub unsafe fn serve<H: Heap>(call: Call, copy: impl FnOnce(usize) -> Option<usize>) -> Option<usize> {
    let (shape, pointer) = (call.shape(), call.block as Pointer);
    if shape == Shape::New {
        // Without memory, the allocator's own function throws or calls the program's handler.
        let new = unmuted(|| H::allocate(call.size, USUAL_ALIGNMENT, false));
        if !new.is_null() {
            return Some(new as usize);
        }
    }
    let is_guarded = Block::at(call.block).is_some();
    if !matches!(shape, Shape::Free | Shape::Measure) {
        HAS_UNGUARDED_BLOCKS.store(true, Relaxed);
    }
    is_guarded.then_some(())?;
    // SAFETY: `pointer` is the program's argument and is not null. The reallocation gets a block of its own
    // allocator, with the same contents.
    unsafe {
        let (room, free) = (H::usable_size(pointer), || unmuted(|| H::free(pointer)));
        Some(match shape {
            Shape::Measure | Shape::ExpandUpTo => room,
            Shape::Expand if call.size <= room => call.block,
            Shape::Expand => 0,
            Shape::Free => {
                free();
                0
            }
            _ => {
                let Some(copy) = copy(room) else { return Some(0) };
                let (result, is_gone) = call.make_with(copy);
                is_gone.then(free);
                result
            }
        })
    }
}
