//! A map from a live block's address to its entry, made for the order in which programs allocate.
//!
//! Neighbours in the heap are neighbours among the buckets, and blocks that were made one after the other
//! are neighbours among the entries. With a general hash map, the collector could not keep up with one
//! busy thread.

use super::vacancies::Vacancies;
use crate::collect::event::Address;
use crate::support::arch::prefetch;

/// The index that ends a bucket's chain of entries.
const NONE: u32 = u32::MAX;
/// One bucket serves 2 to this power of bytes, which is the size of glibc's smallest block.
const GRAIN_BITS: u32 = 5;
/// The most entries that are added at a time. It must be a power of two, as the number of buckets is.
const BATCH: u32 = 256;

#[derive(Clone, Copy)]
struct Entry<V> {
    /// `None` while the entry is unused.
    pointer: Option<Address>,
    /// The bucket's next entry.
    next: u32,
    value: V,
}

pub struct LiveMap<V> {
    /// The first entry of each bucket. The length is 0, or a power of two of at least twice the entries.
    buckets: Vec<u32>,
    entries: Vec<Entry<V>>,
    unused: Vacancies,
}

impl<V> Default for LiveMap<V> {
    fn default() -> Self {
        Self { buckets: Vec::new(), entries: Vec::new(), unused: Vacancies::default() }
    }
}

/// Consecutive addresses get consecutive buckets, wrapping around. Each turn around the table starts at
/// another bucket, so that blocks with a large power of two between them do not collide.
#[inline(always)]
fn bucket_of(pointer: u64, count: usize) -> usize {
    let (grain, mask) = (pointer >> GRAIN_BITS, count.wrapping_sub(1));
    // The turn's number is in the bits above the mask, so this is Fibonacci hashing of 32 bits.
    let start = (grain | mask as u64).wrapping_mul(0x61c8_8647) >> 32;
    (grain + start) as usize & mask
}

impl<V: Copy + Default> LiveMap<V> {
    #[inline(always)]
    pub fn has_buckets(&self) -> bool {
        !self.buckets.is_empty()
    }

    /// How many entries there is room for. That is at least the most that it has ever held, and not much more.
    pub fn room(&self) -> usize {
        self.entries.len()
    }

    /// Whether the map is so large that prefetching its entries saves more than it costs.
    pub fn is_large(&self) -> bool {
        self.entries.len() > 1 << 18
    }

    #[inline(always)]
    pub fn prefetch_bucket(&self, pointer: Address) {
        prefetch(self.buckets.as_ptr().wrapping_add(bucket_of(pointer.get(), self.buckets.len())));
    }

    #[inline(always)]
    pub fn prefetch_entry(&self, pointer: Address) {
        if let Some(&first) = self.buckets.get(bucket_of(pointer.get(), self.buckets.len())) {
            self.prefetch_at(std::hint::select_unpredictable(first == NONE, 0, first));
        }
    }

    /// Prefetches the entries that the next `count` insertions will take, unless others are freed first.
    pub fn prefetch_unused(&self, count: usize) {
        self.unused.upcoming().take(count).for_each(|index| self.prefetch_at(index));
    }

    #[inline(always)]
    fn prefetch_at(&self, index: u32) {
        let entry = self.entries.as_ptr().wrapping_add(index as usize);
        prefetch(entry);
        prefetch(entry.wrapping_add(1).wrapping_byte_sub(1));
    }

    /// Returns the value that `pointer` had before.
    #[inline(always)]
    pub fn insert(&mut self, pointer: Address, value: V) -> Option<V> {
        while !self.try_insert(pointer, value) {
            if let Some(old) = self.get_mut(pointer) {
                return Some(std::mem::replace(old, value));
            }
            self.make_room();
        }
        None
    }

    /// Returns false, and changes nothing, if the map already has `pointer` or has no room.
    #[inline(always)]
    pub fn try_insert(&mut self, pointer: Address, value: V) -> bool {
        let bucket = bucket_of(pointer.get(), self.buckets.len());
        let Some(first) = self.buckets.get_mut(bucket) else { return false };
        let mut index = *first;
        while let Some(entry) = self.entries.get(index as usize) {
            if entry.pointer == Some(pointer) {
                return false;
            }
            index = entry.next;
        }
        let Some(index) = self.unused.take() else { return false };
        let Some(entry) = self.entries.get_mut(index as usize) else { return false };
        *entry = Entry { pointer: Some(pointer), next: std::mem::replace(first, index), value };
        true
    }

    #[inline(always)]
    fn find(&self, pointer: Address) -> Option<usize> {
        let mut index = *self.buckets.get(bucket_of(pointer.get(), self.buckets.len()))? as usize;
        while self.entries.get(index)?.pointer != Some(pointer) {
            index = self.entries[index].next as usize;
        }
        Some(index)
    }

    pub fn get(&self, pointer: Address) -> Option<V> {
        self.find(pointer).map(|index| self.entries[index].value)
    }

    #[inline(always)]
    pub fn get_mut(&mut self, pointer: Address) -> Option<&mut V> {
        self.find(pointer).map(|index| &mut self.entries[index].value)
    }

    #[inline(always)]
    pub fn remove(&mut self, pointer: Address) -> Option<V> {
        self.remove_with(pointer, Some)
    }

    /// Leaves the value in the map if `take` gives `None` for it.
    #[inline(always)]
    pub fn remove_with<T>(&mut self, pointer: Address, take: impl FnOnce(V) -> Option<T>) -> Option<T> {
        let bucket = bucket_of(pointer.get(), self.buckets.len());
        let first = self.buckets.get_mut(bucket)?;
        let index = *first;
        let entry = self.entries.get_mut(index as usize)?;
        if entry.pointer == Some(pointer) {
            let taken = take(entry.value)?;
            (*first, entry.pointer) = (entry.next, None);
            self.unused.give_back(index);
            return Some(taken);
        }
        let (mut before, mut index) = (index, entry.next);
        while self.entries.get(index as usize)?.pointer != Some(pointer) {
            (before, index) = (index, self.entries[index as usize].next);
        }
        let [before, entry] = self.entries.get_disjoint_mut([before as usize, index as usize]).ok()?;
        let taken = take(entry.value)?;
        (before.next, entry.pointer) = (entry.next, None);
        self.unused.give_back(index);
        Some(taken)
    }

    #[inline(never)]
    fn make_room(&mut self) {
        if self.unused.restart() {
            return;
        }
        if self.entries.len() * 2 >= self.buckets.len() {
            self.buckets = vec![NONE; (self.buckets.len() * 4).max(64)];
            for (index, entry) in (0..).zip(&mut self.entries) {
                let Some(pointer) = entry.pointer else { continue };
                let bucket = bucket_of(pointer.get(), self.buckets.len());
                entry.next = std::mem::replace(&mut self.buckets[bucket], index);
            }
        }
        let count = self.entries.len() as u32;
        let count = count + count.clamp(4, BATCH);
        self.entries.resize(count as usize, Entry { pointer: None, next: NONE, value: V::default() });
        self.unused.extend_to(count);
    }

    pub fn iter(&self) -> impl Iterator<Item = (Address, &V)> {
        self.entries.iter().filter_map(|entry| Some((entry.pointer?, &entry.value)))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::{LiveMap, bucket_of};

    proptest! {
        #![proptest_config(crate::support::testing::seeded())]

        #[test]
        fn agrees_with_an_ordered_map(
            steps in proptest::collection::vec((1..200_u64, proptest::sample::select(&[0, 3, 12, 56][..]), 0..3), 0..900),
        ) {
            let (mut map, mut model) = (LiveMap::default(), BTreeMap::new());
            for (value, (number, shift, choice)) in steps.into_iter().enumerate() {
                let pointer = super::Address::new(number << shift).unwrap();
                prop_assert_eq!(map.get(pointer), model.get(&pointer).copied());
                if choice == 0 {
                    prop_assert_eq!(map.remove(pointer), model.remove(&pointer));
                } else {
                    prop_assert_eq!(map.insert(pointer, value), model.insert(pointer, value));
                }
            }
            prop_assert_eq!(map.iter().map(|(at, &value)| (at, value)).collect::<BTreeMap<_, _>>(), model);
        }
    }

    #[test]
    fn entries_are_used_again_in_whatever_order_blocks_are_freed() {
        const LIVE: u64 = 10_000;
        for stride in [0, 1, 7, LIVE - 1] {
            let (mut map, at) = (LiveMap::default(), |n| super::Address::new(16 + 16 * n).unwrap());
            let mut live = Vec::from_iter(0..LIVE);
            live.iter().for_each(|&n| _ = map.insert(at(n), n));
            for n in LIVE..20 * LIVE {
                let old = std::mem::replace(&mut live[(n * stride % LIVE) as usize], n);
                assert_eq!((map.remove(at(old)), map.insert(at(n), n)), (Some(old), None));
            }
            assert!(map.entries.len() as u64 <= LIVE * 8 / 7 + u64::from(super::BATCH), "stride {stride}");
        }
    }

    #[test]
    fn blocks_of_any_size_spread_over_the_buckets() {
        for stride in (5..33).flat_map(|bits| [1 << bits, (1 << bits) + 16, 3 << bits]) {
            let mut lengths = vec![0; 1 << 14];
            (0..1 << 13).for_each(|n| lengths[bucket_of(0x5555_0000_0000 + n * stride, 1 << 14)] += 1);
            assert!(lengths.iter().all(|&length| length <= 16), "stride {stride}");
        }
    }
}
