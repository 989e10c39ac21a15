//! Each thread's running counts. A measurement is the difference between two readings.

use std::cell::Cell;
use std::marker::PhantomData;

use super::on_drop::OnDrop;
use crate::Stats;
use crate::hook::watchers::Watcher;

struct Counter {
    measurements: Cell<usize>,
    stats: Cell<Stats>,
    /// The calls being counted are the trial allocation of [`sees_allocations`].
    is_on_trial: Cell<bool>,
}

thread_local! {
    static COUNTER: Counter = const {
        let stats = Stats {
            allocations: 0,
            deallocations: 0,
            reallocations: 0,
            bytes_allocated: 0,
            bytes_deallocated: 0,
            bytes_reallocated: 0,
        };
        Counter { measurements: Cell::new(0), stats: Cell::new(stats), is_on_trial: Cell::new(false) }
    };
}

/// Applies `change` if this thread is measuring, and says whether it is.
#[inline(always)]
fn count(change: impl FnOnce(&mut Stats)) -> bool {
    COUNTER.with(|counter| {
        if counter.measurements.get() > 0 {
            let mut stats = counter.stats.get();
            change(&mut stats);
            counter.stats.set(stats);
            return !counter.is_on_trial.get();
        }
        false
    })
}

#[inline(always)]
pub fn allocated(size: usize) -> bool {
    count(|stats| stats.count_allocation(size))
}

#[inline(always)]
pub fn freed(size: usize) -> bool {
    count(|stats| stats.count_deallocation(size))
}

#[inline(always)]
pub fn reallocated(size: usize, old_size: usize) -> bool {
    count(|stats| stats.count_reallocation(size, old_size))
}

/// Whether a trial allocation reaches a `LockedAllocator`. It fires no `_locked` probe.
pub fn sees_allocations() -> bool {
    let counting = Counting::start();
    COUNTER.with(|counter| counter.is_on_trial.set(true));
    drop(std::hint::black_box(Box::new(0_u8)));
    COUNTER.with(|counter| counter.is_on_trial.set(false));
    counting.stats().allocations > 0
}

/// Counts until it is dropped.
pub struct Counting {
    at_start: Stats,
    _watcher: Watcher,
    _stays_on_its_thread: PhantomData<*const ()>,
}

impl Counting {
    pub fn start() -> Self {
        COUNTER.with(|counter| {
            counter.measurements.set(counter.measurements.get() + 1);
            Self {
                at_start: counter.stats.get(),
                _watcher: Watcher::new(),
                _stays_on_its_thread: PhantomData,
            }
        })
    }

    pub fn stats(&self) -> Stats {
        COUNTER.with(|counter| counter.stats.get()) - self.at_start
    }
}

impl Drop for Counting {
    fn drop(&mut self) {
        COUNTER.with(|counter| counter.measurements.set(counter.measurements.get() - 1));
    }
}

/// Hides what happens from the measurements that are running, until the result is dropped.
pub fn pause() -> impl Drop {
    let (measurements, stats) = COUNTER.with(|counter| (counter.measurements.take(), counter.stats.get()));
    OnDrop(move || {
        COUNTER.with(|counter| {
            counter.measurements.set(measurements);
            counter.stats.set(stats);
        });
    })
}
