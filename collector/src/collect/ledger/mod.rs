//! The one place where numbers are computed, whatever the source.
//!
//! Its memory follows live blocks and distinct stacks, never the number of events. It knows
//! accounts, not tests: the caller says which account an event belongs to.

mod account;
mod accounts;
mod blocks;
mod calls;
mod live;
mod regions;
mod statement;
mod tally;
#[cfg(test)]
mod tests;

use accounts::{Accounts, grow_to};
use blocks::Blocks;
use calls::{Call, ThreadState};
use regions::Regions;
pub use statement::Statement;
pub use tally::AccountId;

use crate::collect::event::{Event, Op, ProcessId, RawStack, ThreadId};

#[derive(Default)]
pub struct Ledger {
    accounts: Accounts,
    /// By process.
    blocks: Vec<Blocks>,
    threads: Vec<ThreadState>,
    regions: Regions,
    events: u64,
}

impl Ledger {
    /// `owner` is asked whose event it is, the first time that a thread shows a stack.
    #[inline(always)]
    pub fn apply(&mut self, event: Event, process: ProcessId, owner: impl FnOnce(RawStack) -> AccountId) {
        let Self { accounts, regions, events: number, .. } = self;
        *number += 1;
        let (thread, blocks) =
            (grow_to(&mut self.threads, event.thread.0), grow_to(&mut self.blocks, process.0));
        // Made in each arm, so that the rare ones do not force the common ones' into memory.
        macro_rules! call {
            () => {
                Call { thread_id: event.thread, number: *number, thread, blocks, regions, accounts }
            };
        }
        match event.op {
            Op::Alloc { stack, block } => call!().allocate(stack, block, owner),
            Op::Free { stack, address } => call!().free(stack, address, owner),
            Op::ReallocStart { old } => call!().start_reallocation(old),
            Op::Realloc { stack, block, old, old_size } => {
                call!().reallocate(stack, block, (old, old_size), owner)
            }
            Op::ReallocFailed { old } => call!().undo_reallocation(old),
            Op::RegionEnter(name) => thread.regions.push(regions.enter(thread.region(), name, event.thread)),
            Op::RegionExit => thread.regions.pop().into_iter().for_each(|(_, repeat)| regions.exit(repeat)),
            Op::UntrackedEnter => thread.untracked_depth = thread.untracked_depth.saturating_add(1),
            Op::UntrackedExit => thread.untracked_depth = thread.untracked_depth.saturating_sub(1),
            Op::ThreadEnd => thread.known = Default::default(),
        }
        thread.previous_event = *number;
    }

    /// The account's own thread has ended: what is live now is what it leaked.
    pub fn close(&mut self, account: AccountId) {
        self.accounts.close(account);
    }

    /// Every account's figures, by account id. `account_of` says whose thread entered a region.
    pub fn finish(self, account_of: impl Fn(ThreadId) -> Option<AccountId>) -> Vec<Statement> {
        let Self { accounts: Accounts { accounts, mut tallies, .. }, blocks, regions, .. } = { self };
        for block in blocks.iter().flat_map(Blocks::iter).filter(|block| regions.has_ended(block.repeat)) {
            let outlived = &mut tallies[block.tally.0 as usize].outlived;
            *outlived = outlived.saturating_add(block.bytes);
        }
        drop(blocks);
        statement::all(accounts, tallies, &regions, account_of)
    }
}
