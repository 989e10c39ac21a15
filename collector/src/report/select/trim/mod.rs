//! From a whole stack to the frames that a reader wants.
//!
//! ```text
//! start_thread, test::run_test, ..   dropped: everything up to the test function
//! demo::tests::parse                 kept
//! probe_alloc::memory_measured       dropped: a helper
//! demo::parse                        kept
//! alloc::vec::Vec<T,A>::push         kept as `Vec::push`: the call that the user wrote
//! alloc::raw_vec::finish_grow        dropped: std's plumbing
//! __rust_realloc, ..                 dropped: the allocator
//! ```
//!
//! Those are the `rules`. Async runtimes are folded after that, in `plumbing`. The `trimmer` applies both.

mod async_names;
mod crates;
mod plumbing;
mod rules;
#[cfg(test)]
mod tests;
mod trimmer;

use std::cell::{OnceCell, RefCell};
use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use async_names::AsyncNames;
pub use crates::crate_of;
use rules::Traits;
use trimmer::{Trimmed, Trimmer};

use crate::profile::{ByFrame, Frame, FrameId, Origin, Profile, StackId};
use crate::support::text::symbol;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Detail {
    /// The user's and dependencies' code, and the calls they make into std and async runtimes.
    #[default]
    Trimmed,
    /// Like `Trimmed`, but with every frame of async runtimes and servers, since a glob may name those.
    WithPlumbing,
    /// Only the names of regions.
    Regions,
    /// Every frame under its full name.
    Full,
}

/// A [`FoldMemory`] that has this many values keeps only one new value in [`KEEP_EVERY`].
const MOST_KEPT_DENSELY: usize = 1 << 16;
const KEEP_EVERY: usize = 16;

/// The values that [`View::fold`] has worked out.
#[derive(Default)]
pub struct FoldMemory<T> {
    values: FxHashMap<Trimmed, T>,
    pending: Vec<(Trimmed, FrameId)>,
}

/// All the stacks of one profile at [`Detail::Trimmed`], for several reports that each read them all. The first
/// report to ask trims them, on whichever thread.
#[derive(Clone, Default)]
pub struct SharedTrimming(Arc<OnceLock<Arc<Trimmer>>>);

impl SharedTrimming {
    /// `profile` must be the same in every call.
    pub(super) fn view<'a>(&self, profile: &'a Profile) -> View<'a> {
        let view = View::new(profile, Detail::Trimmed);
        let trimmer = self.0.get_or_init(|| {
            profile.places().for_each(|site| _ = view.trim(site.stack));
            view.trimmer.take()
        });
        view.trimmer.replace(Arc::clone(trimmer));
        view
    }
}

/// A profile's stacks and the names of their frames, at one level of detail.
pub struct View<'a> {
    pub profile: &'a Profile,
    detail: Detail,
    names: ByFrame<Arc<str>>,
    traits: ByFrame<Traits>,
    /// It is copied if it is shared with other views and meets a new stack.
    trimmer: RefCell<Arc<Trimmer>>,
    async_names: OnceCell<AsyncNames>,
}

impl<'a> View<'a> {
    pub fn new(profile: &'a Profile, detail: Detail) -> Self {
        Self {
            profile,
            detail,
            names: ByFrame::new(&profile.stacks),
            traits: ByFrame::new(&profile.stacks),
            trimmer: RefCell::default(),
            async_names: OnceCell::new(),
        }
    }

    pub fn detail(&self) -> Detail {
        self.detail
    }

    #[inline]
    fn trim(&self, stack: StackId) -> Trimmed {
        let known = self.trimmer.borrow().get(stack);
        known.unwrap_or_else(|| Arc::make_mut(&mut self.trimmer.borrow_mut()).trim(self, stack))
    }

    /// The frames of `stack` to show, outermost first.
    pub fn frame_ids(&self, stack: StackId) -> Vec<FrameId> {
        let Trimmed(shown) = self.trim(stack);
        self.trimmer.borrow().shown.frame_ids(shown)
    }

    /// Fills `frames` with those of [`Self::frame_ids`] from the user's innermost on, or else with all. No
    /// frame further out is ever blamed.
    pub fn inner_frames(&self, stack: StackId, frames: &mut Vec<FrameId>) {
        let Trimmed(shown) = self.trim(stack);
        frames.clear();
        for frame in self.trimmer.borrow().shown.outwards(shown) {
            frames.push(frame);
            if self.frame(frame).origin == Origin::User {
                break;
            }
        }
        frames.reverse();
    }

    /// Works out a value for `stack` from `outermost` and the frames to show, by one `step` for each. Stacks
    /// that are folded with the same `memory` repeat few steps for the callers that they share, and a step that is
    /// repeated must give the same value.
    pub fn fold<T: Copy>(
        &self,
        stack: StackId,
        memory: &mut FoldMemory<T>,
        outermost: T,
        mut step: impl FnMut(T, FrameId) -> T,
    ) -> T {
        let (mut outer, mut value) = (self.trim(stack), outermost);
        while let Some((caller, frame)) = self.trimmer.borrow().shown.split(outer.0) {
            if let Some(&known) = memory.values.get(&outer) {
                value = known;
                break;
            }
            memory.pending.push((outer, frame));
            outer = Trimmed(caller);
        }
        while let Some((stack, frame)) = memory.pending.pop() {
            value = step(value, frame);
            if memory.values.len() < MOST_KEPT_DENSELY
                || (memory.pending.len() + 1).is_multiple_of(KEEP_EVERY)
            {
                memory.values.insert(stack, value);
            }
        }
        value
    }

    pub fn frame(&self, id: FrameId) -> &'a Frame {
        self.profile.stacks.frame(id)
    }

    /// The name that stands for a stack of which no frame is shown.
    pub fn empty_stack_name(&self) -> &'static str {
        if self.detail == Detail::Regions { "(no region)" } else { "(no stack)" }
    }

    /// The innermost region around a stack.
    pub fn region(&self, stack: StackId) -> Option<&'a Arc<str>> {
        let mut frames = self.profile.stacks.outwards(stack).map(|id| self.frame(id));
        frames.find(|frame| frame.origin == Origin::Region).map(|frame| &frame.function)
    }

    pub fn is_async_runtime(&self, id: FrameId) -> bool {
        self.traits(id).role.is_runtime()
    }

    #[inline]
    fn traits(&self, id: FrameId) -> Traits {
        *self.traits.get_or_init(id, || Traits::of(self.frame(id)))
    }

    /// The name to show for a frame.
    pub fn name(&self, id: FrameId) -> Arc<str> {
        let Frame { function, origin, .. } = self.frame(id);
        if self.detail == Detail::Full || *origin != Origin::Std && !origin.is_blamable() {
            return Arc::clone(function);
        }
        let name = || match origin {
            Origin::Std => symbol::short_name(function).into(),
            _ => {
                self.async_names.get_or_init(|| AsyncNames::new(self.profile.stacks.frames())).shown(function)
            }
        };
        Arc::clone(self.names.get_or_init(id, name))
    }

    /// Like [`Self::name`], except that an async body stays a closure, as it is in a profile without debug
    /// info.
    pub fn symbol(&self, id: FrameId) -> Arc<str> {
        let frame = self.frame(id);
        if frame.origin == Origin::Std { self.name(id) } else { Arc::clone(&frame.function) }
    }
}
