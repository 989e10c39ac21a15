//! The functions of `stats_alloc_helper`, and their exclusive variant. They count calls and bytes only.

use std::alloc::GlobalAlloc;
use std::time::Duration;

use crate::hook::watchers::CrossThreadWatcher;
use crate::measure::counter::Counting;
use crate::measure::exclusive::{Exclusive, Turn};
use crate::{LockedAllocator, Stats};

/// Counts what this thread allocates and frees while `work` runs.
///
/// Other threads run on and are not counted. Measurements nest: the outer one includes the inner.
/// [`measure`](crate::measure()) adds peak and retained bytes, call sites and worker threads.
///
/// ```
/// # use probe_alloc::LockedAllocator;
/// # #[global_allocator]
/// # static GLOBAL: LockedAllocator<std::alloc::System> = LockedAllocator::system();
/// let stats = probe_alloc::memory_measured(&GLOBAL, || drop(std::hint::black_box(Box::new(1_u64))));
/// assert_eq!((stats.allocations, stats.deallocations, stats.bytes_allocated), (1, 1, 8));
/// ```
pub fn memory_measured<A, F>(_allocator: &LockedAllocator<A>, work: F) -> Stats
where
    A: GlobalAlloc,
    F: FnOnce(),
{
    let counting = Counting::start();
    work();
    counting.stats()
}

/// Like [`memory_measured`], but other threads that call the allocator are parked meanwhile.
///
/// No thread waits longer than `max_wait`. Once one has, all run on, so `work` may join a thread
/// or take a lock without hanging; [`Exclusive::timed_out`] then says so.
///
/// ```
/// # use probe_alloc::LockedAllocator;
/// # #[global_allocator]
/// # static GLOBAL: LockedAllocator<std::alloc::System> = LockedAllocator::system();
/// let second = std::time::Duration::from_secs(1);
/// let result = probe_alloc::memory_measured_exclusive(&GLOBAL, second, || {});
/// assert_eq!((result.stats.allocations, result.timed_out), (0, false));
/// ```
pub fn memory_measured_exclusive<A, F>(
    allocator: &LockedAllocator<A>,
    max_wait: Duration,
    work: F,
) -> Exclusive
where
    A: GlobalAlloc,
    F: FnOnce(),
{
    let _watcher = CrossThreadWatcher::new();
    let turn = Turn::take(max_wait);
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
            let counting = Counting::start();
            future.await;
            counting.stats()
        })
    };
    match tokio::task::spawn_blocking(measure).await {
        Ok(stats) => stats,
        Err(error) => std::panic::resume_unwind(error.into_panic()),
    }
}
