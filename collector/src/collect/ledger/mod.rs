//! The one place where numbers are computed, whatever the source.
//!
//! Its memory follows live blocks and distinct stacks, never the number of events. It knows
//! accounts, not tests: the caller says which account an event belongs to.

mod account;
mod accounts;
mod blocks;
mod calls;
mod known;
mod live;
mod regions;
mod statement;
mod tally;
#[cfg(test)]
mod tests;

use accounts::{Accounts, grow_to};
use blocks::Blocks;
use calls::{Calls, ThreadState};
use known::Place;
use regions::Regions;
pub use statement::Statement;
pub use tally::AccountId;

use crate::collect::event::{Op, ProcessId, RawStack, ThreadId};

#[derive(Default)]
pub struct Ledger {
    accounts: Accounts,
    /// By process.
    blocks: Vec<Blocks>,
    threads: Vec<ThreadState>,
    regions: Regions,
    /// Counts the calls of `apply`.
    runs: u64,
}

impl Ledger {
    /// Counts consecutive events of one thread. `owner` is asked whose a stack's events are.
    pub fn apply(
        &mut self,
        id: ThreadId,
        process: ProcessId,
        ops: &[Op],
        owner: &mut dyn FnMut(RawStack) -> AccountId,
    ) {
        let Self { accounts, regions, runs, .. } = self;
        let (thread, blocks) = (grow_to(&mut self.threads, id.0), grow_to(&mut self.blocks, process.0));
        if std::mem::replace(&mut thread.closures, accounts.closures) != accounts.closures {
            thread.known = Default::default();
        }
        if ops.len() > 8 {
            warm_caches(ops, thread, blocks, accounts);
        }
        *runs += 1;
        Calls { thread_id: id, run: *runs, thread, blocks, regions, accounts, owner }.count(ops);
        thread.previous_run = *runs;
    }

    /// Nobody's included.
    pub fn allocations_by_process(&self) -> Vec<u64> {
        self.blocks.iter().map(|blocks| blocks.allocations).collect()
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

/// Starts to fetch what `ops` will need. One after another, each would wait for memory; here the
/// waits overlap.
fn warm_caches(ops: &[Op], thread: &ThreadState, blocks: &Blocks, accounts: &Accounts) {
    let has_many_tallies = accounts.tallies.len() > 1 << 13;
    if blocks.live.is_large() {
        ops.iter().filter_map(Op::address).for_each(|address| blocks.live.prefetch_bucket(address));
        ops.iter().filter_map(Op::address).for_each(|address| blocks.live.prefetch_entry(address));
    }
    if has_many_tallies {
        let region = thread.region();
        let known = |stack| thread.known.get(Place::new(stack, region));
        ops.iter()
            .filter_map(Op::stack)
            .filter(|&stack| stack != RawStack::NONE)
            .filter_map(known)
            .for_each(|tally| accounts.prefetch(tally));
    }
}
