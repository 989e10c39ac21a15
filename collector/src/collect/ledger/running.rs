//! What can be read from the ledger while it counts on.

use super::{AccountId, Ledger, Statement, TallyId, statement};
use crate::collect::event::{Address, ProcessId, Release, ThreadId};
use crate::profile::{Point, Site};

/// A live block.
#[derive(Clone, Copy, Debug)]
pub struct Held {
    pub address: Address,
    pub bytes: u64,
    pub tally: TallyId,
    /// Its account's operation that made it.
    pub born: u64,
}

impl Ledger {
    /// What [`Self::finish`] would give now.
    pub fn so_far(&self, account_of: impl Fn(ThreadId) -> Option<AccountId>) -> Vec<Statement> {
        let mut tallies = self.accounts.tallies.clone();
        super::count_outlived(&mut tallies, &self.blocks, &self.regions);
        statement::all(self.accounts.accounts.clone(), tallies, &self.regions, account_of)
    }

    /// A tally's figures, without its peak and its leak.
    pub fn site(&self, tally: TallyId) -> Site {
        self.accounts.tallies[tally.0 as usize].clone().into_site(0)
    }

    pub fn tally_count(&self) -> usize {
        self.accounts.tallies.len()
    }

    /// By tally.
    pub fn points(&self) -> impl Iterator<Item = Point> {
        (0..).map(TallyId).zip(&self.accounts.tallies).map(|(id, tally)| {
            let Site { allocations, reallocations, bytes, .. } = self.site(id);
            Point { live: tally.live_bytes, allocations, reallocations, bytes, replaced: 0 }
        })
    }

    /// By account.
    pub fn operations(&self) -> Vec<u64> {
        self.accounts.accounts.iter().map(|account| account.level.operations).collect()
    }

    pub fn held_by(&self, process: ProcessId) -> impl Iterator<Item = Held> {
        let live = self.blocks.get(process.0 as usize).into_iter().flat_map(|blocks| blocks.live.iter());
        live.map(|(address, block)| Held {
            address,
            bytes: block.bytes,
            tally: block.tally,
            born: block.born,
        })
    }

    /// How many of a block's bytes were there before the recording, and whether it is wholly unknown.
    pub fn older_part(&self, process: ProcessId, Release { block, .. }: Release) -> (u64, bool) {
        let blocks = self.blocks.get(process.0 as usize);
        match blocks.and_then(|blocks| Some((blocks, blocks.live.get(block.address)?))) {
            Some((blocks, known)) => (blocks.shared.get(&known.identity()).map_or(0, |it| it.base), false),
            None => (block.size, true),
        }
    }
}
