//! Whether the shim saw all of a program's allocations. If it did not, the figures must be shown as
//! unknown, or a reader would take the part for the whole.
//!
//! The shim says what it watches, and the binary says where its allocations can go. They are all seen if:
//!
//! - the global allocator is std's default, which calls `malloc`; or
//! - its functions are watched, and have no inlined copy; or
//! - every `GlobalAlloc` in the binary is known to pass each call on to functions that are watched.

use crate::collect::event::{Process, Watched};
use crate::support::elf::{Allocator, Elf};
use crate::support::toolchain::{allocator, ours};

pub const LINE_TO_ADD: &str = "Add probe-alloc as a dev-dependency and this line to the test or program, with your own allocator in place of `System` if you have one:\n    #[global_allocator] static GLOBAL: probe_alloc::LockedAllocator<std::alloc::System> = probe_alloc::LockedAllocator::wrap(std::alloc::System);";

const ESCAPING_CALLS: &str = "Some of its code can call malloc past the shim: it opened a library with dlmopen, or libc's symbols could not be redirected.";
pub const ROUNDED_SIZES: &str = "Small sizes may be rounded up to a multiple of 8 bytes, as the mimalloc crate passes them on; `alloc-flame test` has the exact ones.";

/// libtest makes hundreds of allocations before any test; libc and std alone make a handful. So a test
/// binary with fewer than this has an allocator that was not noticed otherwise. More proves nothing.
const FEWEST_OF_LIBTEST: u64 = 40;

pub enum Visibility {
    /// Every call was seen. There may still be a caveat about the figures.
    Whole(Option<String>),
    /// The figures are right for the calls that were seen, but a part of the program has made others.
    Incomplete(String),
    /// Some calls may have been missed. The text gives the cause and the fix.
    Partial(String),
}

/// `binary` is the executable of a process that the shim has looked into, and `allocations` are all that it
/// has made since its start.
pub fn of(process: &Process, binary: Option<&Elf>, allocations: Option<u64>) -> Visibility {
    let watched = process.watched_by_file.get(&None).copied().unwrap_or_default();
    let cause = match binary {
        _ if process.is_hidden => Some(own_malloc(binary)),
        _ if process.has_escaping_calls => Some(ESCAPING_CALLS.to_owned()),
        None if watched.keeps_calls => Some(own_allocator(None, "may be inlined")),
        None => None,
        Some(binary) => unseen_allocator(watched, binary).or_else(|| {
            let is_too_quiet =
                allocations.is_some_and(|calls| calls < FEWEST_OF_LIBTEST) && binary.is_libtest();
            is_too_quiet.then(|| own_allocator(None, "is inlined"))
        }),
    };
    let note =
        || binary.filter(|it| !has_exact_sizes(watched, it.allocator())).map(|_| ROUNDED_SIZES.to_owned());
    cause.map_or_else(|| Visibility::Whole(note()), Visibility::Partial)
}

pub fn has_exact_sizes(watched: Watched, found: &Allocator) -> bool {
    !found.rounds_sizes || (watched.rust_calls || watched.rust_sizes) && found.is_inlined == Some(false)
}

/// Whether the functions of the file's global allocator are watched, and no call can go past them.
pub fn sees_every_rust_call(watched: Watched, binary: &Elf) -> bool {
    let found = binary.allocator();
    watched.rust_calls
        && found.is_inlined == Some(false)
        && (!found.has_empty_dealloc || !watched.keeps_calls || is_built_by_us(binary))
}

/// Why the shim cannot stand in for the program's `malloc`.
fn own_malloc(binary: Option<&Elf>) -> String {
    let has = |symbol| binary.is_some_and(|binary| binary.has_symbol_with(symbol));
    let stripped = binary.filter(|binary| !binary.has_symbols()).and_then(|binary| binary.allocator().in_c);
    match (allocator::SANITIZERS.into_iter().find(|(symbol, _)| has(symbol)), stripped) {
        (Some((_, name)), _) => {
            format!("It is built with {name}, which takes the place of malloc; build it without that.")
        }
        (None, Some(in_c)) => is_stripped(in_c.name),
        (None, None) => format!("It has a malloc of its own, which the shim cannot watch. {LINE_TO_ADD}"),
    }
}

fn is_stripped(allocator: &str) -> String {
    format!("It holds {allocator} and is stripped, so the shim cannot find that; keep its symbols.")
}

fn own_allocator(name: Option<&str>, problem: &str) -> String {
    let name = name.map(|name| format!(" `{name}`")).unwrap_or_default();
    format!(
        "Its global allocator{name} {problem}, so not all calls to it can be seen. Profile an unoptimised build with debug info, or use `alloc-flame test` without LTO. Or: {LINE_TO_ADD}"
    )
}

/// `alloc-flame test` keeps the compiler from dropping calls to an allocator.
fn is_built_by_us(binary: &Elf) -> bool {
    binary.path.ancestors().any(|folder| folder.join(ours::WRAPPER).is_dir())
}

/// Why some allocations of the global allocator may not have been seen.
fn unseen_allocator(watched: Watched, binary: &Elf) -> Option<String> {
    let found = binary.allocator();
    if sees_every_rust_call(watched, binary) {
        return None;
    }
    let is_known = |type_: &&String| {
        let crates = found.in_c.filter(|_| watched.c_allocator).map_or(&[][..], |in_c| in_c.crates);
        allocator::is_transparent(type_) || type_.split_once("::").is_some_and(|(it, _)| crates.contains(&it))
    };
    let unknown_type = found.types.iter().find(|type_| !is_known(type_)).map(String::as_str);
    let is_default = found.has_default && !watched.rust_calls && unknown_type.is_none();
    // An inlined `GlobalAlloc` leaves its name only in debug info.
    let is_nameless =
        watched.rust_calls && found.is_inlined.is_none() && !watched.c_allocator && !found.has_default;
    let is_elsewhere = found.avoids_system && !watched.c_allocator;
    let problem = match found.is_inlined {
        _ if watched.has_failed => "cannot be patched on this system",
        None if watched.rust_calls => "may be inlined",
        Some(false) if watched.rust_sizes => "is changed by LTO",
        Some(false) if watched.rust_calls => "frees nothing and is optimised",
        Some(false) => "cannot be patched",
        _ => "is inlined",
    };
    match found.in_c.filter(|_| !watched.c_allocator) {
        _ if is_default => None,
        Some(in_c) if !binary.has_symbols() => Some(is_stripped(in_c.name)),
        Some(in_c) => Some(own_allocator(Some(in_c.name), problem)),
        None if found.avoids_system && !binary.has_symbols() => Some(is_stripped("an allocator of its own")),
        None => (watched.keeps_calls
            || watched.has_failed
            || is_nameless
            || is_elsewhere
            || unknown_type.is_some())
        .then(|| own_allocator(unknown_type, problem)),
    }
}
