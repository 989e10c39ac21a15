//! A global allocator that measures a test's allocations exactly, and reports each one to
//! `alloc-flame`, `perf` or eBPF through USDT probes.
//!
//! ```
//! use probe_alloc::{LockedAllocator, memory_measured};
//! use std::alloc::System;
//!
//! #[global_allocator]
//! static GLOBAL: LockedAllocator<System> = LockedAllocator::system();
//!
//! let stats = memory_measured(&GLOBAL, || drop(std::hint::black_box(vec![0_u8; 100])));
//! assert_eq!((stats.allocations, stats.bytes_allocated), (1, 100));
//! ```
//!
//! A measurement is locked to its thread, so tests that run in parallel cannot disturb it.
//! Probes exist on Linux, on x86-64 and AArch64. Elsewhere the crate only counts.

#![warn(missing_docs)]

mod allocator;
mod gate;
mod measure;
mod operations;
mod region;
mod stats;
#[cfg(traced)]
mod trace;
#[cfg_attr(not(traced), path = "untraced.rs")]
mod tracer;

pub use allocator::{LockedAllocator, StatsAlloc};
#[cfg(feature = "async_tokio")]
pub use measure::memory_measured_future;
pub use measure::{Exclusive, memory_measured, memory_measured_exclusive, untracked};
pub use region::region;
pub use stats::Stats;

// What `trace` asks of the crate that it is compiled into.
#[cfg(traced)]
use tracer::{FIRST_HOOK, SEES_UNLOADS, current_thread};
