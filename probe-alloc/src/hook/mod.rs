//! How the allocator and the measurements reach the recorder, on the platforms that have one.

mod call_stack;
#[cfg_attr(traced, path = "linux/mod.rs")]
#[cfg_attr(not(traced), path = "unsupported.rs")]
mod platform;
#[cfg(traced)]
mod suspects;
pub mod watchers;

pub use call_stack::CallStack;
pub use platform::*;
