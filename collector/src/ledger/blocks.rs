//! The live blocks of one process.
//!
//! A probe reports a reallocation after the call, and by then another thread may have been given
//! the old address and reported that. The old block is then set aside until its thread reports.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasherDefault, Hasher};

use crate::event::{Event, ThreadId};

/// More than there are threads inside `realloc` at one time. Older entries are blocks whose free
/// was not recorded.
const MAX_DISPLACED: usize = 1024;

#[derive(Clone, Copy, Debug)]
pub struct Block {
    pub size: u64,
    /// Its account's operation that made it.
    pub born: u64,
    pub tally: u32,
    /// The repeat of the innermost region around its allocation, or 0.
    pub repeat: u32,
    pub growth_steps: u32,
}

struct Displaced {
    pointer: u64,
    block: Block,
    by: ThreadId,
    at_event: u64,
}

/// Keeps blocks that are neighbours in the heap near each other in the table. Programs allocate and
/// free in runs, so this spares most cache misses.
#[derive(Default)]
struct NearHasher(u64);

impl Hasher for NearHasher {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.0 = self.0 << 8 | u64::from(byte));
    }

    #[inline(always)]
    fn write_u64(&mut self, pointer: u64) {
        self.0 = pointer;
    }

    /// The table takes its bucket from the low bits, and a tag from the top seven.
    #[inline(always)]
    fn finish(&self) -> u64 {
        let scatter = |value: u64| value.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let bucket = (scatter(self.0 >> 11) >> 32) + (self.0 >> 6 & 31);
        scatter(self.0) >> 57 << 57 | bucket
    }
}

#[derive(Default)]
pub struct Blocks {
    live: HashMap<u64, Block, BuildHasherDefault<NearHasher>>,
    displaced: VecDeque<Displaced>,
}

impl Blocks {
    #[inline]
    pub fn insert(&mut self, pointer: u64, block: Block, by: ThreadId, at_event: u64) {
        if let Some(block) = self.live.insert(pointer, block) {
            if self.displaced.len() == MAX_DISPLACED {
                self.displaced.pop_front();
            }
            self.displaced.push_back(Displaced { pointer, block, by, at_event });
        }
    }

    #[inline]
    pub fn remove(&mut self, pointer: u64) -> Option<Block> {
        self.live.remove(&pointer)
    }

    /// The block that a reallocation started from. A displaced one is the thread's only if the
    /// thread has been silent since, as it was inside the call all that time.
    pub fn remove_reallocated(&mut self, event: &Event, threads_previous_event: u64) -> Option<Block> {
        let is_its_block = |displaced: &Displaced| {
            displaced.pointer == event.old_pointer
                && displaced.by != event.thread
                && displaced.at_event > threads_previous_event
                && (event.old_size == 0 || event.old_size == displaced.block.size)
        };
        match self.displaced.iter().position(is_its_block) {
            Some(index) => self.displaced.remove(index).map(|displaced| displaced.block),
            None => self.remove(event.old_pointer),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Block> {
        self.live.values()
    }
}
