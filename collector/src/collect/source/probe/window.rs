//! The period during which a running process counts as traced. Its probes are attached and removed one by
//! one, and outside this period a block could be seen without its free, and so pass for a leak.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

/// The times are nanoseconds of `CLOCK_MONOTONIC`.
pub struct Window {
    opened: u64,
    closed: AtomicU64,
}

fn now() -> u64 {
    crate::support::io::clock::now().as_nanos() as u64
}

impl Window {
    pub fn always() -> Self {
        Self { opened: 0, closed: u64::MAX.into() }
    }

    pub fn from_now() -> Self {
        Self { opened: now(), ..Self::always() }
    }

    pub fn close(&self) {
        self.closed.store(now(), SeqCst);
    }

    pub fn holds(&self, time: u64) -> bool {
        (self.opened..self.closed.load(SeqCst)).contains(&time)
    }
}
