//! Which types and variables contain an `Arc`, `Rc` or `Weak`, by their names and the debug info.
//!
//! Limited debug info has no fields and no variables. A type's name then says all that is known.

use gimli::{AttributeValue, UnitOffset, UnitRef};
use rustc_hash::FxHashMap;

use super::dwarf::{Bytes, Dwarf};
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
    /// If `type_` starts with one: that, and the text after it.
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
    /// By a type's bare name, or a closure's as it is spelled. The containers of std are not among them.
    of_types: FxHashMap<String, Vec<Reference>>,
    /// By declared path.
    of_variables: FxHashMap<String, Vec<Reference>>,
}

struct Unit<'a> {
    unit: UnitRef<'a, Bytes>,
    known: FxHashMap<UnitOffset, Vec<Reference>>,
}

impl Unit<'_> {
    fn text(&self, value: Option<AttributeValue<Bytes>>) -> Option<&'static str> {
        self.unit.attr_string(value?).ok()?.to_string().ok()
    }

    /// Those in a value of this type, variable or field itself, and not behind a pointer.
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
                let name = self.text(root.entry().attr_value(gimli::DW_AT_name)).unwrap_or_default();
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
    /// `place_of` is as for [`spell`].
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
        let (source, mut attributes) = (unit.unit, Vec::new());
        let (mut entries, mut modules) = (source.entries_raw(None).ok()?, Vec::new());
        while !entries.is_empty() {
            let (offset, outer) =
                (entries.next_offset(), usize::try_from(entries.next_depth() - 1).unwrap_or(0));
            modules.truncate(outer);
            let Some(kind) = entries.read_abbreviation().ok()? else { continue };
            let tags = [gimli::DW_TAG_namespace, gimli::DW_TAG_structure_type, gimli::DW_TAG_variable];
            if modules.len() < outer || !tags.contains(&kind.tag()) {
                entries.skip_attributes(kind.attributes()).ok()?;
                continue;
            }
            entries.read_attributes(kind.attributes(), &mut attributes).ok()?;
            let text =
                |name| unit.text(attributes.iter().find(|it| it.name() == name).map(gimli::Attribute::value));
            let (name, symbol) =
                (text(gimli::DW_AT_name).unwrap_or_default(), text(gimli::DW_AT_linkage_name));
            if kind.tag() == gimli::DW_TAG_namespace {
                modules.push(name);
            } else if kind.tag() == gimli::DW_TAG_variable {
                let found = unit.inside(offset, MAX_DEPTH);
                if !found.is_empty() {
                    self.of_variables.entry(declared_path(symbol.unwrap_or(name))).or_default().extend(found);
                }
            } else if modules.first().is_some_and(|first| !stdlib::CRATES.contains(first)) {
                let found = unit.inside(offset, MAX_DEPTH);
                if !found.is_empty() {
                    let bare = name.split('<').next().unwrap_or(name);
                    let key = spell(&format!("{}::{bare}", modules.join("::")), place_of);
                    self.of_types.entry(key).or_default().extend(found);
                }
            }
        }
        Some(())
    }

    pub fn in_variable(&self, path: &str) -> Vec<Reference> {
        self.of_variables.get(path).cloned().unwrap_or_default()
    }

    /// Those that a spelled type names, and those in the fields of the other types that it names.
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
