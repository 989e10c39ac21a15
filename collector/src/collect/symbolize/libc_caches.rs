//! Tells the blocks that libc holds for itself from leaks.
//!
//! libc keeps a joined thread's table of thread-locals for the next thread, and the buffer of `stdout` until
//! the program ends. No caller can free such a block. A block that libc hands to its caller, as `strdup`
//! does, is still that caller's leak.

use rustc_hash::FxHashSet;

use crate::profile::{Frame, Origin, StackId, Stacks};
use crate::support::toolchain::system::{self, Ownership};

/// In a static executable, libc's functions are the program's own that have neither a file nor a path.
fn may_be_libc(frame: &Frame) -> bool {
    let is_bare = frame.origin == Origin::User && frame.file.is_none() && !frame.function.contains("::");
    is_bare || matches!(frame.origin, Origin::System | Origin::Allocator)
}

/// Of the stacks whose blocks are `live` at a test's end, those whose blocks libc keeps for itself.
pub fn cached_by_libc(stacks: &Stacks, live: &[StackId]) -> FxHashSet<StackId> {
    // These are the frames of the call into libc, innermost first.
    let frames = |stack| stacks.outwards(stack).map(|id| stacks.frame(id)).take_while(|it| may_be_libc(it));
    // The outermost function decides, since `getpwuid` may open a stream or a library for itself.
    let ownership = |stack| frames(stack).filter_map(|frame| system::ownership(&frame.function)).last();
    let known = Vec::from_iter(live.iter().filter_map(|&stack| Some((stack, ownership(stack)?))));
    let has_open_stream = known.iter().any(|&(_, ownership)| ownership == Ownership::Stream);
    let has_open_library = known.iter().any(|&(stack, ownership)| {
        ownership == Ownership::Loader && frames(stack).any(|it| it.function.ends_with(system::NEW_LIBRARY))
    });
    let is_cached = |ownership| match ownership {
        Ownership::Cache => true,
        Ownership::StreamBuffer => !has_open_stream,
        Ownership::Loader => !has_open_library,
        Ownership::Stream => false,
    };
    known.into_iter().filter(|&(_, ownership)| is_cached(ownership)).map(|(stack, _)| stack).collect()
}
