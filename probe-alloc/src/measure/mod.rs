//! Measurements: counting what one thread allocates while a closure or future runs.

pub mod counter;
pub mod exclusive;

use std::alloc::GlobalAlloc;
use std::time::Duration;

use counter::Measurement;
pub use exclusive::Exclusive;

use crate::region::through_frame;
use crate::{LockedAllocator, Stats};

/// Counts what this thread allocates and frees while `work` runs.
///
/// Other threads run on and are not counted. Measurements nest: the outer one includes the inner.
pub fn memory_measured<A, F>(_allocator: &LockedAllocator<A>, work: F) -> Stats
where
    A: GlobalAlloc,
    F: FnOnce(),
{
    let measurement = Measurement::start();
    work();
    measurement.stats()
}

/// Like [`memory_measured`], but other threads that call the allocator are parked meanwhile.
///
/// No thread waits longer than `max_wait`. Once one has, all run on, so `work` may join a thread
/// or take a lock without hanging; [`Exclusive::timed_out`] then says so.
pub fn memory_measured_exclusive<A, F>(
    allocator: &LockedAllocator<A>,
    max_wait: Duration,
    work: F,
) -> Exclusive
where
    A: GlobalAlloc,
    F: FnOnce(),
{
    let turn = exclusive::Turn::take(max_wait);
    turn.report(memory_measured(allocator, work))
}

/// Counts what a future allocates and frees.
///
/// The future runs to completion on a thread and a single-threaded Tokio runtime of its own, so
/// the tasks that it spawns are counted with it.
///
/// # Panics
/// If the future panics, or the runtime cannot be built.
#[cfg(feature = "async_tokio")]
pub async fn memory_measured_future<A, F>(_allocator: &'static LockedAllocator<A>, future: F) -> Stats
where
    A: GlobalAlloc + Send + Sync,
    F: Future<Output = ()> + Send + 'static,
{
    let measure = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime.expect("cannot build a runtime for the measured future").block_on(async {
            let measurement = Measurement::start();
            future.await;
            measurement.stats()
        })
    };
    match tokio::task::spawn_blocking(measure).await {
        Ok(stats) => stats,
        Err(error) => std::panic::resume_unwind(error.into_panic()),
    }
}

/// Runs `work`, such as a test's set-up, outside every running measurement and outside the profile.
///
/// ```
/// # use probe_alloc::{LockedAllocator, memory_measured, untracked};
/// # #[global_allocator]
/// # static GLOBAL: LockedAllocator<std::alloc::System> = LockedAllocator::system();
/// let stats = memory_measured(&GLOBAL, || {
///     let input = untracked(|| "x".repeat(1000));
///     assert_eq!(input.len(), 1000);
/// });
/// assert_eq!(stats.allocations, 0);
/// ```
pub fn untracked<T>(work: impl FnOnce() -> T) -> T {
    through_frame(untracked_frame, work)
}

/// The collector finds this function on a stack by its name, and leaves the allocation out.
#[inline(never)]
fn untracked_frame(work: &mut dyn FnMut()) {
    let _pause = counter::Pause::start();
    work();
}
