//! One account's live total, its peak and its timeline.

use rustc_hash::FxHashMap;

use super::estimates::Samples;
use super::tally::{Tally, TallyId};
use crate::profile::Timeline;

/// A timeline has at most this many points. When it is full, neighbours are joined.
const MAX_POINTS: usize = 128;

#[derive(Clone, Copy, Default)]
pub struct Leak {
    pub bytes: u64,
    pub blocks: u64,
}

#[derive(Clone, Default)]
pub struct Account {
    pub tallies: Vec<TallyId>,
    /// Some call came without a pointer and size.
    pub lacks_sizes: bool,
    live_bytes: u64,
    peak_bytes: u64,
    /// Counts the times that the peak has risen.
    pub peak_number: u64,
    /// What was live when it was closed.
    pub leaks: Option<FxHashMap<TallyId, Leak>>,
    pub samples: Samples,
    /// `step` is 0 until the first point.
    timeline: Timeline,
    highest_in_step: u64,
    /// The operation that ends this step.
    next_point_at: u64,
}

impl Account {
    /// Real sizes cannot overflow. Others wrap, so that subtracting still undoes adding.
    #[inline(always)]
    pub fn add(&mut self, tally: &mut Tally, size: u64) {
        tally.save_peak(self.peak_number);
        tally.live_bytes = tally.live_bytes.wrapping_add(size);
        tally.live_blocks += 1;
        self.live_bytes = self.live_bytes.wrapping_add(size);
        if self.live_bytes > self.peak_bytes {
            self.peak_bytes = self.live_bytes;
            self.peak_number += 1;
            self.timeline.peak_at = self.timeline.operations + 1;
        }
    }

    #[inline(always)]
    pub fn subtract(&mut self, tally: &mut Tally, size: u64) {
        tally.save_peak(self.peak_number);
        tally.live_bytes = tally.live_bytes.wrapping_sub(size);
        tally.live_blocks -= 1;
        self.live_bytes = self.live_bytes.wrapping_sub(size);
    }

    /// Both, each with its tick. Unless that makes a peak or a point, most of it cancels out.
    #[inline(always)]
    pub fn add_and_subtract(&mut self, tally: &mut Tally, size: u64) {
        let highest = self.live_bytes.saturating_add(size);
        if highest <= self.peak_bytes && self.timeline.operations + 2 < self.next_point_at {
            self.timeline.operations += 2;
            self.highest_in_step = self.highest_in_step.max(highest);
        } else {
            self.add(tally, size);
            self.tick();
            self.subtract(tally, size);
            self.tick();
        }
    }

    /// Counts one operation, once its bytes are added or subtracted, and returns its number.
    #[inline(always)]
    pub fn tick(&mut self) -> u64 {
        self.timeline.operations += 1;
        self.highest_in_step = self.highest_in_step.max(self.live_bytes);
        if self.timeline.operations >= self.next_point_at {
            self.add_point();
        }
        self.timeline.operations
    }

    pub fn operations(&self) -> u64 {
        self.timeline.operations
    }

    #[cold]
    fn add_point(&mut self) {
        let Timeline { step, live_bytes: points, .. } = &mut self.timeline;
        *step = (*step).max(1);
        points.push(std::mem::take(&mut self.highest_in_step));
        if points.len() == MAX_POINTS {
            *points = points.as_chunks().0.iter().map(|&[first, second]| u64::max(first, second)).collect();
            *step *= 2;
        }
        self.next_point_at = self.timeline.operations + self.timeline.step;
    }

    /// Settles what it has leaked, unless that is done.
    pub fn close(&mut self, tallies: &[Tally]) {
        self.leaks.get_or_insert_with(|| {
            let holding = self
                .tallies
                .iter()
                .map(|&id| (id, &tallies[id.0 as usize]))
                .filter(|(_, tally)| tally.live_blocks > 0);
            holding
                .map(|(id, tally)| (id, Leak { bytes: tally.live_bytes, blocks: tally.live_blocks }))
                .collect()
        });
    }

    pub fn take_timeline(&mut self) -> Timeline {
        if !self.timeline.operations.is_multiple_of(self.timeline.step.max(1)) {
            self.timeline.live_bytes.push(self.highest_in_step);
        }
        std::mem::take(&mut self.timeline)
    }
}
