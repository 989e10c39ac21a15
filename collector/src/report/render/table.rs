//! A list in which each distinct value is stored once, and referred to by its index.

use std::hash::Hash;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use serde::{Serialize, Serializer};

/// Values are numbered in the order of their first insertion.
pub struct Table<T>(IndexSet<T, FxBuildHasher>);

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self(IndexSet::default())
    }
}

impl<T: Eq + Hash> Table<T> {
    pub fn insert(&mut self, value: T) -> u32 {
        self.0.insert_full(value).0 as u32
    }

    pub fn len(&self) -> u32 {
        self.0.len() as u32
    }

    pub fn values(&self) -> Vec<&T> {
        self.0.iter().collect()
    }
}

impl Table<String> {
    /// Like [`Self::insert`], but copies the text only if it is new.
    pub fn insert_copy(&mut self, text: &str) -> u32 {
        self.0.get_index_of(text).map_or_else(|| self.insert(text.to_owned()), |index| index as u32)
    }
}

impl<T: Serialize> Serialize for Table<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(&self.0)
    }
}
