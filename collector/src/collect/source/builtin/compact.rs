//! Compact allocations and frees, decoded as the sink takes them.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::collect::event::{Address, Block, Call, NumberedStack, RawStack};
use crate::collect::source::wire::entry::Compact;

/// It ends before any other entry, one that makes no sense included.
#[derive(Clone)]
pub struct CompactCalls<'w, 's> {
    pub words: &'w [AtomicU64],
    /// By index.
    pub stacks: &'s [RawStack],
    /// Times up to this are passed over, since no other stream has an entry before it.
    pub limit: u64,
}

impl CompactCalls<'_, '_> {
    /// Whether the first entry is compact.
    #[inline(always)]
    pub fn may_have_any(&self) -> bool {
        self.words.first().is_some_and(|first| Compact::decode(first.load(Relaxed)).is_some())
    }

    /// Takes the next call too, if that is the free of `block`.
    #[inline(always)]
    fn take_free_of(&mut self, block: Block) -> bool {
        let mut words = self.words;
        while let Some(word) = words.split_off_first() {
            match Compact::decode(word.load(Relaxed)) {
                Some(Compact::Free { pointer }) if pointer == block.address.get() => {
                    self.words = words;
                    return true;
                }
                Some(Compact::Time(time)) if time <= self.limit => {}
                _ => break,
            }
        }
        false
    }
}

impl Iterator for CompactCalls<'_, '_> {
    type Item = Call;

    #[inline(always)]
    fn next(&mut self) -> Option<Call> {
        loop {
            let (first, rest) = self.words.split_first()?;
            match Compact::decode(first.load(Relaxed))? {
                Compact::Free { pointer } => {
                    let address = Address::new(pointer)?;
                    self.words = rest;
                    return Some(Call::Free { address });
                }
                Compact::Alloc { size, stack } => {
                    let (pointer, rest) = rest.split_first()?;
                    let block = Block::at(pointer.load(Relaxed), size)?;
                    let stack = NumberedStack { stack: *self.stacks.get(stack.0 as usize)?, number: stack.0 };
                    self.words = rest;
                    return Some(match self.take_free_of(block) {
                        true => Call::AllocAndFree { stack, block },
                        false => Call::Alloc { stack, block },
                    });
                }
                Compact::Time(time) if time <= self.limit => self.words = rest,
                Compact::Time(_) => return None,
            }
        }
    }
}
