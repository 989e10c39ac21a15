//! The one place where numbers are computed, whatever the source.
//!
//! Its memory follows live blocks and distinct stacks, never the number of events. It knows
//! accounts, not tests: the caller says which account an event belongs to.

mod account;
mod blocks;
mod books;
mod live;
mod posting;
mod regions;
#[cfg(test)]
mod tests;

pub use account::{AccountId, Statement};
use blocks::Blocks;
use books::{Books, grow_to};
use posting::{Posting, ThreadState};
use regions::Regions;

use crate::collect::event::{Event, Op, ProcessId, ThreadId};

#[derive(Default)]
pub struct Ledger {
    books: Books,
    /// By process.
    blocks: Vec<Blocks>,
    threads: Vec<ThreadState>,
    regions: Regions,
    events: u64,
}

impl Ledger {
    /// `owner` is asked whose event it is, the first time that a thread shows a stack.
    #[inline(always)]
    pub fn apply(&mut self, event: Event, process: ProcessId, owner: impl FnOnce() -> AccountId) {
        let Self { books, regions, events: number, .. } = self;
        *number += 1;
        let (thread, blocks) =
            (grow_to(&mut self.threads, event.thread.0), grow_to(&mut self.blocks, process.0));
        // Made in each arm, so that the rare ones do not force the common ones' into memory.
        macro_rules! posting {
            () => {
                Posting { event, number: *number, thread, blocks, regions }
            };
        }
        match event.op {
            Op::Alloc => posting!().allocate(books, owner),
            Op::Free => posting!().free(books, owner),
            Op::Release => posting!().release(),
            Op::Realloc => posting!().reallocate(books, owner),
            Op::ReallocFailed => posting!().undo_release(),
            Op::RegionEnter => {
                let (outer, _) = thread.region();
                thread.regions.push(regions.enter(outer, event.size as u32, event.thread));
            }
            Op::RegionExit => thread.regions.pop().into_iter().for_each(|(_, repeat)| regions.exit(repeat)),
            Op::ThreadEnd => {}
        }
        thread.previous_event = *number;
    }

    /// The account's own thread has ended: what is live now is what it leaked.
    pub fn close(&mut self, account: AccountId) {
        grow_to(&mut self.books.accounts, account.0).close(&mut self.books.tallies);
    }

    /// Every account's figures, by account id. `account_of` says whose thread entered a region.
    pub fn finish(self, account_of: impl Fn(ThreadId) -> Option<AccountId>) -> Vec<Statement> {
        let Self { books: Books { accounts, mut tallies, .. }, blocks, regions, .. } = self;
        for block in blocks.iter().flat_map(Blocks::iter).filter(|block| regions.has_ended(block.repeat)) {
            let outlived = &mut tallies[block.tally as usize].site.outlived;
            *outlived = outlived.saturating_add(block.size);
        }
        let repeats = regions.repeats(account_of);
        for tally in &mut tallies {
            tally.site.region_repeats = repeats.get(&(tally.account, tally.regions)).copied().unwrap_or(0);
            tally.region_names = regions.names(tally.regions);
        }
        accounts.into_iter().map(|account| account.into_statement(&mut tallies)).collect()
    }
}
