//! The debugging entries of the types in one object file.
//!
//! rustc describes a type again in each object file that uses it, so only those of the code that allocates
//! are read. After link-time optimisation such a file has several compilation units, which refer to each
//! other's types. They are recognized by the table of abbreviations that they share.

use std::sync::Arc;

use gimli::{AttributeValue, DebugInfoOffset, DebuggingInformationEntry, DwAt, DwTag, Unit, UnitRef};
use rustc_hash::FxHashMap;

use crate::collect::symbolize::dwarf::{self, Bytes};

const NAMED_TYPES: [DwTag; 5] = [
    gimli::DW_TAG_structure_type,
    gimli::DW_TAG_enumeration_type,
    gimli::DW_TAG_union_type,
    gimli::DW_TAG_base_type,
    gimli::DW_TAG_pointer_type,
];

pub struct TypeEntries {
    /// In the order of their offsets.
    units: Vec<Unit<Bytes>>,
    /// Names have their module paths.
    pub by_name: FxHashMap<Arc<str>, DebugInfoOffset>,
    pub names: FxHashMap<DebugInfoOffset, Arc<str>>,
}

impl TypeEntries {
    /// What tells the unit's object file from others. Split units each have sections of their own.
    pub fn key(unit: UnitRef<Bytes>) -> (usize, usize) {
        (std::ptr::from_ref(unit.dwarf).addr(), unit.header.debug_abbrev_offset().0)
    }

    pub fn around(unit: UnitRef<Bytes>) -> Self {
        let mut headers = unit.dwarf.units();
        let headers = std::iter::from_fn(|| headers.next().ok()?);
        let beside = headers.filter(|it| it.debug_abbrev_offset() == unit.header.debug_abbrev_offset());
        let units = Vec::from_iter(beside.filter_map(|header| unit.dwarf.unit(header).ok()));
        let (mut by_name, mut names) = (FxHashMap::default(), FxHashMap::default());
        for own in &units {
            dwarf::for_each_item(own.unit_ref(unit.dwarf), &NAMED_TYPES, |item| {
                let path = item.modules.iter().copied().chain(item.text(gimli::DW_AT_name));
                let name: Arc<str> = Vec::from_iter(path).join("::").into();
                let offset = item.offset.to_debug_info_offset(&own.header)?;
                by_name.insert(Arc::clone(&name), offset);
                names.insert(offset, name);
                Some(())
            });
        }
        Self { units, by_name, names }
    }

    pub fn at<'a>(&'a self, sections: &'a gimli::Dwarf<Bytes>, offset: DebugInfoOffset) -> Option<Entry<'a>> {
        let after = self.units.partition_point(|unit| unit.header.debug_info_offset() <= Some(offset));
        let unit = self.units[after.checked_sub(1)?].unit_ref(sections);
        Some(Entry { unit, entry: unit.entry(offset.to_unit_offset(&unit.header)?).ok()? })
    }
}

pub struct Entry<'a> {
    unit: UnitRef<'a, Bytes>,
    entry: DebuggingInformationEntry<Bytes>,
}

impl Entry<'_> {
    pub fn tag(&self) -> DwTag {
        self.entry.tag()
    }

    pub fn name(&self) -> Option<&'static str> {
        dwarf::text(self.unit, self.entry.attr_value(gimli::DW_AT_name)?)
    }

    pub fn number(&self, name: DwAt) -> Option<u64> {
        let value = self.entry.attr_value(name)?;
        value.udata_value().or_else(|| value.sdata_value().map(i64::cast_unsigned))
    }

    pub fn reference(&self, name: DwAt) -> Option<DebugInfoOffset> {
        match self.entry.attr_value(name)? {
            AttributeValue::UnitRef(offset) => offset.to_debug_info_offset(&self.unit.header),
            AttributeValue::DebugInfoRef(offset) => Some(offset),
            _ => None,
        }
    }

    pub fn type_(&self) -> Option<DebugInfoOffset> {
        self.reference(gimli::DW_AT_type)
    }

    pub fn children(&self, tag: DwTag) -> Option<Vec<Self>> {
        let mut tree = self.unit.entries_tree(Some(self.entry.offset())).ok()?;
        let (mut children, mut found) = (tree.root().ok()?.children(), Vec::new());
        while let Some(child) = children.next().ok()? {
            found.extend(
                (child.entry().tag() == tag).then(|| Self { unit: self.unit, entry: child.entry().clone() }),
            );
        }
        Some(found)
    }
}
