//! What each allocator call does to the accounts. The rules are those of `probe_alloc::measure`,
//! with a test in the place of a measurement.

use std::num::NonZeroU64;

use super::accounts::{Accounts, KnownTallies, UNTRACKED};
use super::blocks::{Blocks, LiveBlock, Shared};
use super::regions::{RegionPath, Regions, Repeat};
use super::tally::{AccountId, TallyId};
use crate::collect::event::{Address, Block, RawStack, ThreadId};

#[derive(Default)]
pub struct ThreadState {
    pub known: KnownTallies,
    /// The identity of its latest block, which could still turn out temporary.
    latest: Option<(TallyId, u64)>,
    /// When its previous event came, in the count of all events.
    pub previous_event: u64,
    /// Blocks that it is reallocating.
    released: Vec<(Address, LiveBlock)>,
    /// Its open regions, outermost first.
    pub regions: Vec<(RegionPath, Repeat)>,
    /// How many calls to `untracked` it is inside.
    pub untracked_depth: u32,
}

impl ThreadState {
    /// Its innermost open region.
    #[inline(always)]
    pub fn region(&self) -> RegionPath {
        self.regions.last().map_or(RegionPath::NONE, |&(path, _)| path)
    }
}

/// One call, and the parts of the ledger that it can touch.
pub struct Call<'a> {
    pub thread_id: ThreadId,
    /// Its place in the count of all events.
    pub number: u64,
    pub thread: &'a mut ThreadState,
    /// Those of its process.
    pub blocks: &'a mut Blocks,
    pub regions: &'a Regions,
    pub accounts: &'a mut Accounts,
}

impl Call<'_> {
    #[inline(always)]
    fn is_untracked(&self) -> bool {
        self.thread.untracked_depth > 0
    }

    #[inline(always)]
    fn tally(&mut self, stack: RawStack, owner: impl FnOnce(RawStack) -> AccountId) -> TallyId {
        if self.is_untracked() {
            return UNTRACKED;
        }
        let region = self.thread.region();
        self.accounts.tally_for(&mut self.thread.known, stack, region, owner)
    }

    #[inline(always)]
    pub fn allocate(
        mut self,
        stack: RawStack,
        block: Option<Block>,
        owner: impl FnOnce(RawStack) -> AccountId,
    ) {
        let id = self.tally(stack, owner);
        let (account, tally) = self.accounts.open(id);
        tally.count_allocation(block.map_or(0, |block| block.size));
        match block {
            Some(Block { address, size }) => _ = self.add(address, size, id, 0),
            None => account.lacks_sizes = true,
        }
    }

    /// Returns the block's identity.
    #[inline(always)]
    fn add(&mut self, address: Address, bytes: u64, id: TallyId, growth_steps: u32) -> (TallyId, u64) {
        let (account, tally) = self.accounts.open(id);
        account.add(tally, bytes);
        let repeat = self.thread.regions.last().map(|&(_, repeat)| repeat);
        let block = LiveBlock { bytes, born: account.tick(), tally: id, repeat, growth_steps };
        self.blocks.insert(address, block, self.thread_id, self.number);
        *self.thread.latest.insert(block.identity())
    }

    /// Takes a block's bytes out of its account.
    #[inline(always)]
    fn subtract(&mut self, block: LiveBlock) -> Option<Shared> {
        let (account, tally) = self.accounts.open(block.tally);
        account.subtract(tally, block.bytes);
        if self.regions.has_ended(block.repeat) {
            tally.outlived = tally.outlived.saturating_add(block.bytes);
        }
        if self.blocks.shared.is_empty() { None } else { self.blocks.shared.remove(&block.identity()) }
    }

    #[inline(always)]
    pub fn free(
        mut self,
        stack: RawStack,
        address: Option<Address>,
        owner: impl FnOnce(RawStack) -> AccountId,
    ) {
        let block = address.and_then(|address| self.blocks.remove(address));
        if let Some(block) = block {
            self.subtract(block);
            let is_counted = !self.is_untracked();
            let (account, tally) = self.accounts.open(block.tally);
            let lifetime = account.tick() - block.born - 1;
            if is_counted {
                tally.count_free(lifetime, self.thread.latest == Some(block.identity()));
            }
        }
        if block.is_none_or(|block| { block.tally } == UNTRACKED) {
            let id = self.tally(stack, owner);
            self.accounts.open(id).1.count_free_of_unknown_block();
        }
    }

    pub fn start_reallocation(self, old: Address) {
        self.thread.released.extend(self.blocks.remove(old).map(|block| (old, block)));
    }

    fn take_released(&mut self, old: Address) -> Option<LiveBlock> {
        let index = self.thread.released.iter().rposition(|&(address, _)| address == old)?;
        Some(self.thread.released.remove(index).1)
    }

    pub fn undo_reallocation(mut self, old: Address) {
        if let Some(block) = self.take_released(old) {
            self.blocks.insert(old, block, self.thread_id, self.number);
        }
    }

    pub fn reallocate(
        mut self,
        stack: RawStack,
        block: Option<Block>,
        (old, told_size): (Option<Address>, Option<NonZeroU64>),
        owner: impl FnOnce(RawStack) -> AccountId,
    ) {
        let old = old.and_then(|old| {
            let silent_since = self.thread.previous_event;
            self.take_released(old)
                .or_else(|| self.blocks.remove_reallocated(old, told_size, self.thread_id, silent_since))
        });
        let Shared { size: old_size, base } = match old {
            Some(old) => self.subtract(old).unwrap_or(Shared { size: old.bytes, base: 0 }),
            None => told_size
                .map_or(Shared { size: 0, base: 0 }, |size| Shared { size: size.get(), base: size.get() }),
        };
        let size = block.map_or(0, |block| block.size);
        let growth_steps = old.map_or(0, |old| old.growth_steps).saturating_add(u32::from(size > old_size));

        let caller = self.tally(stack, owner);
        let (account, tally) = self.accounts.open(caller);
        tally.count_reallocation(size, old_size, growth_steps);
        let (calling_account, regions) = (tally.account, tally.regions);
        let Some(Block { address, .. }) = block else {
            account.lacks_sizes = true;
            return;
        };

        let first_account = old.map_or(calling_account, |old| self.accounts.open(old.tally).1.account);
        let (holder, base) = match old {
            _ if first_account == calling_account => (caller, base),
            // A test answers for the growth of a block from outside it.
            _ if first_account == AccountId::NOBODY => (caller, old_size),
            // From outside, its own block can shrink but not grow.
            Some(old) if calling_account == AccountId::NOBODY => {
                (old.tally, base.max(size.saturating_sub(old.bytes)))
            }
            // Between tests, the block stays with the first, and moves to the reallocating stack.
            _ => (self.accounts.tally(first_account, stack, regions), base),
        };
        let identity = self.add(address, size.saturating_sub(base), holder, growth_steps);
        if base > 0 {
            self.blocks.shared.insert(identity, Shared { size, base });
        }
    }
}
