//! What each sample does to the accounts. Live bytes and blocks are weighted, so all that reads them
//! gets estimates.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::blocks::LiveBlock;
use super::calls::Calls;
use super::chain::Chain;
use super::estimates::{Estimates, Pick};
use super::tally::TallyId;
use crate::collect::event::sample::Sample;
use crate::collect::event::{Address, RawStack};

impl Calls<'_> {
    /// The free of an unknown block is passed over: the block was picked before a fork, or for another tracer.
    pub fn count_sample(&mut self, stack: RawStack, sample: Sample) {
        match sample {
            Sample::Alloc { pointer, size, interval } => {
                let (tally, pick) = (self.tally(stack), Pick { size, interval });
                self.estimate(tally, pick, |sums| {
                    sums.allocations.add(pick, 1.0);
                    sums.bytes.add(pick, size as f64);
                });
                self.hold(pointer, tally, pick);
            }
            Sample::Free { pointer } => self.free_sample(pointer),
            Sample::ReallocStart { old } => self.start_reallocation(old),
            Sample::ReallocFailed => {
                if let Some(&(old, _)) = self.thread.released.last() {
                    self.undo_reallocation(old);
                }
            }
            Sample::Realloc { pointer, size, old_size, interval, has_start } => {
                let growth = |old_size| size.saturating_sub(old_size) as f64;
                let old = has_start.then(|| self.thread.released.pop()).flatten();
                // `old_size` may be the allocator's rounded size. Where the old block was a sample its true size
                // is known, and weighting the difference corrects the estimate for all reallocations.
                if let Some(old) = old.and_then(|(_, block)| self.let_go(block))
                    && old.size != old_size
                {
                    let tally = self.tally(stack);
                    self.estimate(tally, old, |sums| {
                        sums.bytes.add(old, growth(old.size) - growth(old_size))
                    });
                }
                if let Some(pointer) = pointer {
                    let (tally, pick) = (self.tally(stack), Pick { size, interval });
                    self.estimate(tally, pick, |sums| {
                        sums.reallocations.add(pick, 1.0);
                        sums.bytes.add(pick, growth(old_size));
                    });
                    self.hold(pointer, tally, pick);
                }
            }
            Sample::Dropped => {}
        }
    }

    /// Changes a tally's estimates, and gives it the new figures.
    fn estimate(&mut self, id: TallyId, pick: Pick, change: impl FnOnce(&mut Estimates)) {
        let (account, tally) = self.accounts.open(id);
        let sums = account.samples.tallies.entry(id).or_default();
        sums.interval = sums.interval.max(pick.interval.bytes());
        change(sums);
        tally.set_counts(
            [sums.allocations, sums.reallocations, sums.frees, sums.bytes].map(|sum| sum.rounded()),
        );
        tally.live_blocks = sums.live_blocks.rounded();
    }

    fn hold(&mut self, address: Address, id: TallyId, pick: Pick) {
        // If a block is still there, its free was lost.
        self.free_sample(address);
        let (account, tally) = self.accounts.open(id);
        // The weighted size is rounded up or down at random, so that rounding adds no bias.
        let fraction = f64::from(FxBuildHasher.hash_one(account.level.operations) as u16) / 65_536.0;
        let bytes = (pick.size as f64 * pick.weight() + fraction) as u64;
        account.level.add(tally, bytes);
        let (born, is_open) = (account.tick(), account.leaks.is_none());
        account.samples.blocks.insert(born, pick);
        self.estimate(id, pick, |sums| {
            sums.heaviest = sums.heaviest.max(pick.weight());
            sums.live_blocks.add(pick, 1.0);
            sums.leaked.add(pick, if is_open { pick.size as f64 } else { 0.0 });
        });
        self.list(address, bytes, id, born, Chain::default());
    }

    /// Takes a block out of its account.
    fn let_go(&mut self, block: LiveBlock) -> Option<Pick> {
        let (account, ..) = self.subtract(block);
        account.tick();
        let (pick, is_open) = (account.samples.blocks.remove(&{ block.born })?, account.leaks.is_none());
        self.estimate(block.tally, pick, |sums| {
            sums.live_blocks.take_back(pick, 1.0);
            sums.leaked.take_back(pick, if is_open { pick.size as f64 } else { 0.0 });
        });
        Some(pick)
    }

    fn free_sample(&mut self, address: Address) {
        if let Some(block) = self.blocks.remove(address)
            && let Some(pick) = self.let_go(block)
            && !self.is_untracked()
        {
            self.estimate(block.tally, pick, |sums| sums.frees.add(pick, 1.0));
        }
    }
}
