//! The one order in which a profile is stored, whatever order it was built in.

use std::cmp::Reverse;
use std::iter::successors;
use std::num::NonZero;

use super::{FrameId, Profile, Site, StackId, Stacks};

impl Profile {
    /// Sorts tests, sites, frames and stacks, joins sites of equal stack, and drops unused stacks.
    pub fn sorted(mut self) -> Self {
        let used = self.tests.iter().flat_map(|test| &test.sites).map(|site| site.stack);
        let (stacks, new_ids) = renumber(&self.stacks, used);
        self.stacks = stacks;
        self.tests.sort_by(|a, b| a.key.cmp(&b.key));
        for test in &mut self.tests {
            for site in &mut test.sites {
                site.stack = new_ids[site.stack.0 as usize];
            }
            test.sites.sort_by_cached_key(|site| site.stack);
            test.sites.dedup_by(|later: &mut Site, kept| {
                let same = later.stack == kept.stack;
                if same {
                    kept.absorb(later);
                }
                same
            });
        }
        self
    }
}

/// A stack's place among those in use. The empty stack, number 0, is nobody's callee.
#[derive(Clone, Copy, Default)]
struct Links {
    first_callee: Option<NonZero<u32>>,
    next_sibling: Option<NonZero<u32>>,
}

/// Rebuilds the tree depth first, with frames and siblings in sorted order.
fn renumber(old: &Stacks, used: impl Iterator<Item = StackId>) -> (Stacks, Vec<StackId>) {
    let mut links = vec![Links::default(); old.tree.count()];
    let mut is_used = vec![false; old.tree.count()];
    let mut frames = vec![None; old.frames.len()];
    for mut stack in used {
        while let Some((caller, frame)) = old.split(stack) {
            if std::mem::replace(&mut is_used[stack.0 as usize], true) {
                break;
            }
            links[stack.0 as usize].next_sibling =
                std::mem::replace(&mut links[caller.0 as usize].first_callee, NonZero::new(stack.0));
            frames[frame.0 as usize] = Some(frame);
            stack = caller;
        }
    }

    let mut frames: Vec<FrameId> = frames.into_iter().flatten().collect();
    frames.sort_unstable_by_key(|&id| old.frame(id));
    let mut new = Stacks::default();
    let mut new_frames = vec![FrameId(0); old.frames.len()];
    for id in frames {
        new_frames[id.0 as usize] = new.intern(old.frame(id));
    }

    let mut new_ids = vec![StackId::EMPTY; is_used.len()];
    let (mut stack, mut waiting) = (StackId::EMPTY, Vec::new());
    loop {
        let (caller, first_callee) = (new_ids[stack.0 as usize], waiting.len());
        let callees = successors(links[stack.0 as usize].first_callee, |callee| {
            links[callee.get() as usize].next_sibling
        });
        for callee in callees.map(|callee| StackId(callee.get())) {
            waiting
                .extend(old.split(callee).map(|(_, frame)| (new_frames[frame.0 as usize], caller, callee)));
        }
        waiting[first_callee..].sort_unstable_by_key(|&(frame, ..)| Reverse(frame));
        let Some((frame, caller, next)) = waiting.pop() else { return (new, new_ids) };
        (stack, new_ids[next.0 as usize]) = (next, new.push(caller, frame));
    }
}
