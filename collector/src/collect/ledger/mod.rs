//! The one place where numbers are computed, whatever the source.
//!
//! Its memory follows live blocks and distinct stacks, never the number of events. It knows
//! accounts, not tests: the caller says which account an event belongs to.

mod account;
mod accounts;
mod blocks;
mod calls;
mod estimates;
mod inspected;
mod known;
mod level;
mod live;
mod origins;
mod plain;
mod recent;
mod regions;
mod running;
mod sampled;
#[cfg(test)]
mod sampled_tests;
mod statement;
mod tally;
#[cfg(test)]
mod tests;
mod vacancies;

use accounts::{Accounts, grow_to};
use blocks::Blocks;
use calls::{Calls, ThreadState};
pub use live::LiveMap;
pub use origins::BlockOrigin;
use recent::RecentFrees;
use regions::Regions;
pub use running::Held;
pub use statement::Statement;
use tally::Tally;
pub use tally::{AccountId, TallyId};

use crate::collect::event::{Call, Op, ProcessId, RawStack, ThreadId};

/// With fewer, fetching them ahead costs as much as it saves.
const MANY_TALLIES: usize = 1 << 16;

/// Says whose a stack's events are.
type Owner<'a> = &'a mut dyn FnMut(RawStack) -> AccountId;

#[derive(Default)]
pub struct Ledger {
    accounts: Accounts,
    /// By process.
    blocks: Vec<Blocks>,
    threads: Vec<ThreadState>,
    regions: Regions,
    /// Counts the calls of `apply`.
    runs: u64,
    remembered_frees: usize,
}

impl Ledger {
    /// Runs `count` on consecutive events of one thread.
    #[inline(always)]
    fn run(&mut self, id: ThreadId, process: ProcessId, owner: Owner, count: impl FnOnce(&mut Calls)) {
        let Self { accounts, regions, runs, .. } = self;
        let (thread, blocks) = (grow_to(&mut self.threads, id.0), grow_to(&mut self.blocks, process.0));
        if std::mem::replace(&mut thread.closures, accounts.closures) != accounts.closures {
            thread.forget_tallies();
        }
        if blocks.recent.room() < self.remembered_frees {
            blocks.recent = RecentFrees::with_room(self.remembered_frees);
        }
        *runs += 1;
        count(&mut Calls { thread_id: id, run: *runs, thread, blocks, regions, accounts, owner });
        thread.previous_run = *runs;
    }

    /// Counts consecutive events of one thread.
    pub fn apply(&mut self, id: ThreadId, process: ProcessId, ops: &[Op], owner: Owner) {
        self.run(id, process, owner, |run| ops.iter().for_each(|&op| run.count(op)));
    }

    /// Like [`Self::apply`], and quicker.
    #[inline(always)]
    pub fn apply_calls(
        &mut self,
        id: ThreadId,
        process: ProcessId,
        calls: &mut (impl Iterator<Item = Call> + Clone),
        owner: Owner,
    ) {
        self.run(id, process, owner, |run| {
            if run.blocks.live.is_large() || run.accounts.tallies.len() > MANY_TALLIES {
                warm_caches(calls, run);
            }
            while run.count_some(calls) {}
        });
    }

    /// Likewise, for one call.
    #[inline(always)]
    pub fn apply_call(&mut self, id: ThreadId, process: ProcessId, call: Call, owner: Owner) {
        self.run(
            id,
            process,
            owner,
            #[inline(always)]
            |run| run.count_call(call),
        );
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
        count_outlived(&mut tallies, &blocks, &regions);
        drop(blocks);
        statement::all(accounts, tallies, &regions, account_of)
    }
}

/// Adds the blocks that are still live after their regions.
fn count_outlived(tallies: &mut [Tally], blocks: &[Blocks], regions: &Regions) {
    for block in blocks.iter().flat_map(Blocks::iter).filter(|block| regions.has_ended(block.repeat)) {
        let outlived = &mut tallies[block.tally.0 as usize].outlived;
        *outlived = outlived.saturating_add(block.bytes);
    }
}

/// Starts to fetch what `calls` will need. One after another, each would wait for memory; here the
/// waits overlap.
#[inline(never)]
fn warm_caches(calls: &(impl Iterator<Item = Call> + Clone), run: &Calls) {
    let (live, has_many_tallies) = (&run.blocks.live, run.accounts.tallies.len() > MANY_TALLIES);
    for call in calls.clone() {
        call.listed_address().into_iter().for_each(|address| live.prefetch_bucket(address));
        let tally =
            call.stack().filter(|_| has_many_tallies).and_then(|stack| run.thread.numbered.get(stack));
        tally.into_iter().for_each(|tally| run.accounts.prefetch(tally));
    }
    if live.is_large() {
        calls.clone().filter_map(Call::listed_address).for_each(|address| live.prefetch_entry(address));
    }
}
