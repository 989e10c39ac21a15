//! Parking other threads' allocator calls during a measurement, for a bounded time.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use crate::Stats;
use crate::measure::thread_id::this_thread;

/// The result of [`memory_measured_exclusive`](crate::memory_measured_exclusive).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Exclusive {
    /// What the measuring thread did. It is exact whether or not a wait ran out.
    pub stats: Stats,
    /// How many allocator calls of other threads were parked.
    pub parked: usize,
    /// Whether a wait ran out, so that other threads allocated during the measurement after all.
    pub timed_out: bool,
}

const POLL: Duration = Duration::from_micros(50);

/// The thread that has the turn, or 0.
static OWNER: AtomicUsize = AtomicUsize::new(0);
/// The owner's process. In a forked child there is no such thread to wait for.
static OWNER_PROCESS: AtomicU32 = AtomicU32::new(0);
static MAX_WAIT_NANOS: AtomicU64 = AtomicU64::new(0);
static PARKED: AtomicUsize = AtomicUsize::new(0);
static TIMED_OUT: AtomicBool = AtomicBool::new(false);
/// Whether the owner has finished setting the values above.
static IS_READY: AtomicBool = AtomicBool::new(false);

#[inline(always)]
pub fn wait_for_turn() {
    if IS_READY.load(Relaxed) {
        park();
    }
}

#[cold]
fn park() {
    let owner = OWNER.load(SeqCst);
    let is_held = || IS_READY.load(SeqCst) && OWNER.load(SeqCst) == owner && !TIMED_OUT.load(SeqCst);
    if owner == this_thread() || !is_held() || OWNER_PROCESS.load(SeqCst) != std::process::id() {
        return;
    }
    PARKED.fetch_add(1, SeqCst);
    let (start, max_wait) = (Instant::now(), Duration::from_nanos(MAX_WAIT_NANOS.load(SeqCst)));
    while is_held() {
        if start.elapsed() >= max_wait {
            return TIMED_OUT.store(true, SeqCst);
        }
        std::thread::sleep(POLL);
    }
}

/// The right to allocate alone, or the failure to get it.
pub enum Turn {
    Owned,
    /// This thread already has the turn.
    Nested {
        parked_before: usize,
    },
    Refused,
}

impl Turn {
    pub fn take(max_wait: Duration) -> Self {
        let start = Instant::now();
        while let Err(owner) = OWNER.compare_exchange(0, this_thread(), SeqCst, SeqCst) {
            if owner == this_thread() {
                return Self::Nested { parked_before: PARKED.load(SeqCst) };
            }
            if start.elapsed() >= max_wait {
                // This thread has done its waiting, and the owner is no longer alone.
                TIMED_OUT.store(true, SeqCst);
                return Self::Refused;
            }
            std::thread::sleep(POLL);
        }
        OWNER_PROCESS.store(std::process::id(), SeqCst);
        MAX_WAIT_NANOS.store(max_wait.as_nanos().try_into().unwrap_or(u64::MAX), SeqCst);
        PARKED.store(0, SeqCst);
        TIMED_OUT.store(false, SeqCst);
        IS_READY.store(true, SeqCst);
        Self::Owned
    }

    pub fn report(self, stats: Stats) -> Exclusive {
        let (parked, timed_out) = (PARKED.load(SeqCst), TIMED_OUT.load(SeqCst));
        match self {
            Self::Owned => Exclusive { stats, parked, timed_out },
            Self::Nested { parked_before } => Exclusive { stats, parked: parked - parked_before, timed_out },
            Self::Refused => Exclusive { stats, parked: 0, timed_out: true },
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        if let Self::Owned = self {
            IS_READY.store(false, SeqCst);
            OWNER.store(0, SeqCst);
        }
    }
}
