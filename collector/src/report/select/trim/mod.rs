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
//! Async runtimes are folded after that, in `plumbing`.

mod async_names;
mod crates;
mod plumbing;
#[cfg(test)]
mod tests;

use std::cell::{OnceCell, RefCell};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use async_names::AsyncNames;
pub(super) use crates::crate_of;
use plumbing::Role;

use crate::profile::{Frame, FrameId, Origin, Profile, StackId};
use crate::support::text::symbol;
use crate::support::toolchain::stdlib;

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

/// A profile's stacks and the names of their frames, at one level of detail.
pub struct View<'a> {
    pub profile: &'a Profile,
    detail: Detail,
    names: RefCell<FxHashMap<FrameId, Arc<str>>>,
    roles: RefCell<FxHashMap<FrameId, Role>>,
    async_names: OnceCell<AsyncNames>,
}

impl<'a> View<'a> {
    pub fn new(profile: &'a Profile, detail: Detail) -> Self {
        Self {
            profile,
            detail,
            names: RefCell::default(),
            roles: RefCell::default(),
            async_names: OnceCell::new(),
        }
    }

    pub fn detail(&self) -> Detail {
        self.detail
    }

    /// The frames of `stack` to show, outermost first.
    pub fn frame_ids(&self, stack: StackId) -> Vec<FrameId> {
        let mut ids = self.profile.stacks.frame_ids(stack);
        match self.detail {
            Detail::Full => {}
            Detail::Regions => ids.retain(|&id| self.frame(id).origin == Origin::Region),
            Detail::Trimmed | Detail::WithPlumbing => {
                let frames: Vec<&Frame> = ids.iter().map(|&id| self.frame(id)).collect();
                ids = kept(&frames).into_iter().map(|index| ids[index]).collect();
            }
        }
        if self.detail == Detail::Trimmed && ids.iter().any(|&id| self.frame(id).origin != Origin::User) {
            let roles: Vec<Role> = ids.iter().map(|&id| self.role(id)).collect();
            let mut stays = plumbing::stays(&roles).into_iter();
            ids.retain(|_| stays.next() != Some(false));
        }
        ids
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
        self.role(id).is_runtime()
    }

    fn role(&self, id: FrameId) -> Role {
        *self.roles.borrow_mut().entry(id).or_insert_with(|| Role::of(self.frame(id)))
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
        Arc::clone(self.names.borrow_mut().entry(id).or_insert_with(name))
    }

    /// Like [`Self::name`], except that an async body stays a closure, as it is in a profile without debug
    /// info.
    pub fn symbol(&self, id: FrameId) -> Arc<str> {
        let frame = self.frame(id);
        if frame.origin == Origin::Std { self.name(id) } else { Arc::clone(&frame.function) }
    }
}

fn is_runtime(frame: &Frame) -> bool {
    matches!(frame.origin, Origin::Std | Origin::System | Origin::Harness)
}

/// Indexes of the frames that survive trimming.
fn kept(frames: &[&Frame]) -> Vec<usize> {
    let end = allocator_start(frames);
    let frames = &frames[..end];
    let start = entry_point(frames);
    let mut kept: Vec<usize> = (0..start).filter(|&index| frames[index].origin == Origin::Marker).collect();
    for index in start..end {
        let frame = frames[index];
        let keep = if is_runtime(frame) {
            let caller = index.checked_sub(1).map(|caller| frames[caller].origin);
            let from_code = caller.is_some_and(|origin| origin.is_blamable() || origin == Origin::Marker);
            let only_calls_back = || {
                frame.function.contains(stdlib::FN_MODULE)
                    && !frames[index..].iter().all(|frame| is_runtime(frame))
            };
            from_code && !only_calls_back()
        } else {
            !matches!(frame.origin, Origin::Helper | Origin::Allocator)
        };
        if keep {
            kept.push(index);
        }
    }
    if kept.is_empty() {
        // The stack has only runtime frames, as when a thread starts. Its first call into std is shown, or
        // else its last frame.
        let first_std = frames.iter().position(|frame| frame.origin == Origin::Std);
        kept.extend(first_std.or(end.checked_sub(1)));
    }
    kept
}

/// Where the allocator's frames start. A signal handler can interrupt the allocator and call it again.
fn allocator_start(frames: &[&Frame]) -> usize {
    let handler = frames
        .windows(2)
        .rposition(|pair| pair[0].origin == Origin::System && pair[1].origin == Origin::User);
    let from = handler.unwrap_or(0);
    frames[from..]
        .iter()
        .position(|frame| frame.origin == Origin::Allocator)
        .map_or(frames.len(), |at| from + at)
}

/// The index of the test function, or of a thread's or program's first function of its own.
fn entry_point(frames: &[&Frame]) -> usize {
    let is_test_start =
        |frame: &&Frame| frame.origin == Origin::Harness && frame.function.contains(stdlib::BACKTRACE_START);
    let test_start = frames.iter().position(is_test_start);
    let mut index = test_start.unwrap_or(0);
    while let Some(frame) = frames.get(index) {
        let next = frames.get(index + 1);
        let is_c_main = &*frame.function == "main" && next.is_some_and(|next| next.origin == Origin::Std);
        // `#[test]` wraps each function in a closure that is named after it.
        let is_wrapper = test_start.is_some()
            && next.is_some_and(|next| {
                frame.function.strip_prefix(&*next.function).is_some_and(|rest| rest.starts_with("::{"))
            });
        if is_wrapper {
            return index + 1;
        }
        if !is_runtime(frame) && !is_c_main {
            break;
        }
        index += 1;
    }
    index
}
