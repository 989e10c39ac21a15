//! Taking a chunk from those on offer, and waiting when there is none.

use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::time::Duration;

use super::connection::{self, Shared};
use crate::recorder::os::sys;
use crate::recorder::wire::shared::{Chunk, Header, WINDOW};

/// How often a waiting writer looks whether the collector still lives.
const PATIENCE: Duration = Duration::from_millis(250);
/// After this many timeouts in a row the collector is taken for dead. That is five minutes for a command that it
/// has started, and one second for a process that it has attached to, which may be serving others.
const MAX_TIMEOUTS: u32 = if cfg!(attached) { 4 } else { 1200 };

/// Returns a chunk and how many were taken before it. On `None`, the caller must count the entry as dropped.
pub fn take(shared: &'static Shared) -> Option<(&'static Chunk, u32)> {
    let (header, mut timeouts, mut has_waited) = (&shared.header, 0, false);
    loop {
        // Read in this order, `taken` is never ahead of `offered`.
        let taken = header.taken.0.load(Acquire);
        let offered = header.offered.0.load(Acquire);
        let left = offered.wrapping_sub(taken);
        if left > 0 {
            let index = header.offer(taken).load(Relaxed);
            if header.taken.0.compare_exchange(taken, taken.wrapping_add(1), SeqCst, Relaxed).is_err() {
                continue;
            }
            if left == WINDOW / 2 {
                wake_collector(header);
            }
            // The collector wakes one writer, and each wakes the next while there is plenty.
            if has_waited && left > WINDOW / 2 && header.waiters.0.load(SeqCst) > 0 {
                sys::futex_wake_one(&header.offered.0);
            }
            return Some((connection::chunk(shared, index as usize)?, taken));
        }
        if is_collector_gone(header) || timeouts == MAX_TIMEOUTS {
            connection::close();
            return None;
        }
        if header.is_exhausted.load(Relaxed) != 0 || header.sample_bytes.load(Relaxed) != 0 {
            return None;
        }
        header.waiters.0.fetch_add(1, SeqCst);
        wake_collector(header);
        timeouts = if sys::futex_wait(&header.offered.0, offered, PATIENCE) { 0 } else { timeouts + 1 };
        header.waiters.0.fetch_sub(1, SeqCst);
        has_waited = true;
    }
}

pub fn wake_collector(header: &Header) {
    header.wake_ups.0.fetch_add(1, SeqCst);
    sys::futex_wake_one(&header.wake_ups.0);
}

#[inline(always)]
pub fn is_collector_gone(header: &Header) -> bool {
    const FUTEX_OWNER_DIED: u32 = 1 << 30;
    header.is_closed.load(Relaxed) != 0 || header.collector.load(Relaxed) & FUTEX_OWNER_DIED != 0
}
