//! Counts allocator operations, and pauses after some of them so that the collector can end a window there.
//! The same operations end the windows in every run of a repeatable program.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use super::pauses::{self, PROGRESS};
use crate::recorder::wire::inspect::Pause;
use crate::tls;

/// A window lasts the operations so far divided by this, so their number grows with the run's logarithm.
const WINDOWS_PER_RUN: u64 = 16;

/// The count at which the run began, and that at which the present window ends.
static RUN_START: AtomicU64 = AtomicU64::new(0);
static WINDOW_END: AtomicU64 = AtomicU64::new(0);
/// The run has made a block whose use is followed. Until then there is nothing to look at.
static FOLLOWS_BLOCKS: AtomicBool = AtomicBool::new(false);
/// The main thread of a test binary is the harness's, whose operations race with the test's.
static SKIPS_MAIN_THREAD: AtomicBool = AtomicBool::new(false);

pub fn skip_main_thread() {
    SKIPS_MAIN_THREAD.store(true, Relaxed);
}

/// Call it on a test's thread, whose windows start short again.
pub fn start_run() {
    let now = PROGRESS.operations.load(Relaxed);
    RUN_START.store(now, Relaxed);
    WINDOW_END.store(now, Relaxed);
}

pub fn note_followed_block() {
    if is_counted() {
        FOLLOWS_BLOCKS.store(true, Relaxed);
    }
}

#[inline(always)]
fn is_counted() -> bool {
    let thread = tls::thread();
    let is_harness = thread.serial.get().is_of_main_thread() && SKIPS_MAIN_THREAD.load(Relaxed);
    !(is_harness || thread.is_muted.get())
}

/// Call it before an allocator call changes anything.
#[inline(always)]
pub fn count_operation() {
    if is_counted() {
        let (done, end) = (PROGRESS.operations.fetch_add(1, Relaxed), WINDOW_END.load(Relaxed));
        if done >= end {
            end_window(done, end);
        }
    }
}

#[cold]
fn end_window(done: u64, end: u64) {
    let next = done + 1 + done.saturating_sub(RUN_START.load(Relaxed)) / WINDOWS_PER_RUN;
    let is_first = WINDOW_END.compare_exchange(end, next, Relaxed, Relaxed).is_ok();
    if is_first && FOLLOWS_BLOCKS.load(Relaxed) && pauses::peak_allocation().is_none() {
        pauses::wait_for_collector(Pause::Window);
    }
}
