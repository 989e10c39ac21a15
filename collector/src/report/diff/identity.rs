//! Decides whether frames of two profiles are the same function. Lines, files, hashes, generic arguments,
//! closure numbers, mangling, inlining and a move to another module make no difference.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::profile::{FrameId, Origin};
use crate::report::select::{Detail, SelectedProfile, View};
use crate::support::text::symbol;
use crate::support::toolchain::suffixes;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Identity {
    /// A number that is the same on both sides. A closure has the number of the function around it.
    pub function: usize,
    pub is_closure: bool,
}

/// One of the two profiles.
pub struct Side<'a> {
    pub view: View<'a>,
    identities: FxHashMap<FrameId, Identity>,
}

impl Side<'_> {
    /// The identity of a frame on one of this side's stacks.
    pub fn identity(&self, frame: FrameId) -> Identity {
        self.identities[&frame]
    }
}

/// The base and the head, with the same numbers for the same functions.
pub type Sides<'a> = [Side<'a>; 2];

pub fn sides<'a>(base: &'a SelectedProfile<'a>, head: &'a SelectedProfile<'a>) -> Sides<'a> {
    let mut numbers = FxHashMap::default();
    let [mut base, head] = [base, head].map(|profile| side(profile, &mut numbers));
    let moves = moves(&numbers, &base, &head);
    for identity in base.identities.values_mut() {
        identity.function = moves.get(&identity.function).copied().unwrap_or(identity.function);
    }
    [base, head]
}

fn side<'a>(profile: &'a SelectedProfile<'a>, numbers: &mut FxHashMap<String, usize>) -> Side<'a> {
    let view = profile.view(Detail::Trimmed);
    let mut by_name: FxHashMap<(Arc<str>, bool), Identity> = FxHashMap::default();
    let mut identities = FxHashMap::default();
    for (id, frame) in profile.stored.stacks.frames_with_ids() {
        let is_symbol = !matches!(frame.origin, Origin::Region | Origin::Marker);
        let identity = by_name.entry((view.symbol(id), is_symbol)).or_insert_with_key(|(name, _)| {
            let (path, is_closure) = if is_symbol {
                canonical(&symbol::with_arrows(name.to_string()))
            } else {
                (name.to_string(), false)
            };
            let next = numbers.len();
            Identity { function: *numbers.entry(path).or_insert(next), is_closure }
        });
        identities.insert(id, *identity);
    }
    Side { view, identities }
}

/// Finds the functions that moved to another module, and maps their numbers in the base to those in the head.
/// A function has moved if only the base has it, and exactly one function of that name is new.
fn moves(numbers: &FxHashMap<String, usize>, base: &Side, head: &Side) -> FxHashMap<usize, usize> {
    let [old, new] =
        [base, head].map(|side| side.identities.values().map(|id| id.function).collect::<FxHashSet<_>>());
    let mut by_name: FxHashMap<&str, [Vec<usize>; 2]> = FxHashMap::default();
    for (path, number) in numbers.iter().filter(|(_, number)| old.contains(number) != new.contains(number)) {
        by_name.entry(without_modules(path)).or_default()[usize::from(new.contains(number))].push(*number);
    }
    let unique = |[from, to]: [Vec<usize>; 2]| (from.len() == 1 && to.len() == 1).then(|| (from[0], to[0]));
    by_name.into_values().filter_map(unique).collect()
}

/// `Parser::next` for `demo::parse::Parser::next`, `run` for `demo::cli::run`.
fn without_modules(mut path: &str) -> &str {
    while let Some((_, rest)) = path.split_once("::").filter(|_| !path.starts_with(char::is_uppercase)) {
        path = rest;
    }
    path
}

fn without_generics(text: &str) -> &str {
    text.split('<').next().unwrap_or(text)
}

fn is_hash(segment: &str) -> bool {
    segment.strip_prefix('h').is_some_and(|hex| hex.len() == 16 && hex.bytes().all(|b| b.is_ascii_hexdigit()))
}

/// A function's path in a form that both mangling schemes share, and whether the symbol is a closure within
/// that function.
fn canonical(function: &str) -> (String, bool) {
    // A frame that has no symbol is named by its address, after `+0x`.
    let ends = suffixes::COPIES.into_iter().chain(["+0x"]).filter_map(|mark| function.find(mark));
    let function = &function[..ends.min().unwrap_or(function.len())];
    if function.starts_with("0x") {
        return ("0x".to_owned(), false);
    }
    let (mut parts, mut is_closure) = (Vec::new(), false);
    for (index, segment) in symbol::segments(function).into_iter().enumerate() {
        match symbol::impl_parts(segment) {
            Some((type_, trait_)) if index == 0 || segment.starts_with("<impl ") => {
                parts = vec![without_generics(type_)];
                parts.extend(trait_.and_then(|path| without_generics(path).rsplit("::").next()));
            }
            Some(_generic_arguments) => {}
            None if symbol::is_generated(segment) => is_closure = true,
            None if is_hash(segment) => {}
            None => parts.push(without_generics(segment)),
        }
    }
    (parts.join("::"), is_closure)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_function_agree() {
        for spellings in [
            &["a::Map<K,V>::get", "<a::Map<u8, b::C>>::get::<str>", "a::b::<impl a::Map<K,V>>::get"][..],
            &[
                "<a::X<T> as core::clone::Clone>::clone",
                "a::b::<impl core::clone::Clone for a::X<u8>>::clone",
            ],
            &["a::f::{{closure}}", "a::f::{closure#0}", "a::f::<u8>::{closure#7}", "a::f::{async_fn}"],
            &["a::f", "a::f::h0123456789abcdef", "a::f.llvm.4711"],
            &["libz.so+0x12", "libz.so+0x9f0"],
        ] {
            assert!(spellings.iter().all(|name| canonical(name) == canonical(spellings[0])), "{spellings:?}");
        }
        assert_ne!(canonical("<a::X as a::Debug>::fmt"), canonical("<a::X as a::Display>::fmt"));
    }
}
