//! What each allocator call does to the accounts. The rules are those of `probe_alloc::measure`,
//! with a test in the place of a measurement.

use std::num::NonZeroU64;
use std::ops::Range;

use super::account::Account;
use super::accounts::{Accounts, Owner};
use super::blocks::{Blocks, LiveBlock, Shared};
use super::chain::Chain;
use super::fast_path::{self, NumberedTallies};
use super::mapping_table::Moving;
use super::older_blocks::OlderBlocks;
use super::own_peaks::Kind;
use super::recent_frees::USUAL_FREES;
use super::regions::{Nest, RegionPath, Regions};
use super::tally::{AccountId, Tally, TallyId, Whereabouts};
use super::tally_cache::{Place, TallyCache};
use crate::collect::event::{Address, Block, Call, Op, ProcessId, RawStack, ThreadId};
use crate::profile::Counted;

#[derive(Default)]
pub struct ThreadState {
    known: TallyCache,
    pub numbered: NumberedTallies,
    /// How many accounts had been closed when those two caches were filled. Once a test has ended, its
    /// threads work for others, so the caches are dropped.
    pub closed_accounts: u32,
    /// The identity of the thread's latest block, which is temporary if the thread frees it before it
    /// allocates again.
    latest: Option<(TallyId, u64)>,
    /// The number of the run that held the thread's previous events.
    pub previous_run: u64,
    /// The blocks that the thread is reallocating. They are out of the table meanwhile.
    pub released: Vec<(Address, LiveBlock)>,
    pub moving: Vec<Moving>,
    pub regions: Nest,
    /// How many calls to `probe_alloc::untracked` the thread is inside.
    untracked_depth: u32,
    /// The tally of the blocks that the thread made inside those calls.
    untracked: Option<TallyId>,
}

impl ThreadState {
    pub fn forget_tallies(&mut self) {
        (self.known, self.numbered) = Default::default();
    }
}

/// The parts of the ledger that a run of one thread's events can touch.
pub struct Calls<'a> {
    pub thread_id: ThreadId,
    pub process: ProcessId,
    /// The number of this run.
    pub run: u64,
    pub thread: &'a mut ThreadState,
    /// The live blocks of the thread's process.
    pub blocks: &'a mut Blocks,
    pub regions: &'a mut Regions,
    pub accounts: &'a mut Accounts,
    pub older: &'a mut OlderBlocks,
    pub owner: Owner<'a>,
}

/// Asks whose stack this is, and caches the tally.
#[cold]
#[inline(never)]
fn learn(
    known: &mut TallyCache,
    accounts: &mut Accounts,
    stack: RawStack,
    regions: RegionPath,
    owner: Owner,
) -> TallyId {
    let tally = accounts.tally(owner(stack), stack, regions);
    known.insert(Place::new(stack, regions), tally);
    tally
}

impl Calls<'_> {
    pub fn count(&mut self, op: Op) {
        let Self { thread, regions, .. } = self;
        match op {
            Op::Free { stack, address } => self.free(stack, address),
            Op::Alloc { stack, block } => self.allocate(stack, block),
            Op::AllocAndFree { stack, block } => self.allocate_and_free(stack, block),
            Op::ReallocStart { old } => self.start_reallocation(old),
            Op::Realloc { stack, block, old, old_size } => self.reallocate(stack, block, (old, old_size)),
            Op::ReallocFailed { old } => self.undo_reallocation(old),
            Op::Sample { stack, sample } => self.count_sample(stack, sample),
            Op::Mapping { stack, mapping } => self.count_mapping(stack, mapping),
            Op::RegionEnter(name) => regions.enter(&mut thread.regions, name, None, self.thread_id),
            Op::RegionResume(name, id) => regions.enter(&mut thread.regions, name, Some(id), self.thread_id),
            Op::RegionSuspend => regions.suspend(&mut thread.regions),
            Op::RegionReplace(name) => regions.replace(&mut thread.regions, name, self.thread_id),
            Op::RegionExit => regions.exit(&mut thread.regions),
            Op::UntrackedEnter => thread.untracked_depth = thread.untracked_depth.saturating_add(1),
            Op::UntrackedExit => thread.untracked_depth = thread.untracked_depth.saturating_sub(1),
            Op::ThreadEnd => thread.forget_tallies(),
        }
    }

    #[inline(always)]
    pub fn count_call(&mut self, call: Call) {
        match call {
            Call::Free { address } => self.free(RawStack::NONE, Some(address)),
            Call::Alloc { stack, block } => self.allocate(stack.stack, Some(block)),
            Call::AllocAndFree { stack, block } => self.allocate_and_free(stack.stack, block),
            Call::Realloc { stack, block, old, old_size } => {
                self.reallocate_at_once(stack.stack, block, old, old_size)
            }
            Call::Release(release) => self.older.release(self.process, self.blocks, release),
        }
    }

    #[inline(always)]
    fn may_take_fast_path(&self) -> bool {
        // An untracked block is in nobody's account, and the fast path would miscount its free.
        (self.thread.untracked.is_none() || self.thread.numbered.account != Some(AccountId::NOBODY))
            && !self.is_untracked()
            && !self.regions.are_used()
            && self.blocks.shared.is_empty()
    }

    /// Counts as many calls as the fast path can, and then one more. Returns false once none are left.
    #[inline(always)]
    pub fn count_some(&mut self, calls: &mut (impl Iterator<Item = Call> + Clone)) -> bool {
        if let Some(id) = self.thread.numbered.account.filter(|_| self.may_take_fast_path()) {
            let ThreadState { numbered, latest, .. } = self.thread;
            let Accounts { accounts, tallies, own_peaks, .. } = self.accounts;
            let (numbered, level) = ((&*numbered, id), &mut accounts[id.0 as usize].level);
            // Each arm gets a copy of the loop, so the usual one pays nothing for the own peaks.
            match own_peaks {
                None => fast_path::count(calls, numbered, latest, self.blocks, level, tallies, |_, _| {}),
                Some(peaks) => {
                    let change = |tally, bytes| peaks.change(tally, bytes);
                    fast_path::count(calls, numbered, latest, self.blocks, level, tallies, change);
                }
            }
        }
        match calls.next() {
            Some(call @ Call::Realloc { .. }) => self.count_call(call),
            Some(call) => self.count_unusual(call),
            None => return false,
        }
        true
    }

    #[inline(never)]
    fn count_unusual(&mut self, call: Call) {
        self.count_call(call);
        if let Some(stack) = call.stack().filter(|_| !self.is_untracked() && !self.regions.are_used()) {
            let tally = self.tally(stack.stack);
            self.thread.numbered.insert(stack, tally, self.thread.known.len());
            self.thread.numbered.account = Some(self.accounts.open(tally).1.account);
        }
    }

    #[inline(always)]
    pub fn is_untracked(&self) -> bool {
        self.thread.untracked_depth > 0
    }

    #[inline(always)]
    pub fn tally(&mut self, stack: RawStack) -> TallyId {
        if self.is_untracked() {
            let add = || {
                self.accounts.add_tally(
                    (AccountId::NOBODY, Kind::default()),
                    RawStack::NONE,
                    RegionPath::NONE,
                )
            };
            return *self.thread.untracked.get_or_insert_with(add);
        }
        let regions = self.thread.regions.path();
        let known = &mut self.thread.known;
        known
            .get(Place::new(stack, regions))
            .unwrap_or_else(|| learn(known, self.accounts, stack, regions, self.owner))
    }

    #[inline(always)]
    fn allocate(&mut self, stack: RawStack, block: Option<Block>) {
        let id = self.tally(stack);
        let (account, tally) = self.accounts.open(id);
        self.blocks.allocations += 1;
        let Some(Block { address, size }) = block else {
            account.lacks_sizes = true;
            return tally.count_allocation(0);
        };
        tally.count_allocation(size);
        account.level.add(tally, size);
        let born = account.tick();
        self.list(address, size, id, born, Chain::default());
    }

    /// Counts an allocation and its immediate free, without ever putting the block in the table.
    #[inline(always)]
    fn allocate_and_free(&mut self, stack: RawStack, Block { address, size }: Block) {
        let id = self.tally(stack);
        self.blocks.recent.add(address, id);
        let (account, tally) = self.accounts.open(id);
        self.blocks.allocations += 1;
        tally.count_allocation_and_free(size);
        account.level.add(tally, size);
        account.tick();
        account.level.subtract(tally, size);
        account.tick();
        self.accounts.change_own_peaks(id, size);
        self.accounts.change_own_peaks(id, size.wrapping_neg());
        self.thread.latest = None;
    }

    /// Puts a block in the table, once its bytes have been added to its account. Returns its identity.
    #[inline(always)]
    pub fn list(
        &mut self,
        address: Address,
        bytes: u64,
        tally: TallyId,
        born: u64,
        chain: Chain,
    ) -> (TallyId, u64) {
        self.accounts.change_own_peaks(tally, bytes);
        let repeat = self.thread.regions.repeat();
        let block = LiveBlock { bytes, born, tally, repeat, chain };
        self.blocks.insert(address, block, self.thread_id, self.run);
        *self.thread.latest.insert(block.identity())
    }

    /// Takes a block's bytes out of its account.
    #[inline(always)]
    pub fn subtract(&mut self, block: LiveBlock) -> (&mut Account, &mut Tally, Option<Shared>) {
        self.accounts.change_own_peaks(block.tally, block.bytes.wrapping_neg());
        let (account, tally) = self.accounts.open(block.tally);
        account.level.subtract(tally, block.bytes);
        if self.regions.has_ended(block.repeat) {
            tally.count_outlived(block.bytes);
        }
        let may_be_shared = !self.blocks.shared.is_empty();
        (account, tally, if may_be_shared { self.blocks.shared.remove(&block.identity()) } else { None })
    }

    #[inline(always)]
    fn free(&mut self, stack: RawStack, address: Option<Address>) {
        if let Some(address) = address
            && let Some(block) = self.blocks.remove(address)
        {
            let (is_counted, is_temporary) =
                (!self.is_untracked(), self.thread.latest == Some(block.identity()));
            let (account, tally, _) = self.subtract(block);
            let lifetime = account.tick() - block.born - 1;
            if is_counted {
                tally.count_free(lifetime, is_temporary);
            }
            // When a thread frees its own untracked block, that also counts as the free of an unknown block.
            if Some(block.tally) != self.thread.untracked {
                return;
            }
        } else if let Some(tally) =
            address.and_then(|address| self.blocks.recent.tally_of(address, USUAL_FREES))
        {
            *self.blocks.second_frees.entry((self.thread_id, tally)).or_default() += 1;
        }
        let id = self.tally(stack);
        self.accounts.open(id).1.count_free_of_unknown_block();
    }

    pub fn start_reallocation(&mut self, old: Address) {
        // The thread is not late with this report, so no block that was displaced before it can be its own.
        self.thread.previous_run = self.run;
        self.thread.released.extend(self.blocks.remove(old).map(|block| (old, block)));
    }

    fn take_released(&mut self, old: Address) -> Option<LiveBlock> {
        let index = self.thread.released.iter().rposition(|&(address, _)| address == old)?;
        Some(self.thread.released.remove(index).1)
    }

    pub fn undo_reallocation(&mut self, old: Address) {
        if let Some(block) = self.take_released(old) {
            self.blocks.insert(old, block, self.thread_id, self.run);
        }
    }

    /// Tells the tally that `first` allocated a block that a reallocation has changed its size by `sizes`.
    ///
    /// The block has left that tally, which so no longer sees whether it overlaps later ones. Instead the tally
    /// keeps the place of the latest such block, and looks for it when the next one leaves.
    fn follow_chain(&mut self, first: TallyId, old: LiveBlock, new: Whereabouts, sizes: Range<u64>) {
        let (live, rare) = (&self.blocks.live, self.accounts.tallies[first.0 as usize].rare());
        if old.chain == Chain::default() {
            let is_live = |(address, identity)| live.get(address).is_some_and(|it| it.identity() == identity);
            rare.overlaps += u64::from(rare.latest_moved.replace(new).is_some_and(is_live));
        } else if rare.latest_moved.is_some_and(|(_, identity)| identity == old.identity()) {
            rare.latest_moved = Some(new);
        }
        if !sizes.is_empty() {
            let chains = &mut rare.chains;
            if old.chain.steps() == 0 {
                chains.grown.add(Counted::one(sizes.start));
            }
            chains.steps += 1;
            chains.added_bytes = chains.added_bytes.saturating_add(sizes.end - sizes.start);
            chains.largest = chains.largest.max(sizes.end);
        }
    }

    fn reallocate(
        &mut self,
        stack: RawStack,
        block: Option<Block>,
        (old, told_size): (Option<Address>, Option<NonZeroU64>),
    ) {
        let old = old.and_then(|old| {
            let silent_since = self.thread.previous_run;
            self.take_released(old)
                .or_else(|| self.blocks.remove_reallocated(old, told_size, self.thread_id, silent_since))
        });
        self.resize(stack, block, (old, told_size));
    }

    /// Counts a reallocation whose start and end have no event between them.
    #[inline(never)]
    fn reallocate_at_once(
        &mut self,
        stack: RawStack,
        block: Block,
        old: Address,
        told_size: Option<NonZeroU64>,
    ) {
        let old = self.blocks.remove(old);
        self.resize(stack, Some(block), (old, told_size));
    }

    /// Counts a reallocation whose `old` block has left the table.
    #[inline(always)]
    fn resize(
        &mut self,
        stack: RawStack,
        block: Option<Block>,
        (old, told_size): (Option<LiveBlock>, Option<NonZeroU64>),
    ) {
        let Shared { size: old_size, base } = match old {
            Some(old) => self.subtract(old).2.unwrap_or(Shared { size: old.bytes, base: 0 }),
            None => told_size
                .map_or(Shared { size: 0, base: 0 }, |size| Shared { size: size.get(), base: size.get() }),
        };
        let size = block.map_or(0, |block| block.size);
        let chain =
            old.map(|old| old.chain).unwrap_or_default().extended(old.map(|old| old.tally), size > old_size);

        let caller = self.tally(stack);
        let (account, tally) = self.accounts.open(caller);
        tally.count_reallocation(size, old_size, chain.steps());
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
            // A call from outside any test can shrink a test's share of the block, but not grow it.
            Some(old) if calling_account == AccountId::NOBODY => {
                (old.tally, base.max(size.saturating_sub(old.bytes)))
            }
            // If another test reallocates it, the block stays with the first test and moves to the new stack.
            _ => {
                let kind =
                    self.accounts.own_peaks.as_ref().map(|peaks| peaks.kind(caller)).unwrap_or_default();
                (self.accounts.tally((first_account, kind), stack, regions), base)
            }
        };
        let ((account, tally), bytes) = (self.accounts.open(holder), size.saturating_sub(base));
        account.level.add(tally, bytes);
        let born = account.tick();
        let identity = self.list(address, bytes, holder, born, chain);
        if let Some(old) = old {
            let first = chain.first().filter(|_| first_account == calling_account).unwrap_or(caller);
            self.follow_chain(first, old, (address, identity), old_size..size);
        }
        if base > 0 {
            self.blocks.shared.insert(identity, Shared { size, base });
        }
    }
}
