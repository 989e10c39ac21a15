//! What each allocator operation does to the books.

use super::account::{Account, AccountId, Tally};
use super::blocks::{Block, Blocks};
use super::books::Books;
use super::regions::{RegionPath, Regions};
use crate::collect::event::Event;
use crate::profile::{Growth, LIFETIME_BUCKETS};

#[derive(Default)]
pub struct ThreadState {
    /// The tally and birth of its latest block, while that could still turn out temporary.
    latest: (u32, u64),
    /// When its previous event came, in the count of all events.
    pub previous_event: u64,
    /// Blocks that it is reallocating.
    released: Vec<(u64, Block)>,
    /// Its open regions, outermost first, each with the number of that repeat.
    pub regions: Vec<(RegionPath, u32)>,
}

impl ThreadState {
    /// Its innermost open region, and the number of that repeat.
    #[inline(always)]
    pub fn region(&self) -> (RegionPath, u32) {
        self.regions.last().copied().unwrap_or((RegionPath::NONE, 0))
    }
}

/// One event, and the parts of the ledger that it can touch.
pub struct Posting<'a> {
    pub event: Event,
    /// Its place in the count of all events.
    pub number: u64,
    pub thread: &'a mut ThreadState,
    /// Those of its process.
    pub blocks: &'a mut Blocks,
    pub regions: &'a Regions,
}

impl Posting<'_> {
    #[inline(always)]
    fn tally(&self, books: &mut Books, owner: impl FnOnce() -> AccountId) -> u32 {
        books.tally_for(self.event.thread, self.event.stack, self.thread.region().0, owner)
    }

    #[inline(always)]
    pub fn allocate(self, books: &mut Books, owner: impl FnOnce() -> AccountId) {
        let id = self.tally(books, owner);
        let (account, tally) = books.open(id);
        tally.count_allocation(self.event.size);
        self.add_block(account, tally, id, 0);
    }

    #[inline(always)]
    fn add_block(self, account: &mut Account, tally: &mut Tally, tally_id: u32, growth_steps: u32) {
        let Event { pointer, size, thread, .. } = self.event;
        if pointer == 0 {
            tally.lacks_sizes = true;
            return;
        }
        account.add(tally, size);
        let born = account.tick();
        let block = Block { size, born, tally: tally_id, repeat: self.thread.region().1, growth_steps };
        self.blocks.insert(pointer, block, thread, self.number);
        self.thread.latest = (tally_id, born);
    }

    /// Takes a block's bytes off the books.
    #[inline(always)]
    fn retire<'a>(&self, books: &'a mut Books, block: Block) -> (&'a mut Account, &'a mut Tally) {
        let (account, tally) = books.open(block.tally);
        account.subtract(tally, block.size);
        if self.regions.has_ended(block.repeat) {
            tally.site.outlived = tally.site.outlived.saturating_add(block.size);
        }
        (account, tally)
    }

    #[inline(always)]
    pub fn free(self, books: &mut Books, owner: impl FnOnce() -> AccountId) {
        let Some(block) = self.blocks.remove(self.event.pointer) else {
            let id = self.tally(books, owner);
            books.open(id).1.site.frees += 1;
            return;
        };
        let (account, Tally { site, .. }) = self.retire(books, block);
        let lifetime = account.tick() - block.born - 1;
        let digits = lifetime.checked_ilog10().map_or(0, |log| log as usize + 1);
        site.frees += 1;
        site.temporary += u64::from(self.thread.latest == (block.tally, block.born));
        site.lifetimes[digits.min(LIFETIME_BUCKETS - 1)] += 1;
    }

    pub fn release(self) {
        let pointer = self.event.pointer;
        self.thread.released.extend(self.blocks.remove(pointer).map(|block| (pointer, block)));
    }

    fn take_released(&mut self) -> Option<Block> {
        self.thread.released.pop_if(|(old, _)| *old == self.event.old_pointer).map(|(_, block)| block)
    }

    pub fn undo_release(mut self) {
        if let Some(block) = self.take_released() {
            self.blocks.insert(self.event.old_pointer, block, self.event.thread, self.number);
        }
    }

    pub fn reallocate(mut self, books: &mut Books, owner: impl FnOnce() -> AccountId) {
        let event = self.event;
        let old = self
            .take_released()
            .or_else(|| self.blocks.remove_reallocated(&event, self.thread.previous_event));
        let old_size = old.map_or(event.old_size, |block| block.size);
        let growth_steps =
            old.map_or(0, |block| block.growth_steps).saturating_add(u32::from(event.size > old_size));

        let mut holder = self.tally(books, owner);
        let (_, caller) = books.open(holder);
        let growth = (event.size > old_size).then_some(Growth { steps: growth_steps, to_bytes: event.size });
        caller.count_reallocation(event.size, old_size, growth);
        let (calling_account, path) = (caller.account, caller.regions);

        // The block stays with its first test, and moves to the reallocating stack.
        let first_account = old.map_or(calling_account, |old| self.retire(books, old).1.account);
        if first_account != calling_account {
            holder = books.tally(first_account, event.stack, path);
        }
        let (account, tally) = books.open(holder);
        self.add_block(account, tally, holder, growth_steps);
    }
}
