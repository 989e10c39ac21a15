//! A set of address ranges that needs no lock.
//!
//! Each range is one word in a list, and is changed by compare-and-swap. Threads do not change the same
//! addresses at once, since the program would then race with itself.

use std::ops::Range;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};

use crate::recorder::os::sys::{self, Advice, PAGE_BYTES};

/// Four times as many mappings as the kernel allows a process by default.
const MAX_SLOTS: usize = 1 << 18;
/// A slot has a range's number of pages in this many low bits, and the number of its first page above them.
const LENGTH_BITS: u32 = 28;
const MAX_SLOT_BYTES: u64 = PAGE_BYTES << (LENGTH_BITS - 1);
/// The kernel hands out higher addresses only to a program that asks for them.
const ADDRESS_LIMIT: u64 = PAGE_BYTES << (u64::BITS - LENGTH_BITS);
const VACANT: u64 = 0;

fn pack(Range { start, end }: Range<u64>) -> u64 {
    if start < end { (start / PAGE_BYTES) << LENGTH_BITS | ((end - start) / PAGE_BYTES) } else { VACANT }
}

fn unpack(word: u64) -> Range<u64> {
    let start = (word >> LENGTH_BITS) * PAGE_BYTES;
    start..start + word % (1 << LENGTH_BITS) * PAGE_BYTES
}

fn common(a: &Range<u64>, b: &Range<u64>) -> Option<Range<u64>> {
    Some(a.start.max(b.start)..a.end.min(b.end)).filter(|range| !range.is_empty())
}

/// All ranges must start and end at pages.
pub struct Ranges {
    slots: AtomicPtr<AtomicU64>,
    /// How many slots have ever been used.
    used: AtomicUsize,
}

impl Ranges {
    pub const fn new() -> Self {
        Self { slots: AtomicPtr::new(null_mut()), used: AtomicUsize::new(0) }
    }

    fn slots(&self) -> &[AtomicU64] {
        let (used, slots) = (self.used.load(Acquire).min(MAX_SLOTS), self.slots.load(Acquire));
        // SAFETY: a list has `MAX_SLOTS` slots, is valid when zeroed, and is never unmapped.
        if slots.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(slots, used) } }
    }

    /// The parts of the set that lie in `range`, in no order.
    pub fn within(&self, range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        self.slots().iter().filter_map(move |slot| common(&unpack(slot.load(Relaxed)), &range))
    }

    /// Adds a range that is not in the set. Returns `None` if there is no room for it.
    pub fn insert(&self, mut range: Range<u64>) -> Option<()> {
        (range.end <= ADDRESS_LIMIT).then_some(())?;
        while !range.is_empty() {
            let end = range.end.min(range.start + MAX_SLOT_BYTES);
            self.join(range.start..end).or_else(|| self.occupy(range.start..end))?;
            range.start = end;
        }
        Some(())
    }

    /// Adds `range` to a neighbour, which keeps the list short.
    fn join(&self, range: Range<u64>) -> Option<()> {
        let joined = |word| {
            let old = unpack(word);
            let both = old.start.min(range.start)..old.end.max(range.end);
            let is_neighbour = word != VACANT && (old.end == range.start || range.end == old.start);
            (is_neighbour && both.end - both.start <= MAX_SLOT_BYTES).then(|| pack(both))
        };
        self.slots().iter().any(|slot| slot.fetch_update(Relaxed, Relaxed, joined).is_ok()).then_some(())
    }

    fn occupy(&self, range: Range<u64>) -> Option<()> {
        if self.slots.load(Acquire).is_null() {
            sys::map_once(&self.slots, MAX_SLOTS * size_of::<u64>(), Advice::NoHugePages)?;
        }
        let word = pack(range);
        let takes = |slot: &AtomicU64| {
            slot.load(Relaxed) == VACANT && slot.compare_exchange(VACANT, word, Relaxed, Relaxed).is_ok()
        };
        while !self.slots().iter().rev().any(takes) {
            (self.used.fetch_add(1, Relaxed) < MAX_SLOTS).then_some(())?;
        }
        Some(())
    }

    /// Returns `None` if that splits a range, and there is no room for its second part.
    pub fn remove(&self, range: Range<u64>) -> Option<()> {
        let mut outcome = Some(());
        for slot in self.slots() {
            // The part behind `range` gets a slot of its own first. Another thread, which unmaps or looks at
            // that part, must not find it missing.
            loop {
                let word = slot.load(Relaxed);
                let old = unpack(word);
                let Some(gone) = common(&old, &range) else { break };
                let (before, behind) = (old.start..gone.start, gone.end..old.end);
                let is_split = !before.is_empty() && !behind.is_empty();
                if is_split {
                    outcome = outcome.and(self.occupy(behind.clone()));
                }
                let kept = if before.is_empty() { behind } else { before };
                if slot.compare_exchange(word, pack(kept), Relaxed, Relaxed).is_ok() {
                    break;
                }
            }
        }
        outcome
    }
}

#[test]
fn the_set_holds_the_pages_that_were_inserted_and_not_removed() {
    use crate::recorder::wire::description::mix;
    let (set, mut model) = (Ranges::new(), [false; 96]);
    for step in 0..5000 {
        let dice = mix(step, 1) as usize;
        let pages = dice % 64..dice % 64 + dice / 64 % 32;
        let range = pages.start as u64 * PAGE_BYTES..pages.end as u64 * PAGE_BYTES;
        set.remove(range.clone()).unwrap();
        let inserts = (dice / 2048).is_multiple_of(2);
        if inserts {
            set.insert(range).unwrap();
        }
        model[pages].fill(inserts);
        let mut found = [0; 96];
        let addresses = set.within(0..u64::MAX).flat_map(|range| range.step_by(PAGE_BYTES as usize));
        addresses.for_each(|address| found[(address / PAGE_BYTES) as usize] += 1);
        assert_eq!(found, model.map(u8::from), "step {step}");
    }
    set.insert(1 << 40..1 << 44).unwrap();
    assert_eq!(set.within(1 << 30..u64::MAX).map(|it| it.end - it.start).sum::<u64>(), 15 << 40);
}
