//! A hash table that never calls the global allocator. Keys are non-zero, and may repeat.

use std::mem::MaybeUninit;
use std::ptr::NonNull;

use crate::hook;

struct Slot<V> {
    /// 0 while the slot is empty.
    key: u64,
    value: MaybeUninit<V>,
}

/// Open addressing with linear probing, at most half full.
pub struct Map<V> {
    slots: NonNull<Slot<V>>,
    /// The number of slots, which is 0 or a power of two.
    capacity: usize,
    len: usize,
}

// SAFETY: a map owns its slots.
unsafe impl<V: Send> Send for Map<V> {}

/// A hash of `key` that is `bits` wide, for `bits` from 1 to 63.
#[inline(always)]
pub fn hash(key: u64, bits: u32) -> usize {
    // A multiplication alone leaves addresses with certain strides in long runs.
    let mixed = key.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ (mixed >> 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - bits)) as usize
}

impl<V> Map<V> {
    pub const fn new() -> Self {
        Self { slots: NonNull::dangling(), capacity: 0, len: 0 }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// The slot at `index`, which wraps around. The capacity must not be 0.
    #[inline(always)]
    fn slot(&self, index: usize) -> *mut Slot<V> {
        self.slots.as_ptr().wrapping_add(index & (self.capacity - 1))
    }

    /// The key in a slot, or 0. The capacity must not be 0.
    #[inline(always)]
    fn key_at(&self, index: usize) -> u64 {
        // SAFETY: `slot` points into the table, whose keys are always initialised.
        unsafe { (*self.slot(index)).key }
    }

    #[inline(always)]
    fn home(&self, key: u64) -> usize {
        hash(key, self.capacity.trailing_zeros())
    }

    fn position(&self, key: u64, is_wanted: impl Fn(&V) -> bool) -> Option<usize> {
        if self.len == 0 {
            return None;
        }
        let mut index = self.home(key);
        loop {
            match self.key_at(index) {
                0 => return None,
                // SAFETY: a slot with a key has a value.
                found if found == key && is_wanted(unsafe { self.value_at(index) }) => return Some(index),
                _ => index += 1,
            }
        }
    }

    /// # Safety
    /// The slot has a key.
    #[inline(always)]
    unsafe fn value_at(&self, index: usize) -> &V {
        // SAFETY: the slot has a key, so its value is initialised.
        unsafe { (*self.slot(index)).value.assume_init_ref() }
    }

    pub fn get(&mut self, key: u64) -> Option<&mut V> {
        let index = self.position(key, |_| true)?;
        // SAFETY: a slot with a key has a value.
        Some(unsafe { (*self.slot(index)).value.assume_init_mut() })
    }

    /// Adds an entry, even if the key has one. False if there is no memory for it.
    #[must_use]
    pub fn insert(&mut self, key: u64, value: V) -> bool {
        let has_room = key != 0 && (self.len < self.capacity / 2 || self.grow().is_some());
        if has_room {
            self.place(Slot { key, value: MaybeUninit::new(value) });
        }
        has_room
    }

    fn place(&mut self, slot: Slot<V>) {
        let mut index = self.home(slot.key);
        while self.key_at(index) != 0 {
            index += 1;
        }
        // SAFETY: `slot` points into the table.
        unsafe { self.slot(index).write(slot) };
        self.len += 1;
    }

    #[cold]
    fn grow(&mut self) -> Option<()> {
        let first = (2048 / size_of::<Slot<V>>()).next_power_of_two().max(4);
        let capacity = self.capacity.checked_mul(2)?.max(first);
        let slots = hook::map(capacity.checked_mul(size_of::<Slot<V>>())?)?.cast();
        let mut old = std::mem::replace(self, Self { slots, capacity, len: 0 });
        for index in (0..old.capacity).filter(|&index| old.key_at(index) != 0) {
            // SAFETY: each entry is moved once, and `old` is told below that it has none.
            self.place(unsafe { old.slot(index).read() });
        }
        old.len = 0;
        Some(())
    }

    /// Removes one of the key's entries that `is_wanted`.
    pub fn remove(&mut self, key: u64, is_wanted: impl Fn(&V) -> bool) -> Option<V> {
        let index = self.position(key, is_wanted)?;
        // SAFETY: `position` finds slots with keys.
        Some(unsafe { self.remove_at(index) })
    }

    /// Removes a slot's entry, and moves later ones of the same run back, so that no search meets a gap.
    ///
    /// # Safety
    /// The slot has a key.
    unsafe fn remove_at(&mut self, mut hole: usize) -> V {
        // SAFETY: the slot has a key, so its value is initialised. The slot is overwritten or emptied below.
        let value = unsafe { self.slot(hole).read().value.assume_init() };
        let mut next = hole + 1;
        while self.key_at(next) != 0 {
            let distance_from_home = next.wrapping_sub(self.home(self.key_at(next))) & (self.capacity - 1);
            if distance_from_home >= next - hole {
                // SAFETY: both are slots of the table, and the source becomes the hole.
                unsafe { self.slot(hole).write(self.slot(next).read()) };
                hole = next;
            }
            next += 1;
        }
        // SAFETY: `slot` points into the table.
        unsafe { (*self.slot(hole)).key = 0 };
        self.len -= 1;
        value
    }

    /// Removes the entries that `keep` refuses. It may be asked twice about one that it keeps.
    pub fn retain(&mut self, mut keep: impl FnMut(u64, &V) -> bool) {
        let mut index = 0;
        while self.len > 0 && index < self.capacity {
            let key = self.key_at(index);
            // SAFETY: the slot has a key.
            unsafe {
                if key != 0 && !keep(key, self.value_at(index)) {
                    drop(self.remove_at(index));
                } else {
                    index += 1;
                }
            }
        }
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        // SAFETY: only slots with keys are read.
        (0..self.capacity).filter(|&at| self.key_at(at) != 0).map(|at| unsafe { self.value_at(at) })
    }
}

impl<V> Drop for Map<V> {
    fn drop(&mut self) {
        if std::mem::needs_drop::<V>() {
            self.retain(|_, _| false);
        }
        if self.capacity > 0 {
            // SAFETY: `grow` asked for this many bytes, and nothing else points into them.
            unsafe { hook::unmap(self.slots.cast(), self.capacity * size_of::<Slot<V>>()) };
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn agrees_with_a_set_of_pairs() {
        for keys in [3, 50, 5000] {
            let (mut map, mut model) = (Map::new(), BTreeSet::new());
            for step in 1..20_000_u64 {
                let random = hash(step + keys, 63) as u64;
                let (key, value) = (1 + random % keys, random >> 20 & 7);
                if model.remove(&(key, value)) {
                    assert_eq!(map.remove(key, |found| *found == (key, value)), Some((key, value)));
                } else {
                    assert_eq!(map.remove(key, |found| *found == (key, value)), None);
                    assert!(map.insert(key, (key, value)) && model.insert((key, value)));
                }
                if step % 1000 == 0 {
                    map.retain(|_, found| found.1 != value);
                    model.retain(|found| found.1 != value);
                    assert_eq!(map.values().copied().collect::<BTreeSet<_>>(), model);
                }
                assert_eq!(map.len(), model.len());
            }
        }
    }
}
