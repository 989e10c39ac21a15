//! Each thread's running counts. A measurement is the difference between two readings.

use std::cell::Cell;
use std::marker::PhantomData;

use crate::Stats;
use crate::gate::Watcher;

struct Counter {
    measurements: Cell<usize>,
    stats: Cell<Stats>,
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
        Counter { measurements: Cell::new(0), stats: Cell::new(stats) }
    };
}

/// Applies `change` if this thread is measuring, and says whether it is.
#[inline(always)]
fn count(change: impl FnOnce(&mut Stats)) -> bool {
    COUNTER.with(|counter| {
        let is_measured = counter.measurements.get() > 0;
        if is_measured {
            let mut stats = counter.stats.get();
            change(&mut stats);
            counter.stats.set(stats);
        }
        is_measured
    })
}

fn add(sum: &mut usize, more: usize) {
    *sum = sum.wrapping_add(more);
}

#[inline(always)]
pub fn allocated(size: usize) -> bool {
    count(|stats| {
        add(&mut stats.allocations, 1);
        add(&mut stats.bytes_allocated, size);
    })
}

#[inline(always)]
pub fn freed(size: usize) -> bool {
    count(|stats| {
        add(&mut stats.deallocations, 1);
        add(&mut stats.bytes_deallocated, size);
    })
}

#[inline(always)]
pub fn reallocated(size: usize, old_size: usize) -> bool {
    count(|stats| {
        add(&mut stats.reallocations, 1);
        add(&mut stats.bytes_allocated, size.saturating_sub(old_size));
        add(&mut stats.bytes_deallocated, old_size.saturating_sub(size));
        stats.bytes_reallocated = stats.bytes_reallocated.wrapping_add(size.wrapping_sub(old_size) as isize);
    })
}

/// Counts until it is dropped.
pub struct Measurement {
    at_start: Stats,
    _watcher: Watcher,
    _stays_on_its_thread: PhantomData<*const ()>,
}

impl Measurement {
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

impl Drop for Measurement {
    fn drop(&mut self) {
        COUNTER.with(|counter| counter.measurements.set(counter.measurements.get() - 1));
    }
}

/// Hides what happens from the measurements that are running, until it is dropped.
pub struct Pause {
    measurements: usize,
    stats: Stats,
}

impl Pause {
    pub fn start() -> Self {
        COUNTER.with(|counter| Self { measurements: counter.measurements.take(), stats: counter.stats.get() })
    }
}

impl Drop for Pause {
    fn drop(&mut self) {
        COUNTER.with(|counter| {
            counter.measurements.set(self.measurements);
            counter.stats.set(self.stats);
        });
    }
}
