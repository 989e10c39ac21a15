//! The figures of an account that each of its operations can change.

use super::tally::Tally;
use crate::support::arch::rarely;

#[derive(Clone, Copy, Default)]
pub struct Level {
    live_bytes: u64,
    pub peak_bytes: u64,
    /// How many times the peak has risen.
    pub peak_number: u64,
    /// The operation that made the peak.
    pub peak_at: u64,
    pub operations: u64,
    /// The highest live total since the timeline's latest point.
    pub highest_in_step: u64,
    /// The operation that ends the timeline's current step.
    pub next_point_at: u64,
}

impl Level {
    #[inline(always)]
    pub fn add(&mut self, tally: &mut Tally, size: u64) {
        self.add_bytes(tally, size);
        self.note_peak();
    }

    /// Real sizes cannot overflow. Those of a damaged recording wrap, so that subtracting still undoes adding.
    #[inline(always)]
    fn add_bytes(&mut self, tally: &mut Tally, size: u64) {
        tally.save_peak(self.peak_number);
        tally.live_bytes = tally.live_bytes.wrapping_add(size);
        tally.live_blocks += 1;
        self.live_bytes = self.live_bytes.wrapping_add(size);
    }

    #[inline(always)]
    fn note_peak(&mut self) {
        if self.live_bytes > self.peak_bytes {
            self.peak_bytes = self.live_bytes;
            self.peak_number += 1;
            self.peak_at = self.operations + 1;
        }
    }

    #[inline(always)]
    pub fn subtract(&mut self, tally: &mut Tally, size: u64) {
        tally.save_peak(self.peak_number);
        tally.live_bytes = tally.live_bytes.wrapping_sub(size);
        tally.live_blocks -= 1;
        self.live_bytes = self.live_bytes.wrapping_sub(size);
    }

    /// Counts one operation, once its bytes are added or subtracted, and says whether it ends the step.
    #[inline(always)]
    pub fn tick(&mut self) -> bool {
        self.operations += 1;
        self.highest_in_step = self.highest_in_step.max(self.live_bytes);
        self.operations >= self.next_point_at
    }

    /// Whether the `quick_` operations may begin. Each also needs [`Self::has_quick_room`].
    #[inline(always)]
    pub fn is_within_step(&self) -> bool {
        (self.live_bytes..=self.peak_bytes).contains(&self.highest_in_step)
    }

    /// Whether the step has room for two more operations.
    #[inline(always)]
    pub fn has_quick_room(&self) -> bool {
        self.operations < self.next_point_at.saturating_sub(2)
    }

    /// Does [`Self::add`] and [`Self::tick`]. It checks for a peak only when the step has a new highest total.
    #[inline(always)]
    pub fn quick_add(&mut self, tally: &mut Tally, size: u64) {
        self.add_bytes(tally, size);
        if self.live_bytes > self.highest_in_step {
            rarely();
            self.highest_in_step = self.live_bytes;
            self.note_peak();
        }
        self.operations += 1;
    }

    /// Does [`Self::subtract`] and [`Self::tick`].
    #[inline(always)]
    pub fn quick_subtract(&mut self, tally: &mut Tally, size: u64) {
        self.subtract(tally, size);
        self.operations += 1;
    }

    /// Counts a block that is freed at once. Only the clock moves, unless the block makes a new highest total.
    #[inline(always)]
    pub fn quick_add_and_subtract(&mut self, tally: &mut Tally, size: u64) {
        if self.live_bytes.wrapping_add(size) <= self.highest_in_step {
            self.operations += 2;
        } else {
            self.quick_add(tally, size);
            self.quick_subtract(tally, size);
        }
    }
}
