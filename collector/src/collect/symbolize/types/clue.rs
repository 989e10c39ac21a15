//! What one frame says about the block: which container's code it is, and for which types.

use crate::support::text::symbol::{is_generated, segments, split_outside_brackets};

/// The part of std or hashbrown that a source file belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// The layer between a container and the global allocator, such as `alloc::alloc`.
    Allocator,
    RawVec,
    Vec,
    /// Code such as `to_vec` and `collect`, which builds a `Vec` for its caller. Its generics are not used.
    Relay,
    VecDeque,
    BinaryHeap,
    String,
    OsString,
    PathBuf,
    CString,
    Box,
    Arc,
    Rc,
    RawTable,
    HashTable,
    HashMap,
    HashSet,
}

/// Prefixes of the path after `library/`. The first match counts.
const STD_FILES: [(&str, Part); 24] = [
    ("alloc/src/alloc.rs", Part::Allocator),
    ("core/src/alloc/", Part::Allocator),
    ("alloc/src/raw_vec", Part::RawVec),
    ("alloc/src/vec/mod.rs", Part::Vec),
    ("alloc/src/vec/", Part::Relay),
    ("alloc/src/slice.rs", Part::Relay),
    ("alloc/src/borrow.rs", Part::Relay),
    ("core/src/convert/", Part::Relay),
    ("core/src/iter/traits/iterator.rs", Part::Relay),
    ("alloc/src/collections/vec_deque/mod.rs", Part::VecDeque),
    ("alloc/src/collections/binary_heap", Part::BinaryHeap),
    ("alloc/src/string.rs", Part::String),
    ("alloc/src/str.rs", Part::String),
    ("alloc/src/fmt.rs", Part::String),
    ("std/src/sys/os_str/", Part::OsString),
    ("std/src/sys/unix/os_str.rs", Part::OsString),
    ("std/src/ffi/os_str.rs", Part::OsString),
    ("std/src/path.rs", Part::PathBuf),
    ("alloc/src/ffi/c_str.rs", Part::CString),
    ("alloc/src/boxed", Part::Box),
    ("alloc/src/sync.rs", Part::Arc),
    ("alloc/src/rc.rs", Part::Rc),
    ("std/src/collections/hash/map.rs", Part::HashMap),
    ("std/src/collections/hash/set.rs", Part::HashSet),
];

/// Prefixes of a package's folder, and of the path after its `src/`.
const PACKAGE_FILES: [(&str, &str, Part); 8] = [
    ("hashbrown-", "alloc.rs", Part::Allocator),
    ("hashbrown-", "raw", Part::RawTable),
    ("hashbrown-", "table.rs", Part::HashTable),
    ("hashbrown-", "map.rs", Part::HashMap),
    ("hashbrown-", "rustc_entry.rs", Part::HashMap),
    ("hashbrown-", "set.rs", Part::HashSet),
    ("allocator-api2-", "stable/alloc/", Part::Allocator),
    ("allocator-api2-", "alloc/", Part::Allocator),
];

/// Functions that are recognized by name. A debug build reuses some generic instances from std's own
/// dependencies, and those have no debug info.
const UNTYPED_FUNCTIONS: [(&str, Part); 3] = [
    ("alloc::alloc::", Part::Allocator),
    ("alloc::raw_vec::", Part::RawVec),
    ("hashbrown::raw::", Part::RawTable),
];

fn part_of(path: &str) -> Option<Part> {
    let (folder, file) = path.rsplit_once("/src/")?;
    let (parent, package) = folder.rsplit_once('/').unwrap_or(("", folder));
    if parent.ends_with("library") {
        let from_crate = &path[parent.len() + 1..];
        return STD_FILES.iter().find(|(start, _)| from_crate.starts_with(start)).map(|known| known.1);
    }
    let is_it = |known: &&(&str, &str, Part)| package.starts_with(known.0) && file.starts_with(known.1);
    PACKAGE_FILES.iter().find(is_it).map(|known| known.2)
}

pub fn is_container(path: &str) -> bool {
    part_of(path).is_some()
}

/// `("a::Map", ["u8", "(u8, u8)"])` for `a::Map<u8, (u8, u8)>`.
pub(super) fn split_generics(name: &str) -> (&str, Vec<&str>) {
    match name.strip_suffix('>').and_then(|name| name.split_once('<')) {
        Some((name, arguments)) => (name, split_outside_brackets(arguments, ", ")),
        None => (name, Vec::new()),
    }
}

#[derive(Debug)]
pub struct Clue {
    pub(super) part: Part,
    /// The function's name in the debug info, with the impl's generic arguments first and then its own.
    name: String,
    /// False if only line tables exist, which have no entry for a function with nothing inlined into it.
    knows_arguments: bool,
}

impl Clue {
    /// `function` is the frame's whole name, and `path` that of its source file.
    pub fn new(function: &str, path: Option<&str>, generic_name: Option<String>) -> Option<Self> {
        let by_name = |known: &&(&str, Part)| function.trim_start_matches('<').starts_with(known.0);
        let part =
            path.map_or_else(|| UNTYPED_FUNCTIONS.iter().find(by_name).map(|known| known.1), part_of)?;
        let knows_arguments = generic_name.is_some();
        let name = generic_name.or_else(|| Some((*segments(function).last()?).to_owned()))?;
        Some(Self { part, name, knows_arguments })
    }

    pub(super) fn function(&self) -> &str {
        split_generics(&self.name).0
    }

    pub(super) fn arguments(&self) -> Vec<&str> {
        if self.knows_arguments { split_generics(&self.name).1 } else { Vec::new() }
    }

    pub(super) fn is_not_generic(&self) -> bool {
        self.knows_arguments && self.arguments().is_empty()
    }

    /// The element type. Code that all element types share has only the allocator as its argument, and gives
    /// none.
    pub(super) fn element(&self) -> Option<&str> {
        let first = self.arguments().first().copied();
        first.filter(|first| !first.ends_with("::Global") && !is_generated(&self.name))
    }
}
