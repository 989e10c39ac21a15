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

use std::cell::RefCell;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::profile::{Frame, FrameId, Origin, Profile, StackId};
use crate::support::text::symbol;
use crate::support::toolchain::stdlib;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Detail {
    /// The user's and dependencies' code, and the std calls they make.
    #[default]
    Trimmed,
    /// Every frame under its full name.
    Full,
}

/// A profile at one level of detail.
pub struct View<'a> {
    pub profile: &'a Profile,
    detail: Detail,
    short_names: RefCell<FxHashMap<FrameId, Arc<str>>>,
}

impl<'a> View<'a> {
    pub fn new(profile: &'a Profile, detail: Detail) -> Self {
        Self { profile, detail, short_names: RefCell::default() }
    }

    /// The frames of `stack` to show, outermost first.
    pub fn frame_ids(&self, stack: StackId) -> Vec<FrameId> {
        let ids = self.profile.stacks.frame_ids(stack);
        if self.detail == Detail::Full {
            return ids;
        }
        let frames: Vec<&Frame> = ids.iter().map(|&id| self.frame(id)).collect();
        kept(&frames).into_iter().map(|index| ids[index]).collect()
    }

    pub fn frame(&self, id: FrameId) -> &'a Frame {
        self.profile.stacks.frame(id)
    }

    /// The name to show for a frame.
    pub fn name(&self, id: FrameId) -> Arc<str> {
        let frame = self.frame(id);
        match frame.origin {
            Origin::Std if self.detail == Detail::Trimmed => {
                let mut names = self.short_names.borrow_mut();
                Arc::clone(names.entry(id).or_insert_with(|| symbol::short_name(&frame.function).into()))
            }
            _ => Arc::clone(&frame.function),
        }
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
        // Nothing but runtime, as when a thread starts: show its first call into std, or its last.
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::sample;

    fn trimmed(stack: &[&str]) -> Vec<String> {
        let profile = sample::profile(&[("t", &[(stack, 1, 1)])]);
        let view = View::new(&profile, Detail::Trimmed);
        let ids = view.frame_ids(profile.tests[0].sites[0].stack);
        ids.into_iter().map(|id| view.name(id).to_string()).collect()
    }

    #[test]
    fn harness_helpers_plumbing_and_allocator_go() {
        let stack = [
            "start_thread",
            "test::run_test::{closure#0}",
            "test::__rust_begin_short_backtrace::<()>",
            "core::ops::function::FnOnce::call_once",
            "demo::t::{{closure}}",
            "demo::t",
            "probe_alloc::memory_measured",
            "demo::t::{{closure}}",
            "core::iter::traits::iterator::Iterator::collect",
            "core::iter::traits::iterator::Iterator::fold",
            "dep::parse",
            "alloc::vec::Vec<T,A>::push",
            "alloc::raw_vec::finish_grow",
            "__rust_alloc",
            "demo::MyAllocator::inner",
        ];
        let expected = ["demo::t", "demo::t::{{closure}}", "Iterator::collect", "dep::parse", "Vec::push"];
        assert_eq!(trimmed(&stack), expected);
    }

    #[test]
    fn a_stack_of_runtime_alone_keeps_a_frame() {
        assert_eq!(
            trimmed(&["start_thread", "std::thread::thread_start", "alloc::a::b"]),
            ["thread::thread_start"]
        );
    }
}
