//! The one place where numbers are computed, whatever the source.
//!
//! Its memory follows live blocks and distinct stacks, never the number of events. It knows
//! accounts, not tests: the caller says which account an event belongs to.

mod account;
mod blocks;
mod regions;
#[cfg(test)]
mod tests;

use rustc_hash::FxHashMap;

use account::Account;
pub use account::{AccountId, Statement, Tally};
use blocks::{Block, Blocks};
use regions::{RegionPath, Regions};

use crate::event::{Event, Op, ProcessId, RawStack, ThreadId};
use crate::profile::{Growth, LIFETIME_BUCKETS};

#[derive(Default)]
struct ThreadState {
    /// The tally and birth of its latest block, while that could still turn out temporary.
    latest: (u32, u64),
    /// When its previous event came, by [`Ledger::events`].
    previous_event: u64,
    /// Blocks that it is reallocating.
    released: Vec<(u64, Block)>,
    /// Its open regions, outermost first, each with the number of that repeat.
    regions: Vec<(RegionPath, u32)>,
}

#[derive(Default)]
pub struct Ledger {
    accounts: Vec<Account>,
    tallies: Vec<Tally>,
    tally_ids: FxHashMap<(AccountId, RawStack, RegionPath), u32>,
    /// By stack: the thread and regions that last used it, and their tally. This spares the lookup
    /// above and the question of whose event it is.
    recent: Vec<Option<(ThreadId, RegionPath, u32)>>,
    /// By process.
    blocks: Vec<Blocks>,
    threads: Vec<ThreadState>,
    regions: Regions,
    events: u64,
}

#[inline(always)]
fn grow_to<T: Default>(items: &mut Vec<T>, index: u32) -> &mut T {
    #[cold]
    fn grow<T: Default>(items: &mut Vec<T>, index: u32) {
        items.resize_with(index as usize + 1, T::default);
    }
    if items.len() <= index as usize {
        grow(items, index);
    }
    &mut items[index as usize]
}

impl Ledger {
    /// `owner` is asked whose event it is, the first time that a thread shows a stack.
    #[inline(always)]
    pub fn apply(&mut self, event: &Event, process: ProcessId, owner: impl FnOnce() -> AccountId) {
        self.events += 1;
        grow_to(&mut self.threads, event.thread.0);
        grow_to(&mut self.blocks, process.0);
        let (thread, process) = (event.thread.0 as usize, process.0 as usize);
        match event.op {
            Op::Alloc => {
                let tally = self.tally_for(event, owner);
                self.tallies[tally as usize].count_allocation(event.size);
                self.add_block(event, process, tally, 0);
            }
            Op::Free => match self.blocks[process].remove(event.pointer) {
                Some(block) => self.free(event, block),
                None => {
                    let tally = self.tally_for(event, owner);
                    self.tallies[tally as usize].site.frees += 1;
                }
            },
            Op::Release => {
                let block = self.blocks[process].remove(event.pointer);
                self.threads[thread].released.extend(block.map(|block| (event.pointer, block)));
            }
            Op::Realloc => self.reallocate(event, process, owner),
            Op::ReallocFailed => {
                if let Some((pointer, block)) =
                    self.threads[thread].released.pop_if(|(old, _)| *old == event.old_pointer)
                {
                    self.blocks[process].insert(pointer, block, event.thread, self.events);
                }
            }
            Op::RegionEnter => {
                let open = &mut self.threads[thread].regions;
                let outer = open.last().map_or(RegionPath::NONE, |&(path, _)| path);
                open.push(self.regions.enter(outer, event.size as u32, event.thread));
            }
            Op::RegionExit => self.threads[thread]
                .regions
                .pop()
                .into_iter()
                .for_each(|(_, repeat)| self.regions.exit(repeat)),
            Op::ThreadEnd => {}
        }
        self.threads[thread].previous_event = self.events;
    }

    fn region_of(&self, thread: ThreadId) -> (RegionPath, u32) {
        self.threads[thread.0 as usize].regions.last().copied().unwrap_or((RegionPath::NONE, 0))
    }

    #[inline(always)]
    fn tally_for(&mut self, event: &Event, owner: impl FnOnce() -> AccountId) -> u32 {
        let (path, _) = self.region_of(event.thread);
        match *grow_to(&mut self.recent, event.stack.0) {
            Some((thread, recent_path, tally)) if thread == event.thread && recent_path == path => tally,
            _ => {
                let tally = self.tally(owner(), event.stack, path);
                self.recent[event.stack.0 as usize] = Some((event.thread, path, tally));
                tally
            }
        }
    }

    #[inline(never)]
    fn tally(&mut self, account: AccountId, stack: RawStack, path: RegionPath) -> u32 {
        *self.tally_ids.entry((account, stack, path)).or_insert_with(|| {
            let id = self.tallies.len() as u32;
            self.tallies.push(Tally::new(account, stack, path));
            grow_to(&mut self.accounts, account.0).tallies.push(id);
            id
        })
    }

    #[inline(always)]
    fn add_block(&mut self, event: &Event, process: usize, tally_id: u32, growth_steps: u32) {
        let tally = &mut self.tallies[tally_id as usize];
        if event.pointer == 0 {
            tally.lacks_sizes = true;
            return;
        }
        let account = &mut self.accounts[tally.account.0 as usize];
        account.add(tally, event.size);
        let born = account.tick();
        let repeat = self.region_of(event.thread).1;
        let block = Block { size: event.size, born, tally: tally_id, repeat, growth_steps };
        self.blocks[process].insert(event.pointer, block, event.thread, self.events);
        self.threads[event.thread.0 as usize].latest = (tally_id, born);
    }

    /// Takes a block's bytes off the books.
    #[inline(always)]
    fn retire(&mut self, block: &Block) -> (&mut Account, &mut Tally) {
        let tally = &mut self.tallies[block.tally as usize];
        let account = &mut self.accounts[tally.account.0 as usize];
        account.subtract(tally, block.size);
        (account, tally)
    }

    #[inline(always)]
    fn free(&mut self, event: &Event, block: Block) {
        let is_temporary = self.threads[event.thread.0 as usize].latest == (block.tally, block.born);
        let has_outlived = self.regions.has_ended(block.repeat);
        let (account, tally) = self.retire(&block);
        let lifetime = account.tick() - block.born - 1;
        let site = &mut tally.site;
        site.frees += 1;
        site.temporary += u64::from(is_temporary);
        site.lifetimes
            [lifetime.checked_ilog10().map_or(0, |digits| digits as usize + 1).min(LIFETIME_BUCKETS - 1)] +=
            1;
        if has_outlived {
            site.outlived = site.outlived.saturating_add(block.size);
        }
    }

    fn reallocate(&mut self, event: &Event, process: usize, owner: impl FnOnce() -> AccountId) {
        let thread = &mut self.threads[event.thread.0 as usize];
        let released = thread.released.pop_if(|(old, _)| *old == event.old_pointer).map(|(_, block)| block);
        let old = released.or_else(|| self.blocks[process].remove_reallocated(event, thread.previous_event));
        let old_size = old.map_or(event.old_size, |block| block.size);
        let growth_steps =
            old.map_or(0, |block| block.growth_steps).saturating_add(u32::from(event.size > old_size));

        let mut holder = self.tally_for(event, owner);
        let caller = &mut self.tallies[holder as usize];
        let growth = (event.size > old_size).then_some(Growth { steps: growth_steps, to_bytes: event.size });
        caller.count_reallocation(event.size, old_size, growth);
        let (calling_account, path) = (caller.account, caller.regions);

        if let Some(old) = old {
            let has_outlived = self.regions.has_ended(old.repeat);
            let (_, tally) = self.retire(&old);
            if has_outlived {
                tally.site.outlived = tally.site.outlived.saturating_add(old.size);
            }
            // The block stays with its first test, and moves to the reallocating stack.
            let first_account = tally.account;
            if first_account != calling_account {
                holder = self.tally(first_account, event.stack, path);
            }
        }
        self.add_block(event, process, holder, growth_steps);
    }

    /// The account's own thread has ended: what is live now is what it leaked.
    pub fn close(&mut self, account: AccountId) {
        grow_to(&mut self.accounts, account.0).close(&mut self.tallies);
    }

    /// Every account's figures, by account id. `account_of` says whose thread entered a region.
    pub fn finish(mut self, account_of: impl Fn(ThreadId) -> Option<AccountId>) -> Vec<Statement> {
        for block in
            self.blocks.iter().flat_map(Blocks::iter).filter(|block| self.regions.has_ended(block.repeat))
        {
            let outlived = &mut self.tallies[block.tally as usize].site.outlived;
            *outlived = outlived.saturating_add(block.size);
        }
        let repeats = self.regions.repeats(account_of);
        for tally in &mut self.tallies {
            tally.site.region_repeats = repeats.get(&(tally.account, tally.regions)).copied().unwrap_or(0);
            tally.region_names = self.regions.names(tally.regions);
        }
        self.accounts.into_iter().map(|account| account.into_statement(&mut self.tallies)).collect()
    }
}
