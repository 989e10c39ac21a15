//! Whether the shim saw the calls to the allocators that serve only a part of a program: those of its
//! libraries, separate heaps, and its own `operator new`.
//!
//! A library's allocator is often not the user's to rebuild. So where one is
//! unseen, the other figures are kept and marked as incomplete. For the same reason, a global allocator that
//! passed on every call that the shim saw is trusted to pass on the inlined ones too.

use std::path::Path;
use std::sync::Arc;

use super::visibility::{ROUNDED_SIZES, Visibility, has_exact_sizes, sees_every_rust_call};
use crate::collect::event::{Process, Watched};
use crate::collect::symbolize::Binary;
use crate::support::elf::Elf;
use crate::support::toolchain::allocator;

const UNSEEN_FREES: &str = "A mimalloc heap was destroyed, and the shim could not list its blocks. They still count as live, so the peak and the leaks may be too high.";
const OWN_NEW: &str = "The program's own `operator new` does not pass each call on to malloc. Its calls are counted, but any that the compiler has inlined are missing.";

/// `open` gives the library at a path, if that can still be read.
pub fn visibility(process: &Process, open: impl Fn(&Path) -> Option<Arc<Binary>>) -> Visibility {
    let gaps = [(process.watched.has_unseen_frees, UNSEEN_FREES), (process.watched.new_keeps_calls, OWN_NEW)];
    let mut causes = Vec::from_iter(gaps.into_iter().filter(|gap| gap.0).map(|gap| gap.1.to_owned()));
    let mut rounds_sizes = false;
    for (path, &watched) in &process.watched_by_file {
        let Some(path) = path else { continue };
        let (name, binary) = (path.file_name().unwrap_or_default().to_string_lossy(), open(path));
        let elf = binary.as_ref().map(|binary| &binary.elf).filter(|_| !allocator::is_idle_in(&name));
        rounds_sizes |= elf.is_some_and(|elf| !has_exact_sizes(watched, elf.allocator()));
        causes.extend(problem(watched, elf).map(|problem| {
            format!(
                "The library `{name}` {problem}, so calls to that allocator may be missing from the figures."
            )
        }));
    }
    if causes.is_empty() {
        Visibility::Whole(rounds_sizes.then(|| ROUNDED_SIZES.to_owned()))
    } else {
        Visibility::Incomplete(causes.join(" "))
    }
}

/// What keeps the shim from seeing all calls to the library's allocator, as the predicate of a sentence.
fn problem(watched: Watched, library: Option<&Elf>) -> Option<String> {
    if watched.has_failed {
        return Some("has an allocator that cannot be patched".to_owned());
    }
    if library.is_some_and(|library| sees_every_rust_call(watched, library)) {
        return None;
    }
    if watched.keeps_calls {
        return Some("has a global allocator of its own that may be inlined".to_owned());
    }
    let library = library.filter(|_| !watched.c_allocator)?;
    let (found, is_checked) = (library.allocator(), watched.rust_calls || watched.rust_sizes);
    let own = (found.avoids_system && !is_checked).then_some("an allocator of its own");
    let name = found.in_c.map(|in_c| in_c.name).or(own)?;
    Some(if library.has_symbols() {
        format!("holds {name}, which the shim cannot watch")
    } else {
        format!("holds {name} and is stripped")
    })
}
