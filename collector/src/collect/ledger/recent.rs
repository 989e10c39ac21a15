//! A process's latest frees, which prove a second free of the same block.

use super::tally::TallyId;
use crate::collect::event::Address;

const SLOTS: usize = 128;

/// A block takes the place of any other with the same low bits.
pub struct RecentFrees([(u64, TallyId); SLOTS]);

impl Default for RecentFrees {
    fn default() -> Self {
        Self([(0, TallyId(0)); SLOTS])
    }
}

#[inline(always)]
fn slot(address: Address) -> usize {
    (address.get() >> 4) as usize % SLOTS
}

impl RecentFrees {
    #[inline(always)]
    pub fn add(&mut self, address: Address, tally: TallyId) {
        self.0[slot(address)] = (address.get(), tally);
    }

    /// Ask only about an address that is not live.
    pub fn tally_of(&self, address: Address) -> Option<TallyId> {
        let (found, tally) = self.0[slot(address)];
        (found == address.get()).then_some(tally)
    }
}
