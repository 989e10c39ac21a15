//! The entries of ordinary allocator calls, decoded as the sink takes them.

use std::slice;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::collect::event::{Address, Block, Call, NumberedStack, RawStack, Release};
use crate::collect::source::wire::entry::{Compact, Entry, Frequent, StackIndex};
use crate::support::arch::rarely;

#[inline(always)]
pub fn starts_compact(words: &[AtomicU64]) -> bool {
    words.first().is_some_and(|first| Compact::decode(first.load(Relaxed)).is_some())
}

/// The calls at the front of `words`. It stops before any other entry, before a damaged one, and before a
/// reallocation that has failed or whose end is not there yet.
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

    #[inline(always)]
    fn stack(&self, StackIndex(number): StackIndex) -> Option<NumberedStack> {
        Some(NumberedStack { stack: *self.stacks.get(number as usize)?, number })
    }

    /// Reads a call whose first entry is in the general form, and starts with the word `first`.
    #[inline(always)]
    fn general_call(&self, first: u64, words: &mut slice::Iter<AtomicU64>) -> Option<Call> {
        if let Some(Entry::Releasing { pointer, size, new_size, is_rounded }) =
            take::<3>(Frequent::Releasing, first, words)
        {
            return Some(Call::Release(Release { block: Block::at(pointer, size)?, new_size, is_rounded }));
        }
        let Entry::ReallocStart { old: started } = take::<1>(Frequent::ReallocStart, first, words)? else {
            return None;
        };
        match take::<5>(Frequent::Realloc, self.first_word(words)?, words)? {
            Entry::Realloc { pointer: Some(address), size, stack, old, old_size } if old == started => {
                let (stack, old) = (self.stack(stack)?, Address::new(old)?);
                Some(Call::Realloc { stack, block: Block { address, size }, old, old_size })
            }
            _ => None,
        }
    }
}

/// If `first` starts an entry of this kind, takes the rest of that entry from `words`.
#[inline(always)]
fn take<const FIELDS: usize>(
    kind: Frequent,
    first: u64,
    words: &mut slice::Iter<AtomicU64>,
) -> Option<Entry> {
    let (fields, rest) = words.as_slice().split_first_chunk::<FIELDS>()?;
    let entry = kind.decode(first, fields.each_ref().map(|field| field.load(Relaxed)))?;
    *words = rest.iter();
    Some(entry)
}

impl Iterator for CompactCalls<'_, '_> {
    type Item = Call;

    #[inline(always)]
    fn next(&mut self) -> Option<Call> {
        let mut words = self.words.clone();
        let first = self.first_word(&mut words)?;
        let call = match Compact::decode(first) {
            Some(Compact::Free { pointer }) => Call::Free { address: Address::new(pointer)? },
            Some(Compact::Alloc { size, stack }) => {
                let (block, stack) = (Block::at(words.next()?.load(Relaxed), size)?, self.stack(stack)?);
                self.words = words.clone();
                match self.first_word(&mut words).and_then(Compact::decode) {
                    Some(Compact::Free { pointer }) if pointer == block.address.get() => {
                        Call::AllocAndFree { stack, block }
                    }
                    _ => return Some(Call::Alloc { stack, block }),
                }
            }
            Some(Compact::Time(_)) => return None,
            None => {
                rarely();
                self.general_call(first, &mut words)?
            }
        };
        self.words = words;
        Some(call)
    }
}

#[test]
fn a_reallocation_is_one_call_only_if_its_successful_end_follows_in_time() {
    use crate::collect::event::Op;

    let words_of = |entry: Entry| entry.encode(<[u64]>::to_vec);
    let end = |pointer, old| {
        words_of(Entry::Realloc {
            pointer: Address::new(pointer),
            size: 9,
            stack: StackIndex(0),
            old,
            old_size: None,
        })
    };
    let time = |time| Compact::time(time).unwrap().to_vec();
    let (old, stack) = (Address::new(16).unwrap(), RawStack(7));
    let whole = [Op::ReallocStart { old }, Op::realloc_end(stack, Block::at(32, 9), old, None)];
    for (rest, is_whole) in [
        (end(32, 16), true),
        ([time(5), end(32, 16)].concat(), true),
        ([time(6), end(32, 16)].concat(), false),
        (end(0, 16), false),
        (end(32, 48), false),
        (end(32, 16)[..5].to_vec(), false),
        (Vec::new(), false),
    ] {
        let words = [words_of(Entry::ReallocStart { old: 16 }), rest].concat();
        let words = Vec::from_iter(words.into_iter().map(AtomicU64::new));
        let mut calls = CompactCalls { words: words.iter(), stacks: &[stack], limit: 5 };
        let ops = Vec::from_iter(calls.by_ref().flat_map(Call::ops));
        let expected = if is_whole { (&whole[..], 0) } else { (&[][..], words.len()) };
        assert_eq!((&ops[..], calls.words.len()), expected);
    }
}
