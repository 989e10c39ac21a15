//! The ledger's memory and call stacks, from the tracing core.

use std::cell::Cell;

use super::account::Stack;
use crate::trace::describe;
pub use crate::trace::sys::{map as zeroed, unmap as release};
use crate::trace::wire::MAX_FRAMES;

pub const HAS_STACKS: bool = true;

thread_local! {
    /// A stack this deep had too many frames. The unwinder remembers nothing of such a stack, so
    /// walking it at every level of a deep recursion would take minutes.
    static TOO_DEEP: Cell<usize> = const { Cell::new(0) };
}

/// Calls `read` once, with the calling function's stack if that can be had.
#[inline(always)]
pub fn with_stack(mut read: impl FnMut(Option<Stack>)) {
    let depth = crate::place::stack_pointer();
    let was_read = depth >= TOO_DEEP.get()
        && describe::with_stack(crate::current_thread(), |stack| {
            TOO_DEEP.set(if stack.addresses.len() >= MAX_FRAMES { depth } else { 0 });
            read(Some(Stack { id: stack.id.max(1), addresses: stack.addresses }));
        })
        .is_some();
    if !was_read {
        read(None);
    }
}
