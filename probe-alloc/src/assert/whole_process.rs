//! The assertions on growth, for work that is spread over threads and tasks.
//!
//! These count every thread of the process, but for what runs in [`untracked`](crate::untracked). So
//! they see spawned tasks, pools and a server's own threads, with no [`Handle`](crate::Handle).
//!
//! They see other tests too, which can fail them. Keep them in a file of their own in `tests/`, where
//! they take turns, or run with `--test-threads=1`. Wait for the work that each repeat starts: a
//! backlog is growth. What C code takes from `malloc`, and other processes, are not seen.
//!
//! ```should_panic
//! # #[global_allocator]
//! # static GLOBAL: probe_alloc::LockedAllocator<std::alloc::System> = probe_alloc::LockedAllocator::system();
//! # tokio::runtime::Runtime::new().unwrap().block_on(async {
//! let leak = || async { std::mem::forget(std::hint::black_box(vec![1_u8; 100])) };
//! probe_alloc::whole_process::assert_no_growth_async(async || tokio::spawn(leak()).await).await;
//! # });
//! ```
//!
//! # Panics
//! Each panics where its namesake in the crate's root does, and inside another of these.

use std::hint::black_box;

use super::Scaling;
use super::constant::{self, DEFAULT_UNITS};
use super::growth::{Plan, Repeats, repeat};
use crate::measure::{Measurement, ProcessTurn, yield_now};

/// Like [`crate::assert_no_growth`], over all threads.
#[track_caller]
pub fn assert_no_growth<T>(operation: impl FnMut() -> T) {
    repeat(Plan::DEFAULT, Some(&ProcessTurn::take()), operation);
}

/// Like [`crate::assert_no_growth_over`], over all threads.
#[track_caller]
pub fn assert_no_growth_over<T>(repeats: usize, operation: impl FnMut() -> T) {
    repeat(Plan::exactly(repeats), Some(&ProcessTurn::take()), operation);
}

/// Like [`assert_no_growth`], for an operation that is awaited. It works on any executor.
pub async fn assert_no_growth_async<T>(operation: impl AsyncFnMut() -> T) {
    repeat_async(Plan::DEFAULT, operation).await;
}

/// Like [`assert_no_growth_over`], for an operation that is awaited.
pub async fn assert_no_growth_over_async<T>(repeats: usize, operation: impl AsyncFnMut() -> T) {
    repeat_async(Plan::exactly(repeats), operation).await;
}

/// Like [`crate::assert_constant_memory`], over the heap of all threads. The stack is that of `work` alone.
#[track_caller]
pub fn assert_constant_memory<T>(work: impl FnMut(usize) -> T + Send) -> Scaling {
    assert_constant_memory_at(DEFAULT_UNITS, work)
}

/// Like [`crate::assert_constant_memory_at`], over the heap of all threads.
#[track_caller]
pub fn assert_constant_memory_at<T>(units: usize, work: impl FnMut(usize) -> T + Send) -> Scaling {
    constant::check(units, Some(&ProcessTurn::take()), work)
}

/// Like [`assert_constant_memory`], for work that is awaited. It checks the heap, and no stack.
pub async fn assert_constant_memory_async<T>(work: impl AsyncFnMut(usize) -> T) {
    assert_constant_memory_at_async(DEFAULT_UNITS, work).await;
}

/// Like [`assert_constant_memory_at`], for work that is awaited. It checks the heap, and no stack.
pub async fn assert_constant_memory_at_async<T>(units: usize, work: impl AsyncFnMut(usize) -> T) {
    constant::check_async(units, &ProcessTurn::take_async().await, work).await;
}

async fn repeat_async<T>(plan: Plan, mut operation: impl AsyncFnMut() -> T) {
    let turn = ProcessTurn::take_async().await;
    let mut repeats = Repeats::new(plan, Measurement::start(Some(&turn)));
    loop {
        repeats.handle().enter_future(async { drop(black_box(operation().await)) }).await;
        // On one thread, nothing else would let the spawned tasks run.
        yield_now().await;
        if repeats.has_passed() {
            return;
        }
    }
}
