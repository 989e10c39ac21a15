//! Which frames of a stack are shown.

use super::plumbing::{self, Role};
use crate::profile::{Frame, Origin};
use crate::support::toolchain::stdlib;

/// What trimming needs to know of a frame. Reading that from its name is slow, so it is done once.
#[derive(Clone, Copy)]
pub struct Traits {
    pub origin: Origin,
    pub role: Role,
    /// libtest calls the test function from here.
    pub starts_test: bool,
    /// The frame is one of std's `Fn` traits.
    calls_back: bool,
    has_line: bool,
}

impl Traits {
    pub fn of(frame: &Frame) -> Self {
        Self {
            origin: frame.origin,
            role: Role::of(frame),
            starts_test: frame.origin == Origin::Harness && frame.function.contains(stdlib::BACKTRACE_START),
            calls_back: frame.function.contains(stdlib::FN_MODULE),
            has_line: frame.line.is_some(),
        }
    }

    fn is_runtime(&self) -> bool {
        matches!(self.origin, Origin::Std | Origin::System | Origin::Harness)
    }
}

/// Fills `kept` with the indexes of the frames that survive trimming. `entry_point` is given the frames outside
/// the allocator, and finds the first that may be shown.
pub fn keep(frames: &[Traits], entry_point: impl FnOnce(&[Traits]) -> usize, kept: &mut Vec<usize>) {
    let end = allocator_start(frames);
    let frames = &frames[..end];
    let start = entry_point(frames);
    kept.extend((0..start).filter(|&index| frames[index].origin == Origin::Marker));
    let last_code = frames.iter().rposition(|frame| !frame.is_runtime());
    let is_kept = |&index: &usize| {
        let frame = frames[index];
        if frame.is_runtime() {
            let caller = index.checked_sub(1).map(|caller| frames[caller].origin);
            let from_code = caller.is_some_and(|origin| origin.is_blamable() || origin == Origin::Marker);
            let only_calls_back = frame.calls_back && last_code > Some(index);
            from_code && !only_calls_back
        } else {
            !matches!(frame.origin, Origin::Helper | Origin::Allocator)
        }
    };
    kept.extend((start..end).filter(is_kept));
    if kept.is_empty() {
        // The stack has only runtime frames, as when a thread starts. Its first call into std is shown, or
        // else its last frame.
        let first_std = frames.iter().position(|frame| frame.origin == Origin::Std);
        kept.extend(first_std.or(end.checked_sub(1)));
    }
}

/// Removes from `kept` the frames of async runtimes that only pass a call on.
pub fn fold_plumbing(frames: &[Traits], kept: &mut Vec<usize>) {
    if kept.iter().any(|&index| frames[index].role.may_be_folded()) {
        let roles = Vec::from_iter(kept.iter().map(|&index| frames[index].role));
        let mut stays = plumbing::stays(&roles).into_iter();
        kept.retain(|_| stays.next() != Some(false));
    }
}

/// Where the allocator's frames start. A signal handler can interrupt the allocator and call it again.
fn allocator_start(frames: &[Traits]) -> usize {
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
pub fn entry_point<'a>(frames: &[Traits], function: impl Fn(usize) -> &'a str) -> usize {
    let test_start = frames.iter().position(|frame| frame.starts_test);
    let mut index = test_start.unwrap_or(0);
    while let Some(frame) = frames.get(index) {
        let next = frames.get(index + 1);
        // rustc makes a `main` without lines, which only calls std. One of C or C++ is the user's.
        let is_c_main = !frame.has_line
            && next.is_some_and(|next| next.origin == Origin::Std)
            && function(index) == "main";
        // `#[test]` wraps each function in a closure that is named after it.
        let is_wrapper = test_start.is_some()
            && next.is_some()
            && function(index).strip_prefix(function(index + 1)).is_some_and(|rest| rest.starts_with("::{"));
        if is_wrapper {
            return index + 1;
        }
        if !frame.is_runtime() && !is_c_main {
            break;
        }
        index += 1;
    }
    index
}
