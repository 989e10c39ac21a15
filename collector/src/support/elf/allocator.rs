//! Works out which allocator a binary uses from its symbols and debug info. That decides whether the shim can
//! see its allocations.

use std::borrow::Cow;
use std::collections::BTreeSet;

use gimli::{DW_AT_inline, DW_AT_name, DW_TAG_subprogram, EndianSlice, LittleEndian, SectionId};
use memchr::memmem;
use object::{Object, ObjectSection, ObjectSymbol};

use super::Elf;
use crate::support::text::symbol;
use crate::support::toolchain::allocator::{self, InC};
use crate::support::toolchain::stdlib;

/// An optimised function of at most this many bytes does nothing but return.
const MOST_BYTES_OF_A_RETURN: u64 = 8;

#[derive(Default)]
pub struct Allocator {
    /// std's default allocator is linked in. If the linker kept unused code, it may not be the global one.
    pub has_default: bool,
    /// The program is Rust, but lacks an import that `System` would need if it were the global allocator.
    pub avoids_system: bool,
    pub in_c: Option<&'static InC>,
    /// The program passes sizes to its C allocator in words, so they arrive rounded up.
    pub rounds_sizes: bool,
    /// The types that implement `GlobalAlloc`, as far as symbols and debug info name them.
    pub types: BTreeSet<String>,
    /// Whether the functions that a `#[global_allocator]` defines have inlined copies.
    /// `None` if no debug info describes them.
    pub is_inlined: Option<bool>,
    /// The allocator's `dealloc` does nothing, so the compiler may have dropped calls to it.
    pub has_empty_dealloc: bool,
}

/// `demo::Arena` for `<demo::Arena as core::alloc::global::GlobalAlloc>::alloc`.
fn implementing_type(mangled: &[u8]) -> Option<String> {
    let function = format!("{:#}", rustc_demangle::try_demangle(str::from_utf8(mangled).ok()?).ok()?);
    symbol::segments(&function).into_iter().find_map(|segment| {
        let (type_, trait_) = symbol::impl_parts(segment)?;
        trait_?.ends_with(allocator::TRAIT).then(|| type_.to_owned())
    })
}

/// The strings in a table of NUL-terminated strings that contain `part`.
fn strings_with<'a>(table: &'a [u8], part: &'a str) -> impl Iterator<Item = &'a [u8]> {
    memmem::find_iter(table, part).map(|at| {
        let start = memchr::memrchr(0, &table[..at]).map_or(0, |zero| zero + 1);
        &table[start..memchr::memchr(0, &table[at..]).map_or(table.len(), |length| at + length)]
    })
}

impl Elf {
    pub fn allocator(&self) -> &Allocator {
        self.allocator.get_or_init(|| self.find_allocator())
    }

    fn find_allocator(&self) -> Allocator {
        if !self.has_symbols() {
            let in_c = allocator::IN_C.iter().find(|it| self.section_holds(".rodata", it.text));
            return Allocator { in_c, avoids_system: self.avoids_system(), ..Allocator::default() };
        }
        let has_default =
            self.has_symbol_with(allocator::DEFAULT_SYMBOL) && !self.has_symbol_with(allocator::OLD_DEALLOC);
        let dealloc_bytes = self.symbol_size(|name| name.ends_with(allocator::DEALLOC));
        let is_tiny = dealloc_bytes.is_some_and(|bytes| bytes <= MOST_BYTES_OF_A_RETURN);
        if has_default && (is_tiny || dealloc_bytes.is_none()) {
            return Allocator { has_default, ..Allocator::default() };
        }
        let has_function = |function: &str| {
            let is_it = |name: &str| {
                name.strip_suffix(function).is_some_and(|it| allocator::C_PREFIXES.contains(&it))
            };
            self.has_symbol_with(function) && self.symbol_size(is_it).is_some()
        };
        let tables = [".strtab", ".debug_str"].map(|name| self.uncompressed(name));
        let names = tables.iter().flat_map(|table| strings_with(table, allocator::TRAIT));
        Allocator {
            has_default,
            avoids_system: self.avoids_system(),
            in_c: allocator::IN_C
                .iter()
                .find(|it| it.functions.iter().any(|function| has_function(function))),
            rounds_sizes: has_function(allocator::ROUNDING_FUNCTION),
            types: names.filter_map(implementing_type).collect(),
            is_inlined: dealloc_bytes.and_then(|_| self.is_allocator_inlined().ok()?),
            has_empty_dealloc: is_tiny,
        }
    }

    fn avoids_system(&self) -> bool {
        !self.is_static()
            && !self.section_holds(".dynstr", allocator::SYSTEMS_IMPORT)
            && !self.section_holds(".dynstr", stdlib::SHARED_LIBRARY_PREFIX)
            && self.section_holds(".rodata", stdlib::IN_MESSAGES)
    }

    fn symbol_size(&self, is_wanted: impl Fn(&str) -> bool) -> Option<u64> {
        let file = self.with_symbols().object()?;
        let mut defined = file.symbols().filter(|symbol| !symbol.is_undefined());
        defined.find(|symbol| symbol.name().is_ok_and(&is_wanted)).map(|symbol| symbol.size())
    }

    fn uncompressed(&self, section: &str) -> Cow<'_, [u8]> {
        let files = [Some(self), self.debug_file()].into_iter().flatten().filter_map(Self::object);
        let mut found = files.filter_map(|file| file.section_by_name(section)?.uncompressed_data().ok());
        found.next().unwrap_or_default()
    }

    /// A function that is inlined anywhere has an entry with `DW_AT_inline`, which its copies refer to.
    fn is_allocator_inlined(&self) -> gimli::Result<Option<bool>> {
        let sections =
            gimli::DwarfSections::load(|id: SectionId| gimli::Result::Ok(self.uncompressed(id.name())))?;
        // `dwz` moves the entries that several binaries share, and their names, to a supplement.
        let supplement = self.with_debug_info().supplement();
        let shared = gimli::DwarfSections::load(|id: SectionId| {
            gimli::Result::Ok(supplement.as_ref().map(|it| it.uncompressed(id.name())).unwrap_or_default())
        })?;
        let dwarf =
            sections.borrow_with_sup(Some(&shared), |section| EndianSlice::new(section, LittleEndian));
        let found = [Some(&dwarf), dwarf.sup()].into_iter().flatten().map(Self::has_inlined_allocator);
        Ok(found.collect::<gimli::Result<Vec<_>>>()?.into_iter().flatten().max())
    }

    fn has_inlined_allocator(dwarf: &gimli::Dwarf<EndianSlice<LittleEndian>>) -> gimli::Result<Option<bool>> {
        let functions = [allocator::FUNCTIONS, allocator::OLD_FUNCTIONS].concat();
        let is_ours = |name: &[u8]| functions.iter().any(|function| function.as_bytes() == name);
        let (mut headers, mut is_described) = (dwarf.units(), false);
        while let Some(header) = headers.next()? {
            let unit = dwarf.unit(header)?;
            let mut entries = unit.entries_raw(None)?;
            while !entries.is_empty() {
                let Some(abbreviation) = entries.read_abbreviation()? else { continue };
                if abbreviation.tag() != DW_TAG_subprogram {
                    entries.skip_attributes(abbreviation.attributes())?;
                    continue;
                }
                let (mut is_wanted, mut is_inlined) = (false, false);
                for &specification in abbreviation.attributes() {
                    let attribute = entries.read_attribute(specification)?;
                    is_inlined |= attribute.name() == DW_AT_inline;
                    is_wanted |= attribute.name() == DW_AT_name
                        && dwarf.attr_string(&unit, attribute.value()).is_ok_and(|name| is_ours(&name));
                }
                if is_wanted && is_inlined {
                    return Ok(Some(true));
                }
                is_described |= is_wanted;
            }
        }
        Ok(is_described.then_some(false))
    }
}
