//! Compact allocations and frees, decoded as the sink takes them.

use std::slice;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::collect::event::{Address, Block, Call, NumberedStack, RawStack};
use crate::collect::source::wire::entry::Compact;
use crate::support::arch::rarely;

#[inline(always)]
pub fn starts_compact(words: &[AtomicU64]) -> bool {
    words.first().is_some_and(|first| Compact::decode(first.load(Relaxed)).is_some())
}

/// The compact calls at the front of `words`. It stops before any other entry, and before a damaged one.
#[derive(Clone)]
pub struct CompactCalls<'w, 's> {
    pub words: slice::Iter<'w, AtomicU64>,
    /// The stream's stacks, by their index.
    pub stacks: &'s [RawStack],
    /// A time up to this is passed over, since no other stream has an entry before it.
    pub limit: u64,
}

impl CompactCalls<'_, '_> {
    /// The first word of the next entry, or of the one after if that is a time to pass over.
    #[inline(always)]
    fn first_word(&self, words: &mut slice::Iter<AtomicU64>) -> Option<u64> {
        let word = words.next()?.load(Relaxed);
        match Compact::decode(word) {
            Some(Compact::Time(time)) => {
                rarely();
                words.next().filter(|_| time <= self.limit).map(|word| word.load(Relaxed))
            }
            _ => Some(word),
        }
    }
}

impl Iterator for CompactCalls<'_, '_> {
    type Item = Call;

    #[inline(always)]
    fn next(&mut self) -> Option<Call> {
        let mut words = self.words.clone();
        let call = match Compact::decode(self.first_word(&mut words)?)? {
            Compact::Free { pointer } => Call::Free { address: Address::new(pointer)? },
            Compact::Alloc { size, stack } => {
                let block = Block::at(words.next()?.load(Relaxed), size)?;
                let stack = NumberedStack { stack: *self.stacks.get(stack.0 as usize)?, number: stack.0 };
                self.words = words.clone();
                match self.first_word(&mut words).and_then(Compact::decode) {
                    Some(Compact::Free { pointer }) if pointer == block.address.get() => {
                        Call::AllocAndFree { stack, block }
                    }
                    _ => return Some(Call::Alloc { stack, block }),
                }
            }
            Compact::Time(_) => return None,
        };
        self.words = words;
        Some(call)
    }
}
