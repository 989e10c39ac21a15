//! The table of one process's live blocks. The analyses ask this table, and keep only what it cannot know.
//!
//! A probe reports a reallocation after the call, and by then another thread may have been given
//! the old address and reported that. The old block is then set aside until its thread reports.

use std::collections::{BTreeMap, VecDeque};
use std::num::NonZeroU64;

use rustc_hash::FxHashMap;

use super::chain::Chain;
use super::live_map::LiveMap;
use super::mapping_table::{Holder, Mappings};
use super::recent_frees::RecentFrees;
use super::regions::Repeat;
use super::tally::TallyId;
use crate::collect::event::{Address, ThreadId};

/// This exceeds the number of threads that can be inside `realloc` at one time. So a block that drops off
/// the list is one whose free was not recorded.
const MAX_DISPLACED: usize = 1024;

/// Packed, so that its entry in the map takes 40 bytes.
#[derive(Clone, Copy, Debug, Default)]
#[repr(Rust, packed(4))]
pub struct LiveBlock {
    /// The bytes that count for its account. That is its whole size, unless it is [`Shared`].
    pub bytes: u64,
    /// The number of the operation that made it, among those of its account.
    pub born: u64,
    pub tally: TallyId,
    /// The passage through the innermost region around its allocation.
    pub repeat: Option<Repeat>,
    pub chain: Chain,
}

impl LiveBlock {
    /// Tells this block from every other, even from a later one at the same address.
    #[inline(always)]
    pub fn identity(&self) -> (TallyId, u64) {
        (self.tally, self.born)
    }
}

/// A block that was resized both inside and outside its account.
#[derive(Clone, Copy)]
pub struct Shared {
    pub size: u64,
    /// The size that it reached outside the account. Only the bytes beyond that count.
    pub base: u64,
}

/// A block whose address another thread has reported as its own.
struct Displaced {
    address: Address,
    block: LiveBlock,
    by: ThreadId,
    in_run: u64,
}

#[derive(Default)]
pub struct Blocks {
    /// How many blocks the process has ever allocated.
    pub allocations: u64,
    pub live: LiveMap<LiveBlock>,
    pub recent: RecentFrees,
    /// How often a thread has freed one of a tally's blocks again.
    pub second_frees: BTreeMap<(ThreadId, TallyId), u64>,
    displaced: VecDeque<Displaced>,
    /// Keyed by [`LiveBlock::identity`].
    pub shared: FxHashMap<(TallyId, u64), Shared>,
    /// `None` until the process changes a mapping.
    pub mappings: Option<Box<Mappings>>,
}

impl Blocks {
    #[inline(always)]
    pub fn insert(&mut self, address: Address, block: LiveBlock, by: ThreadId, in_run: u64) {
        if let Some(block) = self.live.insert(address, block) {
            self.set_aside(Displaced { address, block, by, in_run });
        }
    }

    #[cold]
    fn set_aside(&mut self, displaced: Displaced) {
        if self.displaced.len() == MAX_DISPLACED {
            self.displaced.pop_front();
        }
        self.displaced.push_back(displaced);
    }

    #[inline(always)]
    pub fn remove(&mut self, address: Address) -> Option<LiveBlock> {
        self.live.remove(address).inspect(|block| self.recent.add(address, block.tally))
    }

    /// Removes the block that a thread's reallocation started from. A displaced block can be that one
    /// only if the thread has reported nothing since, because it was inside `realloc` all that time.
    pub fn remove_reallocated(
        &mut self,
        old: Address,
        old_size: Option<NonZeroU64>,
        thread: ThreadId,
        silent_since: u64,
    ) -> Option<LiveBlock> {
        let is_its_block = |displaced: &Displaced| {
            displaced.address == old
                && displaced.by != thread
                && displaced.in_run > silent_since
                && old_size.is_none_or(|size| size.get() == self.size_of(displaced.block))
        };
        match self.displaced.iter().position(is_its_block) {
            Some(index) => self.displaced.remove(index).map(|displaced| displaced.block),
            None => self.remove(old),
        }
    }

    pub fn size_of(&self, block: LiveBlock) -> u64 {
        self.shared.get(&block.identity()).map_or(block.bytes, |shared| shared.size)
    }

    pub fn iter(&self) -> impl Iterator<Item = &LiveBlock> {
        self.live.iter().map(|(_, block)| block)
    }

    /// Each range of mapped memory that counts, with its start.
    pub fn mapped(&self) -> impl Iterator<Item = (u64, LiveBlock)> {
        self.mappings.iter().flat_map(|mappings| mappings.held()).map(
            |(range, Holder { tally, born, repeat })| {
                (
                    range.start,
                    LiveBlock {
                        bytes: range.end - range.start,
                        born,
                        tally,
                        repeat,
                        chain: Chain::default(),
                    },
                )
            },
        )
    }
}
