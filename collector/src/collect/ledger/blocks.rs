//! The live blocks of one process.
//!
//! A probe reports a reallocation after the call, and by then another thread may have been given
//! the old address and reported that. The old block is then set aside until its thread reports.

use std::collections::VecDeque;

use super::live::LiveMap;
use crate::collect::event::{Event, ThreadId};

/// More than there are threads inside `realloc` at one time. Older entries are blocks whose free
/// was not recorded.
const MAX_DISPLACED: usize = 1024;

/// Packed, so that its entry in the map takes 40 bytes.
#[derive(Clone, Copy, Debug, Default)]
#[repr(Rust, packed(4))]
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

#[derive(Default)]
pub struct Blocks {
    live: LiveMap<Block>,
    displaced: VecDeque<Displaced>,
}

impl Blocks {
    #[inline(always)]
    pub fn insert(&mut self, pointer: u64, block: Block, by: ThreadId, at_event: u64) {
        if let Some(block) = self.live.insert(pointer, block) {
            self.set_aside(Displaced { pointer, block, by, at_event });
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
    pub fn remove(&mut self, pointer: u64) -> Option<Block> {
        self.live.remove(pointer)
    }

    /// The block that a reallocation started from. A displaced one is the thread's only if the
    /// thread has been silent since, as it was inside the call all that time.
    pub fn remove_reallocated(&mut self, event: &Event, threads_previous_event: u64) -> Option<Block> {
        let is_its_block = |displaced: &Displaced| {
            displaced.pointer == event.old_pointer
                && displaced.by != event.thread
                && displaced.at_event > threads_previous_event
                && (event.old_size == 0 || event.old_size == { displaced.block.size })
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
