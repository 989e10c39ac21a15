//! The running stack, for measurements.

use std::cell::Cell;
use std::num::NonZeroU64;

use super::connection::Library;
use crate::hook::call_stack::CallStack;
use crate::recorder::abi::Host;
use crate::recorder::{arch, workspace};

pub const HAS_STACKS: bool = true;
/// A measurement keeps a copy of each stack, so a recursion costs it the square of its depth.
const MAX_FRAMES: usize = 4096;

/// An address in the calling function's frame. A local's would not do, as AddressSanitizer keeps
/// locals elsewhere.
#[inline(always)]
pub fn stack_pointer() -> usize {
    arch::registers().sp as usize
}

/// Calls `read` once, with the calling function's stack if that can be had.
#[inline(always)]
pub fn with_stack(mut read: impl FnMut(Option<CallStack>)) {
    thread_local! {
        /// A stack that reached down to here had too many frames, so deeper ones are not walked.
        static TOO_DEEP: Cell<Option<usize>> = const { Cell::new(None) };
    }
    let sp = stack_pointer();
    let was_read = TOO_DEEP.get().is_none_or(|too_deep| sp >= too_deep)
        && workspace::with_stack(Library::thread(), |stack| {
            TOO_DEEP.set(Some(sp).filter(|_| stack.addresses.len() >= MAX_FRAMES));
            read(NonZeroU64::new(stack.id).map(|id| CallStack { id, addresses: stack.addresses }));
        })
        .is_some();
    if !was_read {
        read(None);
    }
}
