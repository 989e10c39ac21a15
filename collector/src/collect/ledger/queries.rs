//! What the analyses can ask the ledger while it counts.

use std::collections::BTreeMap;
use std::ops::Range;

use super::blocks::{Blocks, LiveBlock};
use super::mapping_table::{Piece, State};
use super::{AccountId, Ledger, TallyId};
use crate::collect::event::{Address, ProcessId, RawStack, ThreadId};
use crate::profile::Point;

/// A live block.
#[derive(Clone, Copy, Debug)]
pub struct HeldBlock {
    pub address: Address,
    /// How many of its bytes count for its tally.
    pub bytes: u64,
    pub tally: TallyId,
    /// The number of the operation that made it, among those of its account.
    pub born: u64,
}

impl HeldBlock {
    fn new(address: Address, block: LiveBlock) -> Self {
        Self { address, bytes: block.bytes, tally: block.tally, born: block.born }
    }
}

/// Some addresses of a mapping.
pub struct MappingPart {
    pub addresses: Range<u64>,
    /// The parts that go back to one call to `mmap` have the same number.
    pub origin: u64,
    /// `None` unless its bytes count.
    pub tally: Option<TallyId>,
    /// It is not writable, and holds no data.
    pub is_closed: bool,
}

/// Where a block was allocated.
#[derive(Clone, Copy)]
pub struct BlockOrigin {
    pub stack: RawStack,
    pub account: AccountId,
    /// `None` once the block is freed.
    pub live_size: Option<u64>,
}

impl Ledger {
    fn blocks_of(&self, process: ProcessId) -> Option<&Blocks> {
        self.blocks.get(process.0 as usize)
    }

    pub fn block_at(&self, process: ProcessId, address: Address) -> Option<HeldBlock> {
        Some(HeldBlock::new(address, self.blocks_of(process)?.live.get(address)?))
    }

    pub fn held_by(&self, process: ProcessId) -> impl Iterator<Item = HeldBlock> {
        let live = self.blocks_of(process).into_iter().flat_map(|blocks| blocks.live.iter());
        live.map(|(address, &block)| HeldBlock::new(address, block))
    }

    /// Each range of mapped memory that counts. None of them is among the blocks of [`Self::held_by`].
    pub fn mapped_by(&self, process: ProcessId) -> impl Iterator<Item = HeldBlock> {
        let mapped = self.blocks_of(process).into_iter().flat_map(Blocks::mapped);
        mapped.filter_map(|(start, block)| Some(HeldBlock::new(Address::new(start)?, block)))
    }

    /// Every part of the process's own anonymous mappings, in the order of their addresses.
    pub fn mapping_parts(&self, process: ProcessId) -> impl Iterator<Item = MappingPart> {
        let tables = self.blocks_of(process).into_iter().flat_map(|blocks| &blocks.mappings);
        tables.flat_map(|table| table.pieces.iter()).map(|(addresses, Piece { state, origin, .. })| {
            let tally = if let State::Held(holder) = state { Some(holder.tally) } else { None };
            MappingPart { addresses, origin, tally, is_closed: state == State::Closed }
        })
    }

    /// The parts of writable mappings with `MAP_NORESERVE` that are not known to have been touched.
    pub fn untouched_in(&self, process: ProcessId) -> impl Iterator<Item = Range<u64>> {
        self.blocks_of(process).into_iter().flat_map(|blocks| &blocks.mappings).flat_map(|it| it.untouched())
    }

    fn origin(&self, tally: TallyId, live_size: Option<u64>) -> BlockOrigin {
        BlockOrigin { stack: self.stack_of(tally), account: self.account_of(tally), live_size }
    }

    /// The origin of a block that is live, or was freed recently.
    pub fn origin_of(&self, process: ProcessId, address: Address) -> Option<BlockOrigin> {
        let blocks = self.blocks_of(process)?;
        Some(match blocks.live.get(address) {
            Some(block) => self.origin(block.tally, Some(blocks.size_of(block))),
            None => self.origin(blocks.recent.tally_of(address, usize::MAX)?, None),
        })
    }

    /// The live block that contains the address, and the offset within it. This looks at every block.
    pub fn block_around(&self, process: ProcessId, address: Address) -> Option<(BlockOrigin, u64)> {
        let offset = |block: &HeldBlock| address.get().wrapping_sub(block.address.get());
        let block = self.held_by(process).find(|block| offset(block) < block.bytes)?;
        Some((self.origin_of(process, block.address)?, offset(&block)))
    }

    /// How often each thread has freed a block of each origin a second time.
    pub fn second_frees(&self) -> impl Iterator<Item = (ThreadId, BlockOrigin, u64)> {
        let counts = self.blocks.iter().flat_map(|blocks| &blocks.second_frees);
        counts.map(|(&(thread, tally), &count)| (thread, self.origin(tally, None), count))
    }

    pub fn account_of(&self, tally: TallyId) -> AccountId {
        self.accounts.tallies[tally.0 as usize].account
    }

    pub fn is_mapping(&self, tally: TallyId) -> bool {
        self.accounts.accounts[self.account_of(tally).0 as usize].mapped.contains_key(&tally)
    }

    pub fn stack_of(&self, tally: TallyId) -> RawStack {
        self.accounts.tallies[tally.0 as usize].stack
    }

    pub fn peak_of(&self, account: AccountId) -> u64 {
        self.accounts.accounts.get(account.0 as usize).map_or(0, |account| account.level.peak_bytes)
    }

    /// An upper bound on how many blocks the process has had live at one time.
    pub fn most_blocks(&self, process: ProcessId) -> u64 {
        self.blocks_of(process).map_or(0, |blocks| blocks.live.room() as u64)
    }

    /// A number that changes whenever the account's peak rises.
    pub fn peak_number(&self, account: AccountId) -> u64 {
        self.accounts.accounts.get(account.0 as usize).map_or(0, |account| account.level.peak_number)
    }

    pub fn is_closed(&self, account: AccountId) -> bool {
        self.accounts.accounts.get(account.0 as usize).is_some_and(|account| account.leaks.is_some())
    }

    /// Each tally's present figures, in the order of the tallies' ids.
    pub fn points(&self) -> impl Iterator<Item = Point> {
        self.accounts.tallies.iter().map(|tally| tally.point())
    }

    /// How many operations each account has made, in the order of the accounts' ids.
    pub fn operations(&self) -> Vec<u64> {
        self.accounts.accounts.iter().map(|account| account.level.operations).collect()
    }

    /// Whether a block from before an attach has been freed whose size is unknown.
    pub fn has_freed_unsized(&self) -> bool {
        self.older.has_unsized()
    }

    /// How many bytes from before an attach each process has freed.
    pub fn older_freed(&self) -> BTreeMap<ProcessId, u64> {
        self.older.freed()
    }
}
