//! Where closures and async blocks are written. Their types have no entries in limited debug info,
//! but their functions do.

use gimli::{AttributeValue, UnitRef};
use rustc_hash::{FxHashMap, FxHashSet};

use super::clue::split_generics;
use crate::collect::symbolize::dwarf::{self, Bytes, Dwarf};
use crate::support::text::symbol;
use crate::support::toolchain::stdlib;

#[derive(Default)]
pub struct Closures {
    /// Maps a function such as `a::f::{closure#0}` to a place such as `lib.rs:24`.
    places: FxHashMap<String, String>,
    /// The units read so far, identified by their addresses in memory, since split units all have one offset.
    read_units: FxHashSet<usize>,
    has_read_all: bool,
}

impl Closures {
    /// Finds a closure's place. The unit that contains the address `near` is read first, and usually has it.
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

    /// Stops at a damaged entry, after which the unit's closures have no place.
    fn read(&mut self, unit: UnitRef<Bytes>) -> Option<()> {
        dwarf::for_each_item(unit, &[gimli::DW_TAG_subprogram], |item| {
            let name = item.text(gimli::DW_AT_name).unwrap_or_default();
            if symbol::is_generated(name)
                && let Some(AttributeValue::FileIndex(file)) = item.value(gimli::DW_AT_decl_file)
                && let Some(line) = item.value(gimli::DW_AT_decl_line).and_then(|line| line.udata_value())
            {
                let path = dwarf::text(unit, unit.line_program.as_ref()?.header().file(file)?.path_name())?;
                let function = format!("{}::{}", item.modules.join("::"), split_generics(name).0);
                self.places.insert(function, format!("{}:{line}", path.rsplit('/').next()?));
            }
            Some(())
        })
    }
}
