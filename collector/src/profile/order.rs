//! The one order in which a profile is stored, whatever order it was built in.

use rustc_hash::FxHashMap;

use super::{FrameId, Profile, Site, StackId, Stacks};

impl Profile {
    /// Sorts tests, sites, frames and stacks, joins sites of equal stack and type, and drops unused stacks.
    pub fn sorted(mut self) -> Self {
        let old = std::mem::take(&mut self.stacks);
        let (stacks, new_ids) = renumber(&old, self.places().map(|site| site.stack));
        self.stacks = stacks;
        self.tests.sort_by(|a, b| a.key.cmp(&b.key));
        for test in &mut self.tests {
            for site in test.places_mut() {
                site.stack = new_ids[&site.stack];
            }
            let sites = test.sites.to_mut();
            sites.sort_by_cached_key(|site| (site.stack, site.type_.clone()));
            sites.dedup_by(|later: &mut Site, kept| {
                let same = later.stack == kept.stack && later.type_ == kept.type_;
                if same {
                    kept.absorb(later);
                }
                same
            });
        }
        self
    }

    /// Like [`Self::absorb`] and then [`Self::sorted`], for two profiles that are sorted. It is much quicker if
    /// `other` has no new stack, and may then leave some that are no longer used.
    pub fn absorb_sorted(&mut self, other: Self) {
        let size = |stacks: &Stacks| (stacks.frames().len(), stacks.tree.count());
        let before = size(&self.stacks);
        self.absorb(other);
        if size(&self.stacks) == before {
            self.tests.sort_by(|a, b| a.key.cmp(&b.key));
        } else {
            *self = std::mem::take(self).sorted();
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Use {
    Unused,
    Caller,
    Site,
}

/// Rebuilds the tree depth first, with frames and siblings in sorted order. Returns the new ids of `used`.
fn renumber(old: &Stacks, used: impl Iterator<Item = StackId>) -> (Stacks, FxHashMap<StackId, StackId>) {
    let mut uses = vec![Use::Unused; old.tree.count()];
    let mut frames = vec![None; old.frames().len()];
    for site in used {
        let mut stack = site;
        while let Some((caller, frame)) = old.split(stack).filter(|_| uses[stack.0 as usize] == Use::Unused) {
            uses[stack.0 as usize] = Use::Caller;
            frames[frame.0 as usize] = Some(frame);
            stack = caller;
        }
        uses[site.0 as usize] = Use::Site;
    }

    let mut frames: Vec<FrameId> = frames.into_iter().flatten().collect();
    frames.sort_unstable_by_key(|&id| old.frame(id));
    let mut new = Stacks::default();
    let mut new_frames = vec![FrameId(0); old.frames().len()];
    for id in frames {
        new_frames[id.0 as usize] = new.intern(old.frame(id));
    }

    let mut new_ids = FxHashMap::from_iter([(StackId::EMPTY, StackId::EMPTY)]);
    let mut callers = vec![StackId::EMPTY];
    let rank = |stack, frame| (uses[stack as usize] != Use::Unused).then(|| new_frames[frame as usize].0);
    old.tree.walk(StackId::EMPTY.0, rank, |stack, depth, frame| {
        let id = new.push(callers[depth], new_frames[frame as usize]);
        callers.truncate(depth + 1);
        callers.push(id);
        if uses[stack as usize] == Use::Site {
            new_ids.insert(StackId(stack), id);
        }
    });
    (new, new_ids)
}
