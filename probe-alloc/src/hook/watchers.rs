//! Who is watching the allocator. An allocation that nobody watches tests this, and nothing else.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// A count on a cache line of its own, so that the program's writes never evict it.
#[repr(align(128))]
struct Count(AtomicUsize);

/// The number of running measurements, plus a bit for the builtin recorder or its sampler.
static WATCHERS: Count = Count(AtomicUsize::new(0));

/// The bit that is set, for good, when the builtin recorder comes on. No count gets high enough to reach it.
const RECORDER: usize = 1 << (usize::BITS - 1);

/// The value of [`current`] while nothing watches the allocator.
pub const NOBODY: u64 = 0;
/// The value of [`current`] during most of a profiled test. The allocator then calls nothing but the
/// recorder, which is quick even when this crate is not optimised.
pub const ONLY_RECORDER: u64 = RECORDER as u64;

/// The watchers and the probes' semaphores, in one word. No semaphore reaches the two highest bits.
#[cfg(traced)]
#[inline(always)]
pub fn current() -> u64 {
    use crate::recorder::{arch, usdt};
    // SAFETY: `WATCHERS` is a static word, so it is readable.
    usdt::unlocked_semaphores() | unsafe { arch::read_word(&raw const WATCHERS as u64) }
}

#[cfg(not(traced))]
#[inline(always)]
pub fn current() -> u64 {
    WATCHERS.0.load(Relaxed) as u64
}

#[cfg(traced)]
pub fn add_recorder() {
    WATCHERS.0.fetch_or(RECORDER, Relaxed);
}

/// Notes that the builtin recorder has come on, and wants only samples.
#[cfg(traced)]
pub fn add_sampler() {
    WATCHERS.0.fetch_or(crate::recorder::sample::BY_COLLECTOR as usize, Relaxed);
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

static CROSS_THREAD_WATCHERS: Count = Count(AtomicUsize::new(0));

#[inline(always)]
pub fn any_cross_thread() -> bool {
    CROSS_THREAD_WATCHERS.0.load(Relaxed) != 0
}

/// A [`Watcher`] that other threads must heed: an exclusive measurement, or one that follows its blocks.
pub struct CrossThreadWatcher {
    _watcher: Watcher,
}

impl CrossThreadWatcher {
    pub fn new() -> Self {
        CROSS_THREAD_WATCHERS.0.fetch_add(1, Relaxed);
        Self { _watcher: Watcher::new() }
    }
}

impl Drop for CrossThreadWatcher {
    fn drop(&mut self) {
        CROSS_THREAD_WATCHERS.0.fetch_sub(1, Relaxed);
    }
}
