//! Checking every block, while other threads go on.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use super::block::Block;
use super::report::send;
use super::table;
use crate::recorder::transport::connection;
use crate::recorder::wire::guard::GuardReport;

const LEAST_PAUSE_MILLIS: u64 = 500;
/// A pause is at least this many times as long as the sweep before it.
const PAUSE_PER_SWEEP: u64 = 20;

struct Sweeper {
    is_busy: AtomicBool,
    /// The address of the table's word whose block it is reading, or 0.
    at: AtomicUsize,
}

/// The final sweep has its own sweeper, so it need not wait for a regular one that a crash has interrupted.
static REGULAR: Sweeper = Sweeper { is_busy: AtomicBool::new(false), at: AtomicUsize::new(0) };
static LAST: Sweeper = Sweeper { is_busy: AtomicBool::new(false), at: AtomicUsize::new(0) };
static DUE_MILLIS: AtomicU64 = AtomicU64::new(LEAST_PAUSE_MILLIS);

impl Sweeper {
    fn run(&self) -> Option<()> {
        (!self.is_busy.swap(true, SeqCst)).then_some(())?;
        table::for_each(|address, word| {
            self.at.store(address, SeqCst);
            // SAFETY: the block was still listed after `at` was set, so `is_reading` keeps it from being
            // released.
            Block::from_word(address, word.load(SeqCst)).map(|block| unsafe { block.check() });
        });
        self.at.store(0, SeqCst);
        self.is_busy.store(false, SeqCst);
        Some(())
    }
}

/// Whether a sweep may be reading the block, whose memory must then never be released. Ask only after taking
/// the block off the table.
#[inline(always)]
pub fn is_reading(pointer: usize) -> bool {
    [&REGULAR, &LAST].iter().any(|sweeper| sweeper.at.load(SeqCst) == pointer / table::GRAIN * table::GRAIN)
}

/// The time since the recording's start. The collector updates it, so that no allocator call reads a clock.
#[inline(always)]
fn now_millis() -> u64 {
    connection::current().map_or(0, |shared| shared.header.elapsed_millis.load(Relaxed))
}

#[inline(always)]
pub fn if_due() {
    #[cold]
    fn sweep() {
        let start = now_millis();
        DUE_MILLIS.store(start + LEAST_PAUSE_MILLIS, Relaxed);
        REGULAR.run();
        DUE_MILLIS.fetch_max(start + now_millis().saturating_sub(start) * PAUSE_PER_SWEEP, Relaxed);
    }
    if now_millis() >= DUE_MILLIS.load(Relaxed) {
        sweep();
    }
}

pub fn at_end() {
    if LAST.run().is_some() {
        send(GuardReport::Finished);
    }
}
