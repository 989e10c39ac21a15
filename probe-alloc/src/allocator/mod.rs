//! The allocator, and what it does around a call that someone watches.

mod locked;
mod watched;

pub use locked::{LockedAllocator, StatsAlloc};
