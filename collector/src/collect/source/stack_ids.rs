//! The stacks that one process has described, by the ids that it gave them.
//!
//! A lookup by hash misses the cache when there are many. But a stack is mostly followed by the same
//! one as last time, which lies next to it, so that one is tried first.

use rustc_hash::FxHashMap;

use crate::collect::event::RawStack;

struct Entry {
    id: u64,
    stack: RawStack,
    /// The index of the entry that was last asked for after this one.
    next: u32,
}

#[derive(Default)]
pub struct StackIds {
    entries: Vec<Entry>,
    indexes: FxHashMap<u64, u32>,
    latest: u32,
}

impl StackIds {
    pub fn insert(&mut self, id: u64, stack: RawStack) {
        let index = *self.indexes.entry(id).or_insert_with(|| {
            self.entries.push(Entry { id, stack, next: 0 });
            self.entries.len() as u32 - 1
        });
        self.entries[index as usize].stack = stack;
    }

    #[inline(always)]
    pub fn get(&mut self, id: u64) -> Option<RawStack> {
        let mut index = self.entries.get(self.latest as usize)?.next;
        if self.entries[index as usize].id != id {
            index = *self.indexes.get(&id)?;
            self.entries[self.latest as usize].next = index;
        }
        self.latest = index;
        Some(self.entries[index as usize].stack)
    }
}
