//! Infers a block's type, with its module paths, from the frames next to the allocator.
//!
//! The innermost container owns the block: `Vec<String>::clone` also allocates `String`s. Among
//! that container's frames the outermost names the element, since an optimised build shares inner
//! functions such as `grow_one` between types of one size.

use super::clue::{Clue, Part, split_generics};

/// The node types that std allocates in a `Box`, each with the container that it is a part of.
const BOXED_NODES: [(&str, &str); 7] = [
    ("alloc::sync::ArcInner", "Arc"),
    ("alloc::rc::RcInner", "Rc"),
    ("alloc::rc::RcBox", "Rc"),
    ("alloc::collections::btree::node::LeafNode", "BTreeMap"),
    ("alloc::collections::btree::node::InternalNode", "BTreeMap"),
    ("alloc::collections::linked_list::Node", "LinkedList"),
    ("std::sync::mpmc::list::Block", "Channel"),
];
const CHANNEL_COUNTER: &str = "std::sync::mpmc::counter::Counter";
pub(super) const SET_VALUE: &str = "alloc::collections::btree::set_val::SetValZST";

/// `clues` are those of the frames from the allocator outwards, up to the first frame without one.
pub fn infer(clues: &[&Clue]) -> Option<String> {
    let clues = &clues[clues.iter().position(|clue| clue.part != Part::Allocator)?..];
    match clues[0].part {
        Part::RawVec => vector(clues),
        Part::RawTable => hash_table(clues),
        Part::Box => boxed(clues),
        Part::Arc => shared("Arc", clues),
        Part::Rc => shared("Rc", clues),
        // A `collect` that reuses its source's buffer shrinks it to a whole number of the new elements.
        Part::Relay if clues[0].function() == "from_iter_in_place" => {
            Some(format!("Vec<{}>", clues[0].arguments().get(1)?))
        }
        _ => None,
    }
}

/// Splits off one container's frames. They end at its `clone`, whose caller may be another such container.
fn own_frames<'a, 'c>(clues: &'a [&'c Clue], parts: &[Part]) -> (&'a [&'c Clue], &'a [&'c Clue]) {
    let count = clues.iter().take_while(|clue| parts.contains(&clue.part)).count();
    let clone = clues[..count].iter().position(|clue| ["clone", "clone_from"].contains(&clue.function()));
    clues.split_at(clone.map_or(count, |at| at + 1))
}

fn vector(clues: &[&Clue]) -> Option<String> {
    let (own, outer) = own_frames(clues, &[Part::RawVec, Part::Vec, Part::Relay]);
    let element = own.iter().rev().filter(|clue| clue.part != Part::Relay).find_map(|clue| clue.element());
    let may_be_bytes = element.is_none_or(|element| element == "u8");
    let owner = outer.first().map(|clue| clue.part);
    let outer_element = || {
        let (own, _) = own_frames(outer, owner.as_slice());
        own.iter().rev().find_map(|clue| clue.element())
    };
    // `VecDeque<Vec<u8>>::resize` calls `Vec::clone`, while a `VecDeque`'s own buffer is a bare `RawVec`.
    let is_bare = own.iter().all(|clue| clue.part == Part::RawVec);
    Some(match owner {
        Some(Part::String) if may_be_bytes => "String".into(),
        Some(Part::CString) if may_be_bytes => "CString".into(),
        Some(Part::OsString | Part::PathBuf) if may_be_bytes => {
            let is_path = outer.iter().any(|clue| clue.part == Part::PathBuf);
            if is_path { "PathBuf" } else { "OsString" }.into()
        }
        Some(Part::VecDeque) if is_bare => format!("VecDeque<{}>", outer_element().or(element)?),
        Some(Part::BinaryHeap) => format!("BinaryHeap<{}>", outer_element().or(element)?),
        Some(Part::Box) => format!("Box<{}>", slice_or_str(&format!("[{}]", element?), outer, Part::Box)),
        _ => format!("Vec<{}>", element?),
    })
}

/// Tells `str` from `[u8]`. Both are allocated as bytes, but `str` by a `from` or `clone` that is not
/// generic.
fn slice_or_str<'a>(pointee: &'a str, clues: &[&Clue], part: Part) -> &'a str {
    let is_for_str = |clue: &&Clue| {
        clue.part == part && ["from", "clone"].contains(&clue.function()) && clue.is_not_generic()
    };
    if pointee == "[u8]" && clues.iter().any(is_for_str) { "str" } else { pointee }
}

fn pointee<'a>(clues: &[&'a Clue]) -> Option<&'a str> {
    let part = clues[0].part;
    let element = clues.iter().take_while(|clue| clue.part == part).find_map(|clue| clue.element())?;
    Some(slice_or_str(element, clues, part))
}

fn boxed(clues: &[&Clue]) -> Option<String> {
    let pointee = pointee(clues)?;
    let (name, arguments) = split_generics(pointee);
    Some(match (BOXED_NODES.iter().find(|node| node.0 == name), &arguments[..]) {
        (Some(_), [key, SET_VALUE]) => format!("BTreeSet<{key}>"),
        (Some((_, container)), _) => format!("{container}<{}>", arguments.join(", ")),
        (None, [channel]) if name == CHANNEL_COUNTER => (*channel).to_owned(),
        (None, _) => format!("Box<{pointee}>"),
    })
}

fn shared(container: &str, clues: &[&Clue]) -> Option<String> {
    Some(format!("{container}<{}>", pointee(clues)?))
}

fn hash_table(clues: &[&Clue]) -> Option<String> {
    let raw = clues.iter().take_while(|clue| matches!(clue.part, Part::RawTable | Part::Allocator)).count();
    let (raw, outer) = clues.split_at(raw);
    let (own, _) = own_frames(outer, &[Part::HashTable, Part::HashMap, Part::HashSet]);
    let of = |part| own.iter().filter(move |clue| clue.part == part).map(|clue| clue.arguments());
    // hashbrown's own map is the innermost, and its third argument is the hasher wherever it has one.
    let hasher = of(Part::HashMap).next().and_then(|arguments| arguments.get(2).copied());
    let hasher = hasher.map(|hasher| format!(", {hasher}")).unwrap_or_default();
    let outermost = |part, least: usize| of(part).rfind(|arguments| arguments.len() >= least);
    Some(match (outermost(Part::HashMap, 2), outermost(Part::HashSet, 1), outermost(Part::HashTable, 1)) {
        (_, Some(set), _) => format!("HashSet<{}{hasher}>", set[0]),
        (Some(map), ..) => format!("HashMap<{}, {}{hasher}>", map[0], map[1]),
        (.., Some(table)) => format!("HashTable<{}>", table[0]),
        _ => {
            let typed = raw.iter().rev().filter(|clue| clue.part == Part::RawTable);
            format!("RawTable<{}>", typed.filter_map(|clue| clue.element()).next()?)
        }
    })
}
