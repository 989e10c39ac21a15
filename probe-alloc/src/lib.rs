//! A global allocator that measures a test's allocations exactly, and reports each one to
//! `alloc-flame`, `perf` or eBPF through USDT probes.
//!
//! ```
//! use probe_alloc::{LockedAllocator, measure};
//! use std::alloc::System;
//!
//! #[global_allocator]
//! static GLOBAL: LockedAllocator<System> = LockedAllocator::system();
//!
//! let (length, report) = measure(|| std::hint::black_box(vec![0_u8; 100]).len());
//! assert_eq!((length, report.allocations, report.peak_bytes), (100, 1, 100));
//! report.assert_calls_at_most(1).assert_no_leaks();
//! ```
//!
//! | To check that | Use |
//! |---|---|
//! | code stays within a number of calls or bytes, or leaks nothing | [`measure()`] and the assertions of [`Report`] |
//! | the same holds with threads, tasks or a future | [`Handle`], [`measure_future`] |
//! | memory does not depend on the size of the input | [`assert_constant_memory`] |
//! | repeating an operation does not keep more and more | [`assert_no_growth`] |
//! | either holds over all threads and spawned tasks, or for async code | [`whole_process`] |
//! | tests written for `stats_alloc_helper` still pass | [`memory_measured`] |
//!
//! A measurement is locked to its thread, so tests that run in parallel cannot disturb it.
//! [`untracked`] leaves set-up out, and [`region()`], [`region_future`] and [`replace_region`] label a
//! phase, a task or an interpreter's tail call in flamegraphs.
//!
//! Probes and call sites exist on Linux, on x86-64 and AArch64. Elsewhere the crate only counts.

#![warn(missing_docs)]

mod allocator;
mod assert;
mod compat;
mod hook;
mod measure;
#[cfg(traced)]
mod recorder;
mod region;
mod stats;

pub use allocator::{LockedAllocator, StatsAlloc};
pub use assert::{
    Scaling, assert_constant_memory, assert_constant_memory_at, assert_no_growth, assert_no_growth_over,
    whole_process,
};
#[cfg(feature = "async_tokio")]
pub use compat::memory_measured_future;
pub use compat::{memory_measured, memory_measured_exclusive};
pub use measure::{Exclusive, Handle, Report, measure, measure_future, untracked};
/// The format in which a program reports to `alloc-flame`. It is no part of the stable API.
#[cfg(traced)]
#[doc(hidden)]
pub use recorder::wire;
pub use region::{region, region_future, replace_region};
pub use stats::Stats;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
