//! A hash table of words that takes its memory from `mmap`. It is a cache, so it may forget any entry. The
//! key 0 marks an empty place, and cannot be stored.

use std::ptr::NonNull;

use super::os::sys;

const FIRST_CAPACITY: usize = 256;
/// A full table of this size starts over: its entries can all be worked out again.
const MAX_CAPACITY: usize = 1 << 22;

/// All zeros is an empty table. `V` must be valid when zeroed too.
pub struct Table<V> {
    entries: Option<NonNull<(u64, V)>>,
    capacity: usize,
    used: usize,
}

/// A view that looks only at a key's first place, and so misses the few keys that a collision has moved on.
#[derive(Clone, Copy)]
pub struct FirstChoices<'a, V>(&'a [(u64, V)]);

impl<V: Copy> FirstChoices<'_, V> {
    /// The key 0 may give a value of all zeros.
    #[inline(always)]
    pub fn get(self, key: u64) -> Option<V> {
        // SAFETY: the length is a power of two, so the index is in bounds.
        let &(found, value) = unsafe { self.0.get_unchecked(key as usize & (self.0.len() - 1)) };
        (found == key).then_some(value)
    }
}

impl<V: Copy> Table<V> {
    #[inline(always)]
    pub fn first_choices(&self) -> Option<FirstChoices<'_, V>> {
        // SAFETY: the mapping holds that many entries.
        Some(FirstChoices(unsafe { std::slice::from_raw_parts(self.entries?.as_ptr(), self.capacity) }))
    }

    /// The entry that holds `key`, or the empty one where it would go.
    #[inline(always)]
    fn entry(&self, key: u64) -> Option<*mut (u64, V)> {
        let entries = self.entries?.as_ptr();
        // Return addresses and stack ids both vary enough in their low bits.
        let mut index = key as usize;
        loop {
            // SAFETY: the capacity is a power of two, so the index is in bounds.
            let (entry, found) = unsafe {
                let entry = entries.add(index & (self.capacity - 1));
                (entry, (*entry).0)
            };
            if found == key || found == 0 {
                return Some(entry);
            }
            index = index.wrapping_add(1);
        }
    }

    #[inline(always)]
    pub fn get(&self, key: u64) -> Option<V> {
        // SAFETY: `entry` points into the table.
        let (found, value) = unsafe { *self.entry(key)? };
        (found != 0).then_some(value)
    }

    /// Does nothing when there is no memory for it.
    pub fn insert(&mut self, key: u64, value: V) {
        if self.used * 4 >= self.capacity {
            self.grow();
        }
        if let Some(entry) = self.entry(key) {
            // SAFETY: `entry` points into the table.
            unsafe { entry.write((key, value)) };
            self.used += 1;
        }
    }

    fn grow(&mut self) {
        if self.capacity >= MAX_CAPACITY {
            self.clear();
        }
        let capacity = (self.capacity * 4).max(FIRST_CAPACITY);
        let entries = sys::map_populated(capacity * size_of::<(u64, V)>()).map(NonNull::cast);
        let capacity = if entries.is_some() { capacity } else { 0 };
        let mut old = std::mem::replace(self, Self { entries, capacity, used: 0 });
        if let Some(old_entries) = old.entries.filter(|_| entries.is_some()) {
            // SAFETY: the old mapping holds that many entries.
            let old_entries = unsafe { std::slice::from_raw_parts(old_entries.as_ptr(), old.capacity) };
            for &(key, value) in old_entries.iter().filter(|entry| entry.0 != 0) {
                self.insert(key, value);
            }
        }
        old.clear();
    }

    pub fn clear(&mut self) {
        if let Some(entries) = self.entries.take() {
            // SAFETY: the mapping is this table's, and is no longer reachable.
            unsafe { sys::unmap(entries.cast(), self.capacity * size_of::<(u64, V)>()) };
        }
        (self.capacity, self.used) = (0, 0);
    }
}
