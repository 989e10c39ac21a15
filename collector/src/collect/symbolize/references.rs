//! Finds the `Arc`, `Rc` and `Weak` that types and variables contain, so that a heap scan can tell an owner
//! from a weak reference.
//!
//! Limited debug info has neither fields nor variables. Only a type's name can then be used.

use gimli::{AttributeValue, UnitOffset, UnitRef};
use rustc_hash::FxHashMap;

use super::dwarf::{self, Bytes, Dwarf};
use super::types::spell;
use super::variables::declared_path;
use crate::support::text::symbol::split_outside_brackets;
use crate::support::toolchain::stdlib;

/// How deep in a value its fields are followed.
const MAX_DEPTH: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reference {
    pub target: String,
    pub is_weak: bool,
}

impl Reference {
    /// Parses the reference that `type_` starts with, if any, and returns it with the remaining text.
    fn at_start_of(type_: &str) -> Option<(Self, &str)> {
        let (name, rest) = type_.split_once('<').filter(|(name, _)| ["Arc", "Rc", "Weak"].contains(name))?;
        let mut depth = 1;
        let (end, _) = rest.char_indices().find(|&(at, c)| {
            depth += i32::from(c == '<') - i32::from(c == '>' && !rest[..at].ends_with('-'));
            depth == 0
        })?;
        let target = split_outside_brackets(&rest[..end], ", ")[0].to_owned();
        Some((Self { target, is_weak: name == "Weak" }, &rest[end + 1..]))
    }
}

#[derive(Default)]
pub struct References {
    /// Keyed by a type's bare name, or by a closure's spelled name. std's own types are left out.
    of_types: FxHashMap<String, Vec<Reference>>,
    /// Keyed by the variable's [`declared_path`].
    of_variables: FxHashMap<String, Vec<Reference>>,
}

struct Unit<'a> {
    unit: UnitRef<'a, Bytes>,
    known: FxHashMap<UnitOffset, Vec<Reference>>,
}

impl Unit<'_> {
    /// The references stored directly in this type, variable or field, and not behind a pointer.
    fn inside(&mut self, offset: UnitOffset, depth: usize) -> Vec<Reference> {
        if let Some(known) = self.known.get(&offset) {
            return known.clone();
        }
        let mut found = depth.checked_sub(1).and_then(|depth| self.read(offset, depth)).unwrap_or_default();
        found.sort_unstable();
        found.dedup();
        self.known.entry(offset).or_insert(found).clone()
    }

    fn read(&mut self, offset: UnitOffset, depth: usize) -> Option<Vec<Reference>> {
        let unit = self.unit;
        let mut tree = unit.entries_tree(Some(offset)).ok()?;
        let root = tree.root().ok()?;
        let mut parts = Vec::new();
        match root.entry().tag() {
            gimli::DW_TAG_variable | gimli::DW_TAG_member | gimli::DW_TAG_array_type => {
                let AttributeValue::UnitRef(type_) = root.entry().attr_value(gimli::DW_AT_type)? else {
                    return None;
                };
                parts.push(type_);
            }
            gimli::DW_TAG_structure_type
            | gimli::DW_TAG_union_type
            | gimli::DW_TAG_variant_part
            | gimli::DW_TAG_variant => {
                let name = root.entry().attr_value(gimli::DW_AT_name).and_then(|it| dwarf::text(unit, it));
                let name = name.unwrap_or_default();
                if Reference::at_start_of(name).is_some() {
                    return Some(vec![Reference::at_start_of(&spell(name, &mut |_| None))?.0]);
                }
                let mut children = root.children();
                while let Some(child) = children.next().ok()? {
                    parts.push(child.entry().offset());
                }
            }
            _ => {}
        }
        Some(parts.into_iter().flat_map(|part| self.inside(part, depth)).collect())
    }
}

impl References {
    /// `place_of` locates a closure, as it does for [`spell`].
    pub fn read(dwarf: &Dwarf, place_of: &mut dyn FnMut(&str) -> Option<String>) -> Self {
        let mut all = Self::default();
        dwarf.for_each_unit(|unit| _ = all.read_unit(Unit { unit, known: FxHashMap::default() }, place_of));
        for references in all.of_types.values_mut() {
            references.sort_unstable();
            references.dedup();
        }
        all
    }

    fn read_unit(&mut self, mut unit: Unit, place_of: &mut dyn FnMut(&str) -> Option<String>) -> Option<()> {
        dwarf::for_each_item(unit.unit, &[gimli::DW_TAG_structure_type, gimli::DW_TAG_variable], |item| {
            let is_variable = item.tag == gimli::DW_TAG_variable;
            let is_wanted =
                is_variable || item.modules.first().is_some_and(|it| !stdlib::CRATES.contains(it));
            let found = if is_wanted { unit.inside(item.offset, MAX_DEPTH) } else { Vec::new() };
            if found.is_empty() {
                return Some(());
            }
            let name = item.text(gimli::DW_AT_name).unwrap_or_default();
            if is_variable {
                let symbol = item.text(gimli::DW_AT_linkage_name).unwrap_or(name);
                self.of_variables.entry(declared_path(symbol)).or_default().extend(found);
            } else {
                let bare = name.split('<').next().unwrap_or(name);
                let key = spell(&format!("{}::{bare}", item.modules.join("::")), place_of);
                self.of_types.entry(key).or_default().extend(found);
            }
            Some(())
        })
    }

    pub fn in_variable(&self, path: &str) -> Vec<Reference> {
        self.of_variables.get(path).cloned().unwrap_or_default()
    }

    /// The references that a spelled type names, and those in the fields of the other types that it names.
    pub fn in_type(&self, mut type_: &str) -> Vec<Reference> {
        let (mut found, is_in_name) = (Vec::new(), |c: char| c.is_alphanumeric() || c == '_');
        while let Some(start) = type_.find(|c| is_in_name(c) || c == '{') {
            type_ = &type_[start..];
            if let Some((reference, rest)) = Reference::at_start_of(type_) {
                found.push(reference);
                type_ = rest;
                continue;
            }
            let end = if type_.starts_with('{') {
                type_.find('}').map(|at| at + 1)
            } else {
                type_.find(|c| !is_in_name(c))
            };
            let (name, rest) = type_.split_at(end.unwrap_or(type_.len()));
            found.extend(self.of_types.get(name).into_iter().flatten().cloned());
            type_ = rest;
        }
        found
    }
}

#[test]
fn a_type_has_the_references_that_it_names_and_those_of_its_parts() {
    let reference = |target: &str, is_weak| Reference { target: target.into(), is_weak };
    let of_types = [("Watch", "Doc"), ("{closure at a.rs:3}", "Job")];
    let of_types = of_types.into_iter().map(|(name, target)| (name.into(), vec![reference(target, true)]));
    let references = References { of_types: of_types.collect(), ..References::default() };
    assert_eq!(
        references.in_type("HashMap<Weak<dyn Fn() -> u8>, (Watch, Arc<Mutex<Watch>>, {closure at a.rs:3})>"),
        [("dyn Fn() -> u8", true), ("Doc", true), ("Mutex<Watch>", false), ("Job", true)]
            .map(|it| reference(it.0, it.1))
    );
    assert_eq!(references.in_type("MyArc<u8> {é Arc<"), []);
}
