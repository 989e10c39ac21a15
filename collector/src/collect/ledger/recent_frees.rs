//! A process's latest frees, which say whose block it was when one is freed again or written to.

use super::tally::TallyId;
use crate::collect::event::Address;

/// How many frees are remembered, unless `--guard` asks for more.
pub const USUAL_FREES: usize = 128;

pub struct RecentFrees {
    /// It grows to `room` entries, and is a ring from then on.
    ring: Vec<(u64, TallyId)>,
    /// This is a power of two.
    room: usize,
    count: usize,
}

impl Default for RecentFrees {
    fn default() -> Self {
        Self::with_room(USUAL_FREES)
    }
}

impl RecentFrees {
    pub fn with_room(frees: usize) -> Self {
        Self { ring: Vec::new(), room: frees.next_power_of_two(), count: 0 }
    }

    #[inline(always)]
    pub fn room(&self) -> usize {
        self.room
    }

    #[inline(always)]
    pub fn add(&mut self, address: Address, tally: TallyId) {
        match self.ring.get_mut(self.count & (self.room - 1)) {
            Some(slot) => *slot = (address.get(), tally),
            None => self.append(address, tally),
        }
        self.count += 1;
    }

    #[cold]
    fn append(&mut self, address: Address, tally: TallyId) {
        self.ring.push((address.get(), tally));
    }

    /// The tally of the block that was last freed at `address`, among the latest `frees`. The address must
    /// not be live.
    pub fn tally_of(&self, address: Address, frees: usize) -> Option<TallyId> {
        let (newer, older) = self.ring.split_at(self.count % self.room);
        let mut latest_first = newer.iter().rev().chain(older.iter().rev()).take(frees);
        latest_first.find(|(found, _)| *found == address.get()).map(|&(_, tally)| tally)
    }
}
