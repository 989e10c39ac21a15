//! The paths from roots to blocks, by the places where those were allocated.
//!
//! A place that comes again on the way down is joined with its first, so a list of any length is one step.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use crate::profile::{Holder, Root, Snapshot};

/// Beyond this many holders, each of the smallest is added to the holder before it on its path.
const MAX_HOLDERS: usize = 2000;

/// One step of a path, or a root.
#[derive(Default)]
struct Step {
    before: Option<usize>,
    /// An index into the roots if no step comes before, and otherwise into the places.
    label: u32,
    bytes: u64,
    blocks: u64,
    is_recursive: bool,
}

#[derive(Default)]
pub struct Paths {
    steps: Vec<Step>,
    /// The step that follows, keyed by the step before and the label.
    next: FxHashMap<(Option<usize>, u32), usize>,
}

impl Paths {
    fn upwards(&self, from: Option<usize>) -> impl Iterator<Item = usize> {
        std::iter::successors(from, |&at| self.steps[at].before)
    }

    /// The step with this label after `before`. Without `before`, it is a root's step.
    pub fn step(&mut self, before: Option<usize>, label: u32) -> usize {
        if let Some(&known) = self.next.get(&(before, label)) {
            return known;
        }
        let is_same = |&at: &usize| self.steps[at].before.is_some() && self.steps[at].label == label;
        let earlier = self.upwards(before).find(is_same);
        earlier.into_iter().for_each(|at| self.steps[at].is_recursive = true);
        let deepest = before.filter(|_| self.upwards(before).count() > Snapshot::MAX_DEPTH);
        let step = earlier.or(deepest).unwrap_or_else(|| {
            self.steps.push(Step { before, label, ..Step::default() });
            self.steps.len() - 1
        });
        *self.next.entry((before, label)).or_insert(step)
    }

    pub fn add_block(&mut self, step: usize, bytes: u64) {
        let step = &mut self.steps[step];
        (step.bytes, step.blocks) = (step.bytes.saturating_add(bytes), step.blocks + 1);
    }

    pub fn into_holders(mut self, roots: &[Root]) -> Vec<Holder> {
        let mut heaviest: Vec<usize> =
            (0..self.steps.len()).filter(|&at| self.steps[at].blocks > 0).collect();
        heaviest.sort_by_key(|&at| Reverse(self.steps[at].bytes));
        let mut light = heaviest.split_off(heaviest.len().min(MAX_HOLDERS));
        light.sort_unstable();
        for &at in &light {
            let is_kept = |&at: &usize| self.steps[at].blocks > 0 && light.binary_search(&at).is_err();
            let Some(to) = self.upwards(Some(at)).find(is_kept).or(self.upwards(Some(at)).last()) else {
                continue;
            };
            let (bytes, blocks) =
                (std::mem::take(&mut self.steps[at].bytes), std::mem::take(&mut self.steps[at].blocks));
            self.steps[to].bytes = self.steps[to].bytes.saturating_add(bytes);
            self.steps[to].blocks += blocks;
        }
        let holder = |(at, &Step { bytes, blocks, is_recursive, .. }): (usize, &Step)| {
            let mut path: Vec<u32> = self.upwards(Some(at)).map(|at| self.steps[at].label).collect();
            let root = roots[path.pop()? as usize].clone();
            path.reverse();
            Some(Holder { root, path, bytes, blocks, is_recursive })
        };
        self.steps.iter().enumerate().filter(|(_, step)| step.blocks > 0).filter_map(holder).collect()
    }
}
