//! One account's live total, its peak and its timeline.

use rustc_hash::FxHashMap;

use super::estimates::Samples;
use super::level::Level;
use super::tally::{Tally, TallyId};
use crate::profile::{Mapped, Timeline};

/// A timeline has at most this many points. When it is full, neighbours are joined.
const MAX_POINTS: usize = 128;

/// Some live memory.
#[derive(Clone, Copy, Default)]
pub struct Amount {
    pub bytes: u64,
    pub blocks: u64,
}

#[derive(Clone, Default)]
pub struct Account {
    pub tallies: Vec<TallyId>,
    /// Some call came without a pointer and size.
    pub lacks_sizes: bool,
    pub level: Level,
    /// What each tally held when the account was closed. `None` while it is open.
    pub leaks: Option<FxHashMap<TallyId, Amount>>,
    pub samples: Samples,
    /// Those of its tallies that map memory.
    pub mapped: FxHashMap<TallyId, Mapped>,
    /// Its `step` is 0 until the first point. Its counts of operations are kept in `level` until the end.
    timeline: Timeline,
}

impl Account {
    /// Counts one operation, once its bytes are added or subtracted, and returns its number.
    #[inline(always)]
    pub fn tick(&mut self) -> u64 {
        if self.level.tick() {
            self.add_point();
        }
        self.level.operations
    }

    #[cold]
    fn add_point(&mut self) {
        let Timeline { step, live_bytes: points, .. } = &mut self.timeline;
        *step = (*step).max(1);
        points.push(std::mem::take(&mut self.level.highest_in_step));
        if points.len() == MAX_POINTS {
            *points = points.as_chunks().0.iter().map(|&[first, second]| u64::max(first, second)).collect();
            *step *= 2;
        }
        self.level.next_point_at = self.level.operations + self.timeline.step;
    }

    /// Takes what is live now as leaked. Closing an account again changes nothing.
    pub fn close(&mut self, tallies: &[Tally]) {
        self.leaks.get_or_insert_with(|| {
            let holding = self
                .tallies
                .iter()
                .map(|&id| (id, &tallies[id.0 as usize]))
                .filter(|(_, tally)| tally.live_blocks > 0);
            holding
                .map(|(id, tally)| (id, Amount { bytes: tally.live_bytes, blocks: tally.live_blocks }))
                .collect()
        });
    }

    pub fn take_timeline(&mut self) -> Timeline {
        let Level { operations, peak_at, highest_in_step, .. } = self.level;
        if !operations.is_multiple_of(self.timeline.step.max(1)) {
            self.timeline.live_bytes.push(highest_in_step);
        }
        Timeline { operations, peak_at, ..std::mem::take(&mut self.timeline) }
    }
}
