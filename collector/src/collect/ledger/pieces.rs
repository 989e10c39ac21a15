//! A map from address ranges to values, in which any part of a range can be taken out.

use std::collections::BTreeMap;
use std::ops::Range;

/// The ranges never overlap, and none is empty.
#[derive(Clone)]
pub struct Pieces<T>(BTreeMap<u64, (u64, T)>);

impl<T> Default for Pieces<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: Copy + PartialEq> Pieces<T> {
    pub fn iter(&self) -> impl Iterator<Item = (Range<u64>, T)> {
        self.0.iter().map(|(&start, &(end, value))| (start..end, value))
    }

    /// Makes `address` the start of a piece, if it is inside one.
    fn split(&mut self, address: u64) {
        if let Some((_, (end, value))) =
            self.0.range_mut(..address).next_back().filter(|(_, it)| it.0 > address)
        {
            let behind = (std::mem::replace(end, address), *value);
            self.0.insert(address, behind);
        }
    }

    /// Removes all that lies in `range`, and returns it in the order of its addresses.
    pub fn take(&mut self, range: Range<u64>) -> Vec<(Range<u64>, T)> {
        if range.is_empty() {
            return Vec::new();
        }
        self.split(range.start);
        self.split(range.end);
        self.0.extract_if(range, |_, _| true).map(|(start, (end, value))| (start..end, value)).collect()
    }

    /// Adds a piece where there is none, and joins it with its neighbours if they have the same value.
    pub fn put(&mut self, Range { mut start, mut end }: Range<u64>, value: T) {
        if start >= end {
            return;
        }
        if let Some(&(next_end, _)) = self.0.get(&end).filter(|next| next.1 == value) {
            self.0.remove(&std::mem::replace(&mut end, next_end));
        }
        if let Some((&earlier, _)) =
            self.0.range(..start).next_back().filter(|(_, it)| **it == (start, value))
        {
            start = earlier;
        }
        self.0.insert(start, (end, value));
    }
}
