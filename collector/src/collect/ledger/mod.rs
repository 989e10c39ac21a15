//! The one place where calls, bytes, peaks and leaks are counted, whatever the source.
//!
//! The ledger knows accounts, not tests: its caller says which account an event belongs to. An account has
//! one `tally` for each stack, and each process has one table of live `blocks`. `calls` has the rules for
//! every event, `fast_path` a quicker copy for the usual ones, `sampled` those of `--sample`, and
//! `mappings` those of mapped memory. The analyses read the ledger through `queries`. In the end each account
//! becomes a `statement`.
//!
//! Its memory follows live blocks and distinct stacks, never the number of events.

mod account;
mod accounts;
mod blocks;
mod calls;
mod chain;
mod estimates;
mod fast_path;
mod level;
mod live_map;
mod mapping_table;
mod mappings;
mod older_blocks;
mod own_peaks;
mod pieces;
mod queries;
mod recent_frees;
mod regions;
mod sampled;
mod statement;
mod sum;
mod tally;
mod tally_cache;
#[cfg(test)]
mod tests;
mod vacancies;

use smallvec::SmallVec;

use accounts::{Accounts, Owner};
use blocks::Blocks;
use calls::{Calls, ThreadState};
pub use live_map::LiveMap;
use older_blocks::OlderBlocks;
pub use older_blocks::replaced_over_time;
pub use own_peaks::Kind;
use own_peaks::OwnPeaks;
pub use queries::{BlockOrigin, HeldBlock};
use recent_frees::RecentFrees;
use regions::{RegionPath, Regions};
pub use statement::{Statement, Statements};
pub use sum::sum_of_processes;
use tally::grow_to;
pub use tally::{AccountId, TallyId};

use crate::collect::event::{Address, Call, Op, ProcessId, RawStack, Release, ThreadId};

/// With fewer tallies than this, prefetching them costs as much as it saves.
const MANY_TALLIES: usize = 1 << 16;

#[derive(Default)]
pub struct Ledger {
    accounts: Accounts,
    /// Indexed by process.
    blocks: Vec<Blocks>,
    threads: Vec<ThreadState>,
    regions: Regions,
    pub older: OlderBlocks,
    /// How many runs have been counted. A run is some consecutive events of one thread.
    runs: u64,
    remembered_frees: usize,
    /// Events come at long intervals, so even a small table has left the processor's caches each time.
    pub has_cold_caches: bool,
}

impl Ledger {
    /// Also finds the peak of each [`Part`](crate::profile::Part) of every account. Call it before any event.
    pub fn follow_own_peaks(&mut self) {
        self.accounts.own_peaks = Some(OwnPeaks::default());
    }

    /// Runs `count` on consecutive events of one thread.
    #[inline(always)]
    fn run(&mut self, id: ThreadId, process: ProcessId, owner: Owner, count: impl FnOnce(&mut Calls)) {
        let Self { accounts, regions, older, runs, .. } = self;
        let (thread, blocks) = (grow_to(&mut self.threads, id.0), grow_to(&mut self.blocks, process.0));
        if std::mem::replace(&mut thread.closed_accounts, accounts.closed) != accounts.closed {
            thread.forget_tallies();
        }
        if blocks.recent.room() < self.remembered_frees {
            blocks.recent = RecentFrees::with_room(self.remembered_frees);
        }
        *runs += 1;
        count(&mut Calls {
            thread_id: id,
            process,
            run: *runs,
            thread,
            blocks,
            regions,
            accounts,
            older,
            owner,
        });
        thread.previous_run = *runs;
    }

    /// Counts consecutive events of one thread.
    pub fn apply(&mut self, id: ThreadId, process: ProcessId, ops: &[Op], owner: Owner) {
        self.run(id, process, owner, |run| ops.iter().for_each(|&op| run.count(op)));
    }

    /// Does the same as [`Self::apply`] for the most frequent events, more quickly.
    #[inline(always)]
    pub fn apply_calls(
        &mut self,
        id: ThreadId,
        process: ProcessId,
        calls: &mut (impl Iterator<Item = Call> + Clone),
        owner: Owner,
    ) {
        let has_cold_caches = self.has_cold_caches;
        self.run(id, process, owner, |run| {
            let has_cold_entries = has_cold_caches || run.blocks.live.is_large();
            if has_cold_entries || run.accounts.tallies.len() > MANY_TALLIES {
                warm_caches(calls, run, has_cold_entries);
            }
            while run.count_some(calls) {}
        });
    }

    /// Counts a single call.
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

    /// Call it just before the event that frees or reallocates a block, in a process that ran before the
    /// recording. If the block is from that time, its bytes offset the leaks of later blocks.
    pub fn note_release(&mut self, process: ProcessId, release: Release) {
        self.older.release(process, grow_to(&mut self.blocks, process.0), release);
    }

    /// Call it before each of a process's mappings is counted, with the process that it is a copy of. That
    /// may have run on meanwhile, so its reservations are only the best guess at those of the copy.
    pub fn inherit_mappings(&mut self, process: ProcessId, original: ProcessId) {
        if grow_to(&mut self.blocks, process.0).mappings.is_none() {
            let inherited = grow_to(&mut self.blocks, original.0).mappings.as_ref().map(|it| it.inherited());
            self.blocks[process.0 as usize].mappings = inherited.map(Box::new);
        }
    }

    /// The tally of a stack outside any region, which is made if no call has had that stack.
    pub fn tally_of(&mut self, owner: (AccountId, Kind), stack: RawStack) -> TallyId {
        self.accounts.tally(owner, stack, RegionPath::NONE)
    }

    /// Has each process remember at least this many of its latest frees.
    pub fn remember_frees(&mut self, frees: usize) {
        self.remembered_frees = frees;
    }

    /// Frees the memory of a process's latest frees, once it has ended.
    pub fn forget_frees(&mut self, process: ProcessId) {
        grow_to(&mut self.blocks, process.0).recent = RecentFrees::default();
    }

    /// Says that the account's own thread has ended. What it holds now is what it leaked.
    pub fn close(&mut self, account: AccountId) {
        self.accounts.close(account);
    }

    /// Every account's figures. `account_of` says which account a thread's regions belong to.
    pub fn finish(self, account_of: impl Fn(ThreadId) -> Option<AccountId>) -> Statements {
        let Self {
            accounts: Accounts { accounts, mut tallies, own_peaks, .. }, blocks, regions, older, ..
        } = self;
        let closing = statement::Closing::new(&mut tallies, &blocks, &regions, &older);
        drop(blocks);
        closing.statements(accounts, tallies, own_peaks.as_ref(), account_of)
    }

    /// What [`Self::finish`] would give now.
    pub fn so_far(&self, account_of: impl Fn(ThreadId) -> Option<AccountId>) -> Statements {
        let mut tallies = self.accounts.tallies.clone();
        let closing = statement::Closing::new(&mut tallies, &self.blocks, &self.regions, &self.older);
        closing.statements(
            self.accounts.accounts.clone(),
            tallies,
            self.accounts.own_peaks.as_ref(),
            account_of,
        )
    }
}

/// Prefetches the table entries that `calls` will need. Counted one after another, each call would wait
/// for memory by itself. This way the waits overlap.
#[inline(never)]
fn warm_caches(calls: &(impl Iterator<Item = Call> + Clone), run: &Calls, has_cold_entries: bool) {
    let (live, has_many_tallies) = (&run.blocks.live, run.accounts.tallies.len() > MANY_TALLIES);
    let mut addresses = SmallVec::<[Address; 512]>::new();
    for call in calls.clone() {
        if let Some(address) = call.listed_address() {
            live.prefetch_bucket(address);
            addresses.push(address);
        }
        let tally =
            call.stack().filter(|_| has_many_tallies).and_then(|stack| run.thread.numbered.get(stack));
        tally.into_iter().for_each(|tally| run.accounts.prefetch(tally));
    }
    if has_cold_entries {
        live.prefetch_unused(addresses.len() / 4);
        addresses.iter().for_each(|&address| live.prefetch_entry(address));
    }
}
