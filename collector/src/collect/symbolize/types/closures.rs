//! Where closures and async blocks are written. Their types have no entries in limited debug info,
//! but their functions do.

use gimli::{AttributeValue, UnitRef};
use rustc_hash::{FxHashMap, FxHashSet};

use super::clue::split_generics;
use crate::collect::symbolize::dwarf::{Bytes, Dwarf};
use crate::support::text::symbol;
use crate::support::toolchain::stdlib;

#[derive(Default)]
pub struct Closures {
    /// `lib.rs:24` by `a::f::{closure#0}`.
    places: FxHashMap<String, String>,
    /// By where each is in memory, since split units all have the same offset.
    read_units: FxHashSet<usize>,
    has_read_all: bool,
}

impl Closures {
    /// The unit that holds `near` is read first, and usually has it.
    pub fn place(&mut self, dwarf: &Dwarf, function: &str, near: u64) -> Option<String> {
        if symbol::first_crate(function).is_some_and(|name| stdlib::CRATES.contains(&name)) {
            return None;
        }
        if !self.places.contains_key(function)
            && let Some(unit) = dwarf.unit(near)
            && self.read_units.insert(std::ptr::from_ref(unit.unit).addr())
        {
            self.read(unit);
        }
        if !self.places.contains_key(function) && !std::mem::replace(&mut self.has_read_all, true) {
            dwarf.for_each_unit(|unit| _ = self.read(unit));
        }
        self.places.get(function).cloned()
    }

    /// `None` for damaged entries, whose closures then go without a place.
    fn read(&mut self, unit: UnitRef<Bytes>) -> Option<()> {
        let (mut entries, mut attributes) = (unit.entries_raw(None).ok()?, Vec::new());
        let mut modules: Vec<&str> = Vec::new();
        while !entries.is_empty() {
            // The unit itself is at depth 0, so an entry at depth 1 is in no module.
            let outer = usize::try_from(entries.next_depth() - 1).unwrap_or(0);
            modules.truncate(outer);
            let Some(kind) = entries.read_abbreviation().ok()? else { continue };
            let is_module = kind.tag() == gimli::DW_TAG_namespace;
            if modules.len() < outer || !is_module && kind.tag() != gimli::DW_TAG_subprogram {
                entries.skip_attributes(kind.attributes()).ok()?;
                continue;
            }
            entries.read_attributes(kind.attributes(), &mut attributes).ok()?;
            let value = |name| attributes.iter().find(|it| it.name() == name).map(gimli::Attribute::value);
            let text = |value| unit.attr_string(value).ok()?.to_string().ok();
            let name = value(gimli::DW_AT_name).and_then(text).unwrap_or_default();
            if is_module {
                modules.push(name);
            } else if symbol::is_generated(name)
                && let Some(AttributeValue::FileIndex(file)) = value(gimli::DW_AT_decl_file)
                && let Some(line) = value(gimli::DW_AT_decl_line).and_then(|line| line.udata_value())
            {
                let path = text(unit.line_program.as_ref()?.header().file(file)?.path_name())?;
                let function = format!("{}::{}", modules.join("::"), split_generics(name).0);
                self.places.insert(function, format!("{}:{line}", path.rsplit('/').next()?));
            }
        }
        Some(())
    }
}
