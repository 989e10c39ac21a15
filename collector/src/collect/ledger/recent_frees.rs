//! A process's latest frees, which say whose block it was when one is freed again or written to.

use super::tally::TallyId;
use crate::collect::event::Address;

/// How many frees are remembered, unless `--guard` asks for more.
pub const USUAL_FREES: usize = 128;

pub struct RecentFrees {
    /// Its length is a power of two.
    ring: Box<[(u64, TallyId)]>,
    count: usize,
}

impl Default for RecentFrees {
    fn default() -> Self {
        Self::with_room(USUAL_FREES)
    }
}

impl RecentFrees {
    pub fn with_room(frees: usize) -> Self {
        Self { ring: vec![(0, TallyId(0)); frees.next_power_of_two()].into(), count: 0 }
    }

    #[inline(always)]
    pub fn room(&self) -> usize {
        self.ring.len()
    }

    #[inline(always)]
    pub fn add(&mut self, address: Address, tally: TallyId) {
        if let Some(slot) = self.ring.get_mut(self.count & self.ring.len().wrapping_sub(1)) {
            *slot = (address.get(), tally);
        }
        self.count += 1;
    }

    /// The tally of the block that was last freed at `address`, among the latest `frees`. The address must
    /// not be live.
    pub fn tally_of(&self, address: Address, frees: usize) -> Option<TallyId> {
        let (newer, older) = self.ring.split_at(self.count % self.ring.len());
        let mut latest_first = newer.iter().rev().chain(older.iter().rev()).take(frees);
        latest_first.find(|(found, _)| *found == address.get()).map(|&(_, tally)| tally)
    }
}
