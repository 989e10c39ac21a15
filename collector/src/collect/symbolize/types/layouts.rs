//! Reads the layouts of types from full debug info.

use std::sync::Arc;

use gimli::DebugInfoOffset;
use rustc_hash::FxHashMap;

use super::boxing::{self, Payload};
use super::clue::split_generics;
use super::layout::{Enum, Layout, Part, Shape, TypeEntry, Variant, number_bytes};
use super::type_entries::{Entry, TypeEntries};
use crate::collect::symbolize::dwarf::{Bytes, Dwarf};
use crate::support::text::symbol::{self, split_outside_brackets};
use crate::support::toolchain::stdlib;

/// How deep in a value its fields are followed.
const MAX_DEPTH: usize = 32;
/// Parts of one type beyond this many are not judged.
const MAX_PARTS: usize = 1024;

type Known = FxHashMap<DebugInfoOffset, Option<Arc<Layout>>>;

/// What has been read of each object file.
#[derive(Default)]
pub struct Layouts(FxHashMap<(usize, usize), (TypeEntries, Known)>);

impl Layouts {
    fn reader<'a>(&'a mut self, dwarf: &'a Dwarf, near: u64) -> Option<Reader<'a>> {
        let unit = dwarf.unit(near)?;
        let read = || (TypeEntries::around(unit), Known::default());
        let (types, known) = self.0.entry(TypeEntries::key(unit)).or_insert_with(read);
        Some(Reader { sections: unit.dwarf, near, types, known })
    }

    /// The type of this name, if the object file with the code at `near` describes it.
    pub fn named(&mut self, dwarf: &Dwarf, near: u64, name: &str) -> Option<Arc<Layout>> {
        // A number needs no debug info, which the unit of a string's code often lacks.
        if let Some(bytes) = number_bytes(name) {
            return Some(Arc::new(Layout { name: name.into(), bytes, ..Layout::default() }));
        }
        if let Some(array) = name.strip_prefix('[').and_then(|name| name.strip_suffix(']')) {
            let [element, count] = split_outside_brackets(array, "; ")[..] else { return None };
            return array_of(self.named(dwarf, near, element)?, count.parse().ok()?).map(Arc::new);
        }
        let mut reader = self.reader(dwarf, near)?;
        reader.layout(*reader.types.by_name.get(name)?, MAX_DEPTH)
    }

    pub fn at(&mut self, dwarf: &Dwarf, entry: TypeEntry) -> Option<Arc<Layout>> {
        self.reader(dwarf, entry.near)?.layout(entry.offset, MAX_DEPTH)
    }
}

fn array_of(element: Arc<Layout>, count: u64) -> Option<Layout> {
    let Layout { has_cell, has_niche, .. } = *element;
    let (name, bytes) = (format!("[{}; {count}]", element.name).into(), element.bytes.checked_mul(count)?);
    let part = (!element.parts.is_empty()).then(|| whole(Shape::Array { element, count }));
    Some(Layout { name, bytes, parts: Vec::from_iter(part), has_cell, has_niche })
}

fn whole(shape: Shape) -> Part {
    Part { offset: 0, field: None, shape }
}

fn is_of_std(name: &str) -> bool {
    name.starts_with('(') || symbol::first_crate(name).is_some_and(|it| stdlib::CRATES.contains(&it))
}

struct Member {
    name: &'static str,
    offset: u64,
    type_: DebugInfoOffset,
}

impl Member {
    fn of(entry: &Entry) -> Option<Self> {
        let offset = entry.number(gimli::DW_AT_data_member_location).unwrap_or(0);
        Some(Self { name: entry.name().unwrap_or_default(), offset, type_: entry.type_()? })
    }

    fn all_in(entry: &Entry) -> Option<Vec<Self>> {
        entry.children(gimli::DW_TAG_member)?.iter().map(Self::of).collect()
    }
}

fn count_of(array: &Entry) -> Option<u64> {
    array.children(gimli::DW_TAG_subrange_type)?.first()?.number(gimli::DW_AT_count)
}

struct Reader<'a> {
    sections: &'a gimli::Dwarf<Bytes>,
    near: u64,
    types: &'a TypeEntries,
    known: &'a mut Known,
}

impl<'a> Reader<'a> {
    fn entry(&self, offset: DebugInfoOffset) -> Option<Entry<'a>> {
        self.types.at(self.sections, offset)
    }

    /// The offset of the first field of this name, in the struct or in the structs within it.
    fn offset_of(&self, within: DebugInfoOffset, name: &str, depth: usize) -> Option<u64> {
        let members = Member::all_in(&self.entry(within)?)?;
        let inside =
            |it: &Member| it.offset.checked_add(self.offset_of(it.type_, name, depth.checked_sub(1)?)?);
        members
            .iter()
            .find(|it| it.name == name)
            .map(|it| it.offset)
            .or_else(|| members.iter().find_map(inside))
    }

    fn layout(&mut self, offset: DebugInfoOffset, depth: usize) -> Option<Arc<Layout>> {
        if let Some(known) = self.known.get(&offset) {
            return known.clone();
        }
        let layout = self.read(offset, depth.checked_sub(1)?).map(Arc::new);
        self.known.entry(offset).or_insert(layout).clone()
    }

    /// The size of a type, without reading its fields. They may lead back to the type that asks.
    fn bytes_of(&self, offset: DebugInfoOffset, depth: usize) -> Option<u64> {
        let entry = self.entry(offset)?;
        match entry.tag() {
            gimli::DW_TAG_pointer_type => Some(8),
            gimli::DW_TAG_array_type => {
                self.bytes_of(entry.type_()?, depth.checked_sub(1)?)?.checked_mul(count_of(&entry)?)
            }
            _ => entry.number(gimli::DW_AT_byte_size),
        }
    }

    fn read(&mut self, offset: DebugInfoOffset, depth: usize) -> Option<Layout> {
        let entry = self.entry(offset)?;
        let name = self.types.names.get(&offset).cloned().unwrap_or_default();
        let plain =
            Layout { name: Arc::clone(&name), bytes: self.bytes_of(offset, depth)?, ..Layout::default() };
        let at = |field| self.offset_of(offset, field, 4);
        Some(match (entry.tag(), split_generics(&name).0) {
            (gimli::DW_TAG_array_type, _) => {
                array_of(self.layout(entry.type_()?, depth)?, count_of(&entry)?)?
            }
            (gimli::DW_TAG_enumeration_type, _) | (_, "bool" | "char") => Layout { has_niche: true, ..plain },
            (_, "alloc::vec::Vec") => {
                let parameters = entry.children(gimli::DW_TAG_template_type_parameter)?;
                let element = parameters.first()?.type_()?;
                let shape = Shape::Vector {
                    capacity: at("cap")?,
                    pointer: at("ptr")?,
                    length: at("len")?,
                    element: TypeEntry { near: self.near, offset: element },
                    element_bytes: self.bytes_of(element, depth)?,
                };
                Layout { parts: vec![whole(shape)], has_niche: true, ..plain }
            }
            (_, "bytes::bytes::Bytes") => {
                let shape = Shape::Slice { pointer: at("ptr")?, length: at("len")?, owner: at("data")? };
                Layout { parts: vec![whole(shape)], has_cell: true, ..plain }
            }
            (_, "core::mem::maybe_uninit::MaybeUninit") => {
                let value = Member::all_in(&entry)?.into_iter().find(|it| it.name == "value")?;
                let value = self.layout(value.type_, depth)?;
                let has_cell = value.has_cell;
                let part = (!value.parts.is_empty()).then(|| whole(Shape::Uninit(value)));
                Layout { parts: Vec::from_iter(part), has_cell, ..plain }
            }
            (gimli::DW_TAG_structure_type, bare) => {
                if let Some(variants) = entry.children(gimli::DW_TAG_variant_part)?.first() {
                    return self.read_enum(plain, variants, depth);
                }
                let owner = (!is_of_std(&name)).then(|| symbol::segments(bare).pop()).flatten();
                let Layout { parts, has_cell, has_niche, .. } = self.fields(offset, owner, depth)?;
                let is_cell = bare == "core::cell::UnsafeCell";
                Layout { parts, has_cell: has_cell || is_cell, has_niche: has_niche && !is_cell, ..plain }
            }
            _ => plain,
        })
    }

    /// The fields of a struct or variant, as a layout without padding. `owner` is its name, unless it is std's.
    fn fields(&mut self, offset: DebugInfoOffset, owner: Option<&str>, depth: usize) -> Option<Layout> {
        let mut all = Layout::default();
        for member in Member::all_in(&self.entry(offset)?)? {
            let layout = self.layout(member.type_, depth)?;
            all.bytes = all.bytes.checked_add(layout.bytes)?;
            (all.has_cell, all.has_niche) =
                (all.has_cell || layout.has_cell, all.has_niche || layout.has_niche);
            // The fields of a tuple are called `__0`, `__1` and so on.
            let field =
                || owner.map(|owner| format!("{owner}::{}", member.name.trim_start_matches("__")).into());
            for part in layout.parts.iter().take(MAX_PARTS - all.parts.len()) {
                let (offset, field) =
                    (part.offset.checked_add(member.offset)?, part.field.clone().or_else(field));
                all.parts.push(Part { offset, field, shape: part.shape.clone() });
            }
        }
        Some(all)
    }

    fn read_enum(&mut self, plain: Layout, variant_part: &Entry, depth: usize) -> Option<Layout> {
        let tag = match variant_part.reference(gimli::DW_AT_discr) {
            Some(tag) => {
                let tag = Member::of(&self.entry(tag)?)?;
                (tag.offset, self.bytes_of(tag.type_, depth)?.min(8))
            }
            None => (0, 0),
        };
        let mask = u64::MAX.checked_shr(64 - 8 * tag.1 as u32).unwrap_or(0);
        let path = split_generics(&plain.name).0;
        let own_name = (!is_of_std(path)).then(|| symbol::segments(path).pop()).flatten();
        let (mut variants, mut payloads, mut has_cell) = (Vec::new(), Vec::new(), false);
        for variant in variant_part.children(gimli::DW_TAG_variant)? {
            let Member { name, type_, .. } = Member::all_in(&variant)?.pop()?;
            let owner = own_name.map(|own| format!("{own}::{name}"));
            let fields = self.fields(type_, owner.as_deref(), depth)?;
            let tag = variant.number(gimli::DW_AT_discr_value).map(|value| value & mask);
            has_cell |= fields.has_cell;
            payloads.push(Payload { name, bytes: fields.bytes, has_niche: fields.has_niche });
            variants.push(Variant { tag, parts: fields.parts, rank: None });
        }
        // The state of a future is an enum too, but not one that anybody wrote.
        let is_written = own_name.is_some_and(|name| !symbol::is_generated(name));
        let boxable = boxing::choices(path, plain.bytes, &payloads).filter(|_| is_written);
        for (variant, payload) in variants.iter_mut().zip(&payloads) {
            variant.rank = boxable.iter().flat_map(|it| &it.largest).position(|it| *it.name == *payload.name);
        }
        let is_of_note = boxable.is_some() || variants.iter().any(|variant| !variant.parts.is_empty());
        let enum_ =
            Enum { bytes: plain.bytes, is_option: path == "core::option::Option", tag, variants, boxable };
        let part = is_of_note.then(|| whole(Shape::Enum(Arc::new(enum_))));
        Some(Layout { parts: Vec::from_iter(part), has_cell, has_niche: true, ..plain })
    }
}
