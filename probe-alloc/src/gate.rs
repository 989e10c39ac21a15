//! The one test that an allocation makes when nobody is watching, and the one that a watched free
//! makes when no other thread cares about it.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// On a cache line of its own, so that the program's writes never evict it.
#[repr(align(128))]
struct Watchers(AtomicUsize);

/// Running measurements, plus [`RECORDER`].
static WATCHERS: Watchers = Watchers(AtomicUsize::new(0));

/// Added to the watchers for good when the builtin recorder comes on. No count reaches it.
pub const RECORDER: usize = 1 << (usize::BITS - 1);

#[cfg(traced)]
pub fn add_recorder() {
    WATCHERS.0.fetch_or(RECORDER, Relaxed);
}

#[inline(always)]
pub fn watchers() -> usize {
    crate::tracer::load_relaxed(&WATCHERS.0)
}

/// Sends every thread's allocations down the watched path for as long as it lives.
pub struct Watcher(());

impl Watcher {
    pub fn new() -> Self {
        WATCHERS.0.fetch_add(1, Relaxed);
        Self(())
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        WATCHERS.0.fetch_sub(1, Relaxed);
    }
}

/// Measurements that other threads must heed: exclusive ones, and those that follow their blocks.
static ALERTS: Watchers = Watchers(AtomicUsize::new(0));

#[inline(always)]
pub fn is_alerted() -> bool {
    ALERTS.0.load(Relaxed) != 0
}

/// A [`Watcher`] that also sets [`is_alerted`].
pub struct Alert {
    _watcher: Watcher,
}

impl Alert {
    pub fn new() -> Self {
        ALERTS.0.fetch_add(1, Relaxed);
        Self { _watcher: Watcher::new() }
    }
}

impl Drop for Alert {
    fn drop(&mut self) {
        ALERTS.0.fetch_sub(1, Relaxed);
    }
}
