//! One inspected program: the blocks that it has from libc, and where its threads keep their data.
//!
//! The ledger has the table of live blocks. This keeps only the blocks for which that table is not the
//! whole truth. A block is such an exception for a moment when it is allocated and when it is freed, because
//! the shim reports it before the ledger counts it, and gives it up after the ledger has.

use std::num::NonZeroU64;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::identity::Identity;
use super::watcher::Watcher;
use crate::collect::event::{Address, ProcessId, ThreadId};
use crate::collect::ledger::{HeldBlock, Ledger, TallyId};

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct HeapBlock {
    pub size: u64,
    /// `None` for a block that the recording does not count, such as C's beside a `LockedAllocator`.
    pub tally: Option<TallyId>,
    /// How many of its bytes count for the tally.
    pub bytes: u64,
    /// If its use is followed, how many bytes it stands for.
    pub weight: Option<NonZeroU64>,
    pub is_zeroed: bool,
    /// Chance decided whether its use is followed.
    pub is_sampled: bool,
    /// Rust is reallocating it, perhaps by a copy and a free. This size is then not its final one.
    pub is_outgrown: bool,
}

impl From<HeldBlock> for HeapBlock {
    fn from(HeldBlock { bytes, tally, .. }: HeldBlock) -> Self {
        let (weight, is_zeroed, is_outgrown) = Default::default();
        Self { size: bytes, tally: Some(tally), bytes, weight, is_zeroed, is_sampled: true, is_outgrown }
    }
}

/// Where a thread keeps its stack and its thread-locals.
pub struct ThreadMemory {
    pub id: ThreadId,
    pub stack_top: u64,
    pub program_tls: Option<NonZeroU64>,
    pub shim_tls: Range<u64>,
}

pub struct Heap {
    pub identity: Identity,
    /// The process entry under which the ledger now lists the program's blocks.
    pub process: ProcessId,
    /// These overrule the ledger. `None` stands for a block that it lists, and that libc has taken back.
    exceptions: FxHashMap<u64, Option<HeapBlock>>,
    /// Blocks that are inside `realloc`, and whose bytes may be at either address.
    pub moving: Vec<(ThreadId, u64, Option<HeapBlock>)>,
    /// Keyed by the thread's descriptor, which libc gives to a later thread together with the stack.
    pub threads: FxHashMap<u64, ThreadMemory>,
    /// `None` if the use of its blocks cannot be followed.
    pub watcher: Option<Watcher>,
    /// The recording has blocks that did not come straight from `malloc`.
    pub has_foreign_blocks: bool,
}

impl Heap {
    pub fn new(identity: Identity, process: ProcessId, watcher: Option<Watcher>) -> Self {
        let (exceptions, moving, threads) = Default::default();
        Self { identity, process, exceptions, moving, threads, watcher, has_foreign_blocks: false }
    }

    fn listed(&self, ledger: &Ledger, pointer: u64) -> Option<HeapBlock> {
        ledger.block_at(self.process, Address::new(pointer)?).map(HeapBlock::from)
    }

    /// Every block that the program has from libc, with its address.
    pub fn blocks(&self, ledger: &Ledger) -> impl Iterator<Item = (u64, HeapBlock)> {
        let listed = ledger.held_by(self.process).map(|block| (block.address.get(), block.into()));
        let exceptions = self.exceptions.iter().filter_map(|(&pointer, &block)| Some((pointer, block?)));
        listed.filter(|(pointer, _)| !self.exceptions.contains_key(pointer)).chain(exceptions)
    }

    /// Adds a block that libc has just handed out.
    pub fn insert(&mut self, pointer: u64, block: HeapBlock) {
        self.exceptions.insert(pointer, Some(block));
    }

    /// Removes a block that libc has taken back.
    pub fn remove(&mut self, ledger: &Ledger, pointer: u64) -> Option<HeapBlock> {
        match self.listed(ledger, pointer) {
            listed @ Some(_) => self.exceptions.insert(pointer, None).unwrap_or(listed),
            None => self.exceptions.remove(&pointer)?,
        }
    }

    /// Keeps a block whatever the ledger does with it next.
    pub fn keep(&mut self, ledger: &Ledger, pointer: u64) -> Option<&mut HeapBlock> {
        if let Some(listed) = self.listed(ledger, pointer) {
            self.exceptions.entry(pointer).or_insert(Some(listed));
        }
        self.exceptions.get_mut(&pointer)?.as_mut()
    }

    /// Joins a block from libc with the ledger's, which has just counted an allocation of `size` bytes there.
    pub fn join(&mut self, ledger: &Ledger, pointer: u64, size: u64) -> Option<HeapBlock> {
        /// `pvalloc` rounds a size up to a page.
        const MAX_PAGE_BYTES: u64 = 64 << 10;
        let listed = self.listed(ledger, pointer);
        let is_it = |it: &&mut HeapBlock| {
            it.size == size || it.size.is_multiple_of(4096) && it.size.abs_diff(size) < MAX_PAGE_BYTES
        };
        let Some(block) = self.exceptions.get_mut(&pointer).and_then(Option::as_mut).filter(is_it) else {
            self.has_foreign_blocks = true;
            return None;
        };
        let listed = listed?;
        (block.tally, block.bytes) = (listed.tally, listed.bytes);
        let block = *block;
        if listed == (HeapBlock { is_sampled: true, ..block }) {
            self.exceptions.remove(&pointer);
        }
        Some(block)
    }

    /// A `LockedAllocator` has taken over, and the ledger lists further blocks under a new `process` entry.
    pub fn hand_over(&mut self, ledger: &Ledger, process: ProcessId) {
        self.exceptions = self.blocks(ledger).map(|(pointer, block)| (pointer, Some(block))).collect();
        self.process = process;
    }

    /// Ends a thread's reallocation, and returns the old block with its address.
    pub fn stop_moving(&mut self, thread: ThreadId) -> Option<(u64, HeapBlock)> {
        let (_, pointer, block) = self.moving.remove(self.moving.iter().rposition(|it| it.0 == thread)?);
        Some((pointer, block?))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;
    use crate::collect::event::{Block, Op, RawStack};
    use crate::collect::ledger::AccountId;

    proptest! {
        #![proptest_config(crate::support::testing::seeded())]

        /// A block may be zeroed, and the ledger may miss its allocation or its free.
        #[test]
        fn the_ledger_and_the_exceptions_give_the_blocks_that_libc_has_handed_out(
            steps in proptest::collection::vec((1..12_u64, 1..99_u64, any::<bool>(), 0..4), 0..200),
        ) {
            let (identity, process) = (Identity { pid: 1, address: 0, value: 0 }, ProcessId(0));
            let (mut heap, mut ledger, mut model) = (Heap::new(identity, process, None), Ledger::default(), BTreeMap::new());
            let count = |ledger: &mut Ledger, op| ledger.apply(ThreadId(0), process, &[op], &mut |_| (AccountId(1), Default::default()));
            for (pointer, size, is_zeroed, dice) in steps {
                let is_counted = dice > 0;
                if let Some(expected) = model.remove(&pointer) {
                    if is_counted {
                        heap.keep(&ledger, pointer);
                        count(&mut ledger, Op::Free { stack: RawStack::NONE, address: Address::new(pointer) });
                        prop_assert!(heap.blocks(&ledger).any(|(at, _)| at == pointer));
                    }
                    prop_assert_eq!(heap.remove(&ledger, pointer).map(|it| (it.size, it.is_zeroed, it.tally.is_some())), Some(expected));
                } else {
                    let (tally, weight, bytes, is_sampled, is_outgrown) = Default::default();
                    heap.insert(pointer, HeapBlock { size, tally, bytes, weight, is_zeroed, is_sampled, is_outgrown });
                    if is_counted {
                        count(&mut ledger, Op::Alloc { stack: RawStack::NONE, block: Block::at(pointer, size) });
                        heap.join(&ledger, pointer, size);
                        prop_assert_eq!(heap.exceptions.contains_key(&pointer), is_zeroed);
                    }
                    model.insert(pointer, (size, is_zeroed, is_counted));
                }
                let mut blocks = Vec::from_iter(heap.blocks(&ledger).map(|(at, it)| (at, (it.size, it.is_zeroed, it.tally.is_some()))));
                blocks.sort();
                prop_assert_eq!(blocks, Vec::from_iter(model.clone()));
            }
        }
    }
}
