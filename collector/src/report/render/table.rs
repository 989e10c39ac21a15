//! A list in which each distinct value is stored once, and referred to by its index.

use std::hash::Hash;

use rustc_hash::FxHashMap;
use serde::{Serialize, Serializer};

/// Values are numbered in the order of their first insertion.
pub struct Table<T>(FxHashMap<T, u32>);

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<T: Eq + Hash> Table<T> {
    pub fn insert(&mut self, value: T) -> u32 {
        let next = self.len();
        *self.0.entry(value).or_insert(next)
    }

    pub fn len(&self) -> u32 {
        self.0.len() as u32
    }

    pub fn values(&self) -> Vec<&T> {
        let mut entries: Vec<_> = self.0.iter().collect();
        entries.sort_unstable_by_key(|&(_, index)| index);
        entries.into_iter().map(|(value, _)| value).collect()
    }
}

impl Table<String> {
    /// Like [`Self::insert`], but copies the text only if it is new.
    pub fn insert_copy(&mut self, text: &str) -> u32 {
        self.0.get(text).copied().unwrap_or_else(|| self.insert(text.to_owned()))
    }
}

impl<T: Eq + Hash + Serialize> Serialize for Table<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.values().serialize(serializer)
    }
}
