//! Nests of regions, and which of their repeats are still open.

use std::num::NonZeroU32;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::collect::event::{RegionName, ThreadId};

/// A region within its outer regions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RegionPath(u32);

impl RegionPath {
    pub const NONE: Self = Self(0);

    pub fn index(self) -> u32 {
        self.0
    }
}

/// One passage through a region.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Repeat(NonZeroU32);

#[derive(Default)]
pub struct Regions {
    /// Entry `n` is path `n + 1`: its outer path and its name.
    paths: Vec<(RegionPath, RegionName)>,
    ids: FxHashMap<(RegionPath, RegionName), RegionPath>,
    entries: FxHashMap<(ThreadId, RegionPath), u64>,
    open: FxHashSet<Repeat>,
    latest: Option<Repeat>,
}

impl Regions {
    pub fn enter(&mut self, outer: RegionPath, name: RegionName, thread: ThreadId) -> (RegionPath, Repeat) {
        let path = *self.ids.entry((outer, name)).or_insert_with(|| {
            self.paths.push((outer, name));
            RegionPath(self.paths.len() as u32)
        });
        *self.entries.entry((thread, path)).or_default() += 1;
        let repeat =
            Repeat(self.latest.and_then(|latest| latest.0.checked_add(1)).unwrap_or(NonZeroU32::MIN));
        self.latest = Some(repeat);
        self.open.insert(repeat);
        (path, repeat)
    }

    pub fn exit(&mut self, repeat: Repeat) {
        self.open.remove(&repeat);
    }

    /// Whether any thread has ever entered one.
    pub fn are_used(&self) -> bool {
        self.latest.is_some()
    }

    #[inline(always)]
    pub fn has_ended(&self, repeat: Option<Repeat>) -> bool {
        repeat.is_some_and(|repeat| !self.open.contains(&repeat))
    }

    /// Outermost first.
    pub fn names(&self, mut path: RegionPath) -> Vec<RegionName> {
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

    /// How often each thread entered each region.
    pub fn repeats(&self) -> impl Iterator<Item = (ThreadId, RegionPath, u64)> {
        self.entries.iter().map(|(&(thread, path), &count)| (thread, path, count))
    }
}
