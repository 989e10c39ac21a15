//! Whose block an address is or was, for naming it in an error.

use super::Ledger;
use super::blocks::{Blocks, LiveBlock};
use super::tally::{AccountId, TallyId};
use crate::collect::event::{Address, ProcessId, RawStack, ThreadId};

/// Where a block was allocated.
#[derive(Clone, Copy)]
pub struct BlockOrigin {
    pub stack: RawStack,
    pub account: AccountId,
    /// `None` once it is freed.
    pub live_size: Option<u64>,
}

impl Ledger {
    /// Has each process remember at least so many of its latest frees.
    pub fn remember_frees(&mut self, frees: usize) {
        self.remembered_frees = frees;
    }

    fn origin(&self, blocks: &Blocks, tally: TallyId, live: Option<LiveBlock>) -> BlockOrigin {
        let size =
            live.map(|block| blocks.shared.get(&block.identity()).map_or(block.bytes, |shared| shared.size));
        let tally = &self.accounts.tallies[tally.0 as usize];
        BlockOrigin { stack: tally.stack, account: tally.account, live_size: size }
    }

    /// For a block that is live, or was freed of late.
    pub fn origin_of(&self, process: ProcessId, address: Address) -> Option<BlockOrigin> {
        let blocks = self.blocks.get(process.0 as usize)?;
        let live = blocks.live.get(address);
        let tally = live.map(|block| block.tally).or_else(|| blocks.recent.tally_of(address, usize::MAX))?;
        Some(self.origin(blocks, tally, live))
    }

    /// The live block that holds the address, and how far into it that is. This looks at them all.
    pub fn block_around(&self, process: ProcessId, address: Address) -> Option<(BlockOrigin, u64)> {
        let blocks = self.blocks.get(process.0 as usize)?;
        let mut all =
            blocks.live.iter().map(|(start, &block)| (address.get().wrapping_sub(start.get()), block));
        let (offset, block) = all.find(|&(offset, block)| offset < block.bytes)?;
        Some((self.origin(blocks, block.tally, Some(block)), offset))
    }

    /// How often a thread has freed a block of some origin a second time.
    pub fn second_frees(&self) -> impl Iterator<Item = (ThreadId, BlockOrigin, u64)> {
        self.blocks.iter().flat_map(move |blocks| {
            let counts = blocks.second_frees.iter();
            counts.map(move |(&(thread, tally), &count)| (thread, self.origin(blocks, tally, None), count))
        })
    }
}
