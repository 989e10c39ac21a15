//! Nests of regions, and which of their repeats are still open.
//!
//! A path is a list of names. A tail call adds a name to the innermost region's *chain*, which ends as a whole:
//!
//! ```text
//! region(a) region(b) replace(c) replace(d)     a, b c d
//! replace(c)                                    a, b c
//! exit, region(e)                               a, e
//! ```

use std::num::NonZeroU32;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::collect::event::{FutureId, RegionLabel, RegionName, ThreadId};

/// Tail calls among n functions can make n! chains. Past either limit, a new chain keeps its first
/// name and its last two.
const MAX_CHAIN: usize = 16;
const MAX_CHAINS: usize = 4096;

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

#[derive(Clone, Copy)]
struct Open {
    path: RegionPath,
    repeat: Repeat,
    future: Option<FutureId>,
}

/// The regions that one thread is in, outermost first.
#[derive(Default)]
pub struct Nest(Vec<Open>);

impl Nest {
    #[inline(always)]
    pub fn path(&self) -> RegionPath {
        self.0.last().map_or(RegionPath::NONE, |open| open.path)
    }

    #[inline(always)]
    pub fn repeat(&self) -> Option<Repeat> {
        self.0.last().map(|open| open.repeat)
    }
}

#[derive(Default)]
pub struct Regions {
    /// Each path's outer path and last name. Entry `n` is for path `n + 1`.
    paths: Vec<(RegionPath, RegionLabel)>,
    ids: FxHashMap<(RegionPath, RegionLabel), RegionPath>,
    /// How many of the paths end in a tail call.
    chains: usize,
    entries: FxHashMap<(ThreadId, RegionPath), u64>,
    open: FxHashSet<Repeat>,
    /// The regions of futures, between their polls.
    suspended: FxHashMap<FutureId, Open>,
    latest: Option<Repeat>,
}

impl Regions {
    fn path(&mut self, outer: RegionPath, name: RegionName, is_tail_call: bool) -> RegionPath {
        *self.ids.entry((outer, RegionLabel { name, is_tail_call })).or_insert_with_key(|&key| {
            self.paths.push(key);
            self.chains += usize::from(is_tail_call);
            RegionPath(self.paths.len() as u32)
        })
    }

    /// `path` and those around it, each with its last name.
    fn outwards(&self, path: RegionPath) -> impl Iterator<Item = (RegionPath, RegionLabel)> {
        let mut next = path;
        std::iter::from_fn(move || {
            let &(outer, label) = self.paths.get(next.0.checked_sub(1)? as usize)?;
            Some((std::mem::replace(&mut next, outer), label))
        })
    }

    /// Like [`Self::outwards`], but it stops at the start of the chain of tail calls that `path` ends in.
    fn chain(&self, path: RegionPath) -> impl Iterator<Item = (RegionPath, RegionLabel)> {
        let mut goes_on = true;
        self.outwards(path).take_while(move |(_, label)| std::mem::replace(&mut goes_on, label.is_tail_call))
    }

    fn start_repeat(&mut self, path: RegionPath, thread: ThreadId) -> Repeat {
        *self.entries.entry((thread, path)).or_default() += 1;
        let repeat =
            Repeat(self.latest.and_then(|latest| latest.0.checked_add(1)).unwrap_or(NonZeroU32::MIN));
        self.latest = Some(repeat);
        self.open.insert(repeat);
        repeat
    }

    /// Enters a region, or resumes that of a suspended future. A future that is not suspended is on its
    /// first poll, or was running before the recording.
    pub fn enter(&mut self, nest: &mut Nest, name: RegionName, future: Option<FutureId>, thread: ThreadId) {
        let open = match future.and_then(|future| self.suspended.remove(&future)) {
            Some(earlier) => {
                let path = self.moved(earlier.path, nest.path());
                if path != earlier.path {
                    *self.entries.entry((thread, path)).or_default() += 1;
                }
                Open { path, ..earlier }
            }
            None => {
                let path = self.path(nest.path(), name, false);
                Open { path, repeat: self.start_repeat(path, thread), future }
            }
        };
        nest.0.push(open);
    }

    /// The path that results if the last chain of `path` is moved inside `outer`.
    fn moved(&mut self, path: RegionPath, outer: RegionPath) -> RegionPath {
        let Some(&(before, label)) = self.paths.get((path.0 as usize).wrapping_sub(1)) else { return outer };
        let outer = if label.is_tail_call { self.moved(before, outer) } else { outer };
        self.path(outer, label.name, label.is_tail_call)
    }

    pub fn suspend(&mut self, nest: &mut Nest) {
        match nest.0.last().and_then(|open| open.future) {
            Some(future) => self.suspended.extend(nest.0.pop().map(|open| (future, open))),
            None => self.exit(nest),
        }
    }

    pub fn exit(&mut self, nest: &mut Nest) {
        if let Some(open) = nest.0.pop() {
            self.open.remove(&open.repeat);
        }
    }

    /// A tail call: the caller's repeat ends, and the callee's starts.
    pub fn replace(&mut self, nest: &mut Nest, name: RegionName, thread: ThreadId) {
        let Some(open) = nest.0.last_mut() else { return };
        self.open.remove(&open.repeat);
        open.path = self.tail_call(open.path, name);
        open.repeat = self.start_repeat(open.path, thread);
    }

    fn tail_call(&mut self, caller: RegionPath, name: RegionName) -> RegionPath {
        let earlier = self.chain(caller).find(|(_, label)| label.name == name).map(|(path, _)| path);
        let known = || self.ids.get(&(caller, RegionLabel { name, is_tail_call: true })).copied();
        if let Some(path) = earlier.or_else(known) {
            return path;
        }
        let chain: Vec<_> = self.chain(caller).collect();
        let caller = match chain[..] {
            [(_, last), .., (first, _)] if chain.len() >= MAX_CHAIN || self.chains >= MAX_CHAINS => {
                self.path(first, last.name, true)
            }
            _ => caller,
        };
        self.path(caller, name, true)
    }

    /// Whether any thread has ever entered a region.
    pub fn are_used(&self) -> bool {
        self.latest.is_some()
    }

    #[inline(always)]
    pub fn has_ended(&self, repeat: Option<Repeat>) -> bool {
        repeat.is_some_and(|repeat| !self.open.contains(&repeat))
    }

    /// The names of a path, outermost first.
    pub fn names(&self, path: RegionPath) -> Vec<RegionLabel> {
        let mut names: Vec<_> = self.outwards(path).map(|(_, label)| label).collect();
        names.reverse();
        names
    }

    /// How often each thread entered each region.
    pub fn repeats(&self) -> impl Iterator<Item = (ThreadId, RegionPath, u64)> {
        self.entries.iter().map(|(&(thread, path), &count)| (thread, path, count))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const THREAD: ThreadId = ThreadId(0);

    fn names(regions: &Regions, nest: &Nest) -> Vec<u32> {
        regions.names(nest.path()).iter().map(|label| label.name.0).collect()
    }

    #[test]
    fn tail_calls_at_random_stay_bounded_and_below_their_caller() {
        const FUNCTIONS: u64 = 40;
        let (mut regions, mut nest, mut random) = (Regions::default(), Nest::default(), 1_u64);
        regions.enter(&mut nest, RegionName(100), None, THREAD);
        for _ in 0..100_000 {
            random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            let (before, callee) = (names(&regions, &nest), ((random >> 33) % FUNCTIONS) as u32);
            regions.replace(&mut nest, RegionName(callee), THREAD);
            let after = names(&regions, &nest);
            assert!(after[0] == 100 && after.len() <= MAX_CHAIN);
            assert!(before.starts_with(&after) || after[after.len() - 2] == before[before.len() - 1]);
            assert_eq!(after.last(), Some(&callee));
        }
        assert!(regions.paths.len() <= MAX_CHAINS + (FUNCTIONS * FUNCTIONS) as usize + 1);
        assert_eq!((regions.open.len(), nest.0.len()), (1, 1));
    }

    #[test]
    fn a_future_keeps_its_repeat_and_its_tail_calls_wherever_it_is_polled() {
        let (mut regions, mut here, mut there) = (Regions::default(), Nest::default(), Nest::default());
        let future = Some(FutureId(7));
        regions.enter(&mut here, RegionName(1), future, THREAD);
        regions.replace(&mut here, RegionName(2), THREAD);
        let repeat = here.repeat();
        regions.suspend(&mut here);
        assert!(here.0.is_empty() && !regions.has_ended(repeat));

        regions.enter(&mut there, RegionName(9), None, ThreadId(1));
        regions.enter(&mut there, RegionName(1), future, ThreadId(1));
        assert_eq!((names(&regions, &there), there.repeat()), (vec![9, 1, 2], repeat));
        regions.exit(&mut there);
        assert!(regions.has_ended(repeat) && regions.suspended.is_empty());
    }
}
