//! Keeps the blocks that libc holds for itself out of the leaks.
//!
//! libc keeps a joined thread's table of thread-locals for the next thread, and the buffer of `stdout` until
//! the program ends. No caller can free such a block. A block that libc hands to its caller, as `strdup`
//! does, is still that caller's leak.

use crate::profile::{Frame, Origin, Site, Stacks, Test};
use crate::support::toolchain::system::{self, Ownership};

/// In a static executable, libc's functions are the program's own that have neither a file nor a path.
fn may_be_libc(frame: &Frame) -> bool {
    let is_bare = frame.origin == Origin::User && frame.file.is_none() && !frame.function.contains("::");
    is_bare || matches!(frame.origin, Origin::System | Origin::Allocator)
}

/// The frames of the call into libc that made the site's blocks, innermost first.
fn libc_frames<'a>(stacks: &'a Stacks, site: &Site) -> impl Iterator<Item = &'a Frame> {
    stacks.outwards(site.stack).map(|id| stacks.frame(id)).take_while(|frame| may_be_libc(frame))
}

pub fn leave_out_of_leaks(test: &mut Test, stacks: &Stacks) {
    // The outermost function decides, since `getpwuid` may open a stream or a library for itself.
    let ownership =
        |site: &Site| libc_frames(stacks, site).filter_map(|frame| system::ownership(&frame.function)).last();
    let leaks = || test.sites.iter().filter(|site| site.leaked_blocks > 0);
    let has_open_stream = leaks().any(|site| ownership(site) == Some(Ownership::Stream));
    let has_open_library = leaks().any(|site| {
        ownership(site) == Some(Ownership::Loader)
            && libc_frames(stacks, site).any(|frame| frame.function.ends_with(system::NEW_LIBRARY))
    });
    for site in test.sites.iter_mut().filter(|site| site.leaked_blocks > 0) {
        let is_cached = match ownership(site) {
            Some(Ownership::Cache) => true,
            Some(Ownership::StreamBuffer) => !has_open_stream,
            Some(Ownership::Loader) => !has_open_library,
            Some(Ownership::Stream) | None => false,
        };
        if is_cached {
            (site.leaked, site.leaked_blocks) = (0, 0);
        }
    }
}
