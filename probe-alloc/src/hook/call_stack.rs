//! A call stack, in the form that measurements get it on every platform.

use std::num::NonZeroU64;

#[derive(Clone, Copy)]
pub struct CallStack<'a> {
    pub id: NonZeroU64,
    /// Return addresses, outermost first.
    pub addresses: &'a [u64],
}
