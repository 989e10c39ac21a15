//! Connects `LockedAllocator` to its probes, and to the builtin recorder when the program was
//! started under `alloc-flame`.

mod calls;
mod connection;
mod regions;
mod stack;

pub use calls::*;
pub use regions::*;
pub use stack::*;

pub use crate::recorder::os::sys::{map, unmap};
