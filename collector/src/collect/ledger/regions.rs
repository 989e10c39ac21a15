//! Nests of regions, and which of their repeats are still open.

use rustc_hash::{FxHashMap, FxHashSet};

use super::AccountId;
use crate::collect::event::ThreadId;

/// A region within its outer regions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RegionPath(u32);

impl RegionPath {
    pub const NONE: Self = Self(0);
}

#[derive(Default)]
pub struct Regions {
    /// Entry `n` is path `n + 1`: its outer path and its name's index.
    paths: Vec<(RegionPath, u32)>,
    ids: FxHashMap<(RegionPath, u32), RegionPath>,
    entries: FxHashMap<(ThreadId, RegionPath), u64>,
    open: FxHashSet<u32>,
    latest_repeat: u32,
}

impl Regions {
    /// Returns the region's path and a number for this repeat, which is never 0.
    pub fn enter(&mut self, outer: RegionPath, name: u32, thread: ThreadId) -> (RegionPath, u32) {
        let path = *self.ids.entry((outer, name)).or_insert_with(|| {
            self.paths.push((outer, name));
            RegionPath(self.paths.len() as u32)
        });
        *self.entries.entry((thread, path)).or_default() += 1;
        self.latest_repeat = self.latest_repeat.checked_add(1).unwrap_or(1);
        self.open.insert(self.latest_repeat);
        (path, self.latest_repeat)
    }

    pub fn exit(&mut self, repeat: u32) {
        self.open.remove(&repeat);
    }

    #[inline]
    pub fn has_ended(&self, repeat: u32) -> bool {
        repeat != 0 && !self.open.contains(&repeat)
    }

    /// The indexes of a path's names, outermost first.
    pub fn names(&self, mut path: RegionPath) -> Vec<u32> {
        let mut names = Vec::new();
        while let Some(&(outer, name)) =
            path.0.checked_sub(1).and_then(|index| self.paths.get(index as usize))
        {
            names.push(name);
            path = outer;
        }
        names.reverse();
        names
    }

    /// How often each account's threads entered each region.
    pub fn repeats(
        &self,
        account_of: impl Fn(ThreadId) -> Option<AccountId>,
    ) -> FxHashMap<(AccountId, RegionPath), u64> {
        let mut repeats = FxHashMap::default();
        for (&(thread, path), &count) in &self.entries {
            if let Some(account) = account_of(thread) {
                *repeats.entry((account, path)).or_default() += count;
            }
        }
        repeats
    }
}
