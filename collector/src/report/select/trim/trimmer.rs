//! Trims a profile's stacks in time that follows the size of their tree, and not the sum of their depths.
//!
//! Well inside the user's code, what is shown outside one of the user's frames no longer depends on what that
//! frame calls. Such a frame is an anchor: its trimmed stack is kept, and a stack through it needs only its
//! frames from there inwards to be looked at.

use super::rules::{self, Traits};
use super::{Detail, View};
use crate::profile::{FrameId, Origin, StackId, StackMap, StackSet, Stacks};

/// A trimmed stack of one [`View`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Trimmed(pub(super) StackId);

#[derive(Clone, Copy)]
struct Known {
    trimmed: Trimmed,
    is_anchor: bool,
}

#[derive(Clone, Default)]
pub struct Trimmer {
    /// The tree of the trimmed stacks. Its frames are the profile's.
    pub shown: Stacks,
    /// The trimmed stack of each stack that has been trimmed.
    trimmed: StackMap,
    anchors: StackSet,
    /// These only save allocations.
    path: Vec<(StackId, FrameId)>,
    traits: Vec<Traits>,
    kept: Vec<usize>,
}

impl Trimmer {
    #[inline]
    pub fn get(&self, stack: StackId) -> Option<Trimmed> {
        self.trimmed.get(stack).map(Trimmed)
    }

    #[inline]
    fn known(&self, stack: StackId) -> Option<Known> {
        Some(Known { trimmed: self.get(stack)?, is_anchor: self.anchors.contains(stack) })
    }

    pub fn trim(&mut self, view: &View, stack: StackId) -> Trimmed {
        let (mut anchor, mut outer, mut starts_test) = (None, stack, false);
        self.path.clear();
        while let Some((caller, frame)) = view.profile.stacks.split(outer).filter(|_| anchor.is_none()) {
            self.path.push((outer, frame));
            // Everything outside the start of a test is dropped, so no anchor out there holds.
            starts_test |= view.traits(frame).starts_test;
            anchor = (self.anchors.contains(outer) && !starts_test).then(|| self.known(outer)).flatten();
            outer = caller;
        }
        self.path.reverse();
        self.traits.clear();
        self.traits.extend(self.path.iter().map(|&(_, frame)| view.traits(frame)));

        let (mut start, mut trimmed) = (0, Trimmed::default());
        for end in usize::from(anchor.is_some())..self.path.len() {
            if self.traits[end].starts_test {
                (start, anchor) = (0, None);
            }
            let may_be_anchor = self.traits[end].origin == Origin::User && view.detail != Detail::Regions;
            if may_be_anchor || end + 1 == self.path.len() {
                let stack = self.path[end].0;
                let known = self.known(stack).unwrap_or_else(|| self.extend(view, anchor, start, end));
                self.trimmed.insert(stack, known.trimmed.0);
                trimmed = known.trimmed;
                if known.is_anchor {
                    self.anchors.insert(stack);
                    (start, anchor) = (end, Some(known));
                }
            }
        }
        trimmed
    }

    /// Trims the stack that ends at `path[end]`. `path[start]` is the anchor's frame, or else the outermost.
    fn extend(&mut self, view: &View, anchor: Option<Known>, start: usize, end: usize) -> Known {
        let (path, frames, kept) = (&self.path[start..=end], &self.traits[start..=end], &mut self.kept);
        let function = |index: usize| &*view.frame(path[index].1).function;
        let entry_point =
            |frames: &[Traits]| anchor.map_or_else(|| rules::entry_point(frames, function), |_| 0);
        kept.clear();
        match view.detail {
            Detail::Full => kept.extend(0..frames.len()),
            Detail::Regions => {
                kept.extend((0..frames.len()).filter(|&at| frames[at].origin == Origin::Region))
            }
            Detail::Trimmed | Detail::WithPlumbing => rules::keep(frames, entry_point, kept),
        }
        if view.detail == Detail::Trimmed {
            rules::fold_plumbing(frames, kept);
        }
        let inner = kept.iter().skip(usize::from(anchor.is_some()));
        let outer = anchor.map_or(StackId::EMPTY, |anchor| anchor.trimmed.0);
        let trimmed = Trimmed(inner.fold(outer, |caller, &index| self.shown.push(caller, path[index].1)));
        // The user's first frame may yet turn out to be a wrapper around the next.
        let is_users = |&&index: &&usize| frames[index].origin == Origin::User;
        let is_anchor =
            kept.last().filter(is_users) == Some(&(end - start)) && kept.iter().filter(is_users).count() > 1;
        Known { trimmed, is_anchor }
    }

    /// Trims a stack without any anchor.
    #[cfg(test)]
    pub fn trim_whole(&mut self, view: &View, stack: StackId) -> Trimmed {
        self.path = view.profile.stacks.frame_ids(stack).into_iter().map(|frame| (stack, frame)).collect();
        self.traits = self.path.iter().map(|&(_, frame)| view.traits(frame)).collect();
        self.extend(view, None, 0, self.path.len() - 1).trimmed
    }
}
