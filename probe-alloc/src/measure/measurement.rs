//! `measure`: the life of one account in the ledger.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::blocks::{self, Totals, process};
use super::untracked::{Untracked, untracked};
use super::{Handle, ProcessTurn, Report, counter, settle, warn_if_future};
use crate::hook::watchers::CrossThreadWatcher;

/// Runs `work`, and returns its value with a [`Report`] of what it allocated.
///
/// Only this thread is measured, and the workers that a [`Handle`] lets in. Measurements nest: the
/// outer one includes the inner. Memory that the returned value owns counts as retained.
///
/// If `work` returns a future, nothing awaits it here, and a warning says so. Use [`measure_future`].
///
/// ```
/// # #[global_allocator]
/// # static GLOBAL: probe_alloc::LockedAllocator<std::alloc::System> = probe_alloc::LockedAllocator::system();
/// let (squares, report) = probe_alloc::measure(|| (0..100_u32).map(|n| n * n).collect::<Vec<_>>());
/// assert_eq!(squares[9], 81);
/// assert_eq!(report.retained_bytes, 400);
/// report.assert_calls_at_most(1).assert_peak_at_most(400);
/// ```
///
/// # Panics
/// If the global allocator is not a [`LockedAllocator`](crate::LockedAllocator), or there is no memory
/// left to keep track of the blocks.
#[must_use = "a measurement checks nothing until its report is used"]
#[track_caller]
pub fn measure<T>(work: impl FnOnce() -> T) -> (T, Report) {
    warn_if_future::<T>("measure_future");
    let measurement = Measurement::start(None);
    let value = measurement.handle.enter(work);
    (value, measurement.report())
}

/// Like [`measure()`], for a future. It works on any executor, and follows the future between threads.
///
/// Only its own polls are counted, not the tasks that run between them. Let the tasks that it spawns
/// in with [`Handle::enter_future`]. A task that was joined is not retained: if the runtime has yet to
/// free it, the measurement waits for that.
///
/// ```
/// # #[global_allocator]
/// # static GLOBAL: probe_alloc::LockedAllocator<std::alloc::System> = probe_alloc::LockedAllocator::system();
/// # tokio::runtime::Runtime::new().unwrap().block_on(async {
/// let (text, report) = probe_alloc::measure_future(async { "four".to_owned() }).await;
/// assert_eq!((text.len(), report.bytes_allocated), (4, 4));
/// # });
/// ```
///
/// # Panics
/// As [`measure()`] does.
pub async fn measure_future<F: Future>(future: F) -> (F::Output, Report) {
    let measurement = Measurement::start(None);
    let value = measurement.handle.enter_future(future).await;
    (value, measurement.report())
}

const NOT_INSTALLED: &str = "\
nothing can be measured, because `LockedAllocator` is not the global allocator. Add this to the test's crate:

    #[global_allocator]
    static GLOBAL: probe_alloc::LockedAllocator<std::alloc::System> = probe_alloc::LockedAllocator::system();

To keep another allocator, use `LockedAllocator::wrap(..)`. Each file in tests/ is a crate of its own.";

const NO_MEMORY: &str =
    "the measurement has no figures: there was no memory left to keep track of its blocks";

/// Panics unless allocations can be seen, since zeros would pass every assertion.
#[track_caller]
pub fn require_allocator() {
    static IS_INSTALLED: AtomicBool = AtomicBool::new(false);
    if !IS_INSTALLED.load(Relaxed) {
        assert!(untracked(counter::sees_allocations), "{NOT_INSTALLED}");
        IS_INSTALLED.store(true, Relaxed);
    }
}

/// Counts whatever enters its handle, until it is dropped.
pub struct Measurement {
    pub handle: Handle,
    pub is_of_process: bool,
    _watcher: CrossThreadWatcher,
}

impl Measurement {
    /// Starts a measurement. If `turn` is given, it counts every other thread as well.
    #[track_caller]
    pub fn start(turn: Option<&ProcessTurn>) -> Self {
        require_allocator();
        let _watcher = CrossThreadWatcher::new();
        let handle = Handle::nested(untracked(blocks::open).expect(NO_MEMORY));
        if turn.is_some() {
            process::set(Some(handle.account()));
        }
        Self { handle, is_of_process: turn.is_some(), _watcher }
    }

    #[track_caller]
    pub fn totals(&self) -> Totals {
        blocks::totals(self.handle.account()).filter(|totals| !totals.has_lost_blocks).expect(NO_MEMORY)
    }

    /// The figures so far.
    #[track_caller]
    pub fn report(&self) -> Report {
        let mut totals = None;
        let sites = Untracked::new(|| {
            settle::wait(|| blocks::totals(self.handle.account()).is_none_or(|totals| totals.tasks == 0));
            let (figures, sites) = blocks::snapshot(self.handle.account()).unzip();
            totals = figures;
            sites.unwrap_or_default()
        });
        Report::new(totals.filter(|totals| !totals.has_lost_blocks).expect(NO_MEMORY), sites)
    }
}

impl Drop for Measurement {
    fn drop(&mut self) {
        if self.is_of_process {
            process::set(None);
        }
        blocks::close(self.handle.account());
    }
}
