//! A binary's debug info, wherever its parts are: in the file, in a `dwz` supplement, in `.dwo` files or in a `.dwp`.
//!
//! addr2line's own loader hides the debugging entries, and a function's generic arguments are only there.

use std::borrow::Cow;
use std::cell::RefCell;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use addr2line::{Context, LookupContinuation, LookupResult, SplitDwarfLoad};
use anyhow::{Context as _, Result};
use gimli::{
    Attribute, AttributeValue, DwAt, DwTag, DwarfPackage, EndianSlice, LittleEndian, UnitOffset, UnitRef,
};
use object::{Object, ObjectSection};

use super::names;
use crate::support::elf::Elf;

pub type Bytes = EndianSlice<'static, LittleEndian>;

/// How many references are followed to a name. An inlined call refers to its abstract function, and that to
/// its declaration.
const MAX_REFERENCES: usize = 4;

#[derive(Default)]
pub struct Frame {
    pub name: Option<String>,
    /// The name with its generic arguments, such as `push<u8, alloc::alloc::Global>`, if that was requested.
    pub generic_name: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
}

/// Owns the memory that [`Bytes`] point into. It frees none until it is dropped, and moving it moves no data.
#[derive(Default)]
struct Storage {
    files: RefCell<Vec<Elf>>,
    unpacked: RefCell<Vec<Vec<u8>>>,
}

impl Storage {
    /// A function that gives the file's sections by name, and no bytes for a missing one.
    fn open(&self, elf: Elf) -> Result<impl Fn(Option<&str>) -> Result<Bytes>> {
        // SAFETY: the mapping lasts as long as `self`, and `Dwarf` drops that after all that borrows from it.
        let bytes: &'static [u8] = unsafe { &*std::ptr::from_ref(elf.bytes()) };
        self.files.borrow_mut().push(elf);
        let file = object::File::parse(bytes)?;
        Ok(move |name: Option<&str>| {
            let section = name.and_then(|name| file.section_by_name(name));
            let data = match section.map(|section| section.uncompressed_data()).transpose()? {
                None => &[],
                Some(Cow::Borrowed(data)) => data,
                Some(Cow::Owned(data)) => {
                    let kept = std::ptr::from_ref(data.as_slice());
                    self.unpacked.borrow_mut().push(data);
                    // SAFETY: `self.unpacked` keeps the buffer until `Dwarf` drops it last, and moving a
                    // `Vec` does not move its elements.
                    unsafe { &*kept }
                }
            };
            Ok(Bytes::new(data, LittleEndian))
        })
    }
}

pub struct Dwarf {
    sections: Arc<gimli::Dwarf<Bytes>>,
    context: Context<Bytes>,
    package: Option<DwarfPackage<Bytes>>,
    /// This must be the last field, so that it is dropped after everything that borrows from it.
    storage: Storage,
}

impl Dwarf {
    pub fn open(file: Elf, supplement: Option<Elf>, package: Option<Elf>) -> Result<Self> {
        let storage = Storage::default();
        let load =
            |file| storage.open(file).and_then(|section| gimli::Dwarf::load(|id| section(Some(id.name()))));
        let mut sections = load(file)?;
        sections.sup = supplement.map(load).transpose()?.map(Arc::new);
        sections.populate_abbreviations_cache(gimli::AbbreviationsCacheStrategy::Duplicates);
        let package = package.and_then(|file| storage.open(file).ok()).and_then(|section| {
            DwarfPackage::load(|id| section(id.dwo_name()), Bytes::new(&[], LittleEndian)).ok()
        });
        let sections = Arc::new(sections);
        Ok(Self { context: Context::from_arc_dwarf(Arc::clone(&sections))?, sections, package, storage })
    }

    fn split_part(&self, wanted: &SplitDwarfLoad<Bytes>) -> Result<gimli::Dwarf<Bytes>> {
        if let Some(package) = &self.package
            && let Some(part) = package.find_cu(wanted.dwo_id, &wanted.parent)?
        {
            return Ok(part);
        }
        let parts = [wanted.comp_dir, wanted.path].into_iter().flatten();
        let path: PathBuf = parts.map(|part| OsStr::from_bytes(part.slice())).collect();
        let section = self.storage.open(Elf::open(&path)?)?;
        let mut part = gimli::Dwarf::load(|id| section(id.dwo_name()))?;
        let unit = part.unit(part.units().next()?.context("it is empty")?)?;
        anyhow::ensure!(unit.dwo_id == Some(wanted.dwo_id), "it is from another build");
        part.make_dwo(&wanted.parent);
        Ok(part)
    }

    /// Completes a lookup by loading the split parts that it asks for. An unreadable part gives nameless
    /// frames.
    fn finish<L: LookupContinuation<Buf = Bytes>>(&self, mut lookup: LookupResult<L>) -> L::Output {
        loop {
            match lookup {
                LookupResult::Output(output) => return output,
                LookupResult::Load { load, continuation } => {
                    lookup = continuation.resume(self.split_part(&load).ok().map(Arc::new));
                }
            }
        }
    }

    /// The compilation unit that holds `address`.
    pub fn unit(&self, address: u64) -> Option<UnitRef<'_, Bytes>> {
        self.finish(self.context.find_dwarf_and_unit(address))
    }

    /// Visits every compilation unit, except for split parts and units that cannot be read.
    pub fn for_each_unit(&self, mut visit: impl FnMut(UnitRef<Bytes>)) {
        for sections in [Some(&*self.sections), self.sections.sup()].into_iter().flatten() {
            let mut headers = sections.units();
            for header in std::iter::from_fn(|| headers.next().ok()?) {
                sections.unit(header).iter().for_each(|unit| visit(unit.unit_ref(sections)));
            }
        }
    }

    /// The frames at `address`, innermost first. Those in a file that `wants_generics` accepts get generic
    /// names.
    pub fn frames(&self, address: u64, wants_generics: impl Fn(&str) -> bool) -> Result<Vec<Frame>> {
        let (mut frames, mut found) = (self.finish(self.context.find_frames(address))?, Vec::new());
        while let Some(frame) = frames.next()? {
            let name = frame.function.as_ref().map(|function| function.raw_name()).transpose()?;
            let file = frame.location.as_ref().and_then(|place| place.file);
            let source_name = || source_name(self.unit(address)?, frame.dw_die_offset?, MAX_REFERENCES);
            found.push(Frame {
                name: name.map(|name| names::with_async_body(names::readable(&name), source_name)),
                generic_name: file.filter(|file| wants_generics(file)).and_then(|_| source_name()),
                file: file.map(str::to_owned),
                // DWARF gives line 0 to code that belongs to no line.
                line: frame.location.and_then(|place| place.line).filter(|&line| line != 0 && file.is_some()),
            });
        }
        Ok(found)
    }
}

/// A debugging entry that is directly inside a module.
pub struct Item<'a> {
    pub offset: UnitOffset,
    pub tag: DwTag,
    /// The names of the modules around it, outermost first.
    pub modules: &'a [&'static str],
    unit: UnitRef<'a, Bytes>,
    attributes: &'a [Attribute<Bytes>],
}

impl Item<'_> {
    pub fn value(&self, name: DwAt) -> Option<AttributeValue<Bytes>> {
        self.attributes.iter().find(|it| it.name() == name).map(Attribute::value)
    }

    pub fn text(&self, name: DwAt) -> Option<&'static str> {
        text(self.unit, self.value(name)?)
    }
}

pub fn text(unit: UnitRef<Bytes>, value: AttributeValue<Bytes>) -> Option<&'static str> {
    unit.attr_string(value).ok()?.to_string().ok()
}

/// Visits the unit's items that have one of `tags`, until an entry is damaged or `visit` returns `None`.
pub fn for_each_item(
    unit: UnitRef<Bytes>,
    tags: &[DwTag],
    mut visit: impl FnMut(&Item) -> Option<()>,
) -> Option<()> {
    let (mut entries, mut attributes, mut modules) = (unit.entries_raw(None).ok()?, Vec::new(), Vec::new());
    while !entries.is_empty() {
        // The unit itself is at depth 0, so an entry at depth 1 is in no module.
        let (offset, outer) = (entries.next_offset(), usize::try_from(entries.next_depth() - 1).unwrap_or(0));
        modules.truncate(outer);
        let Some(kind) = entries.read_abbreviation().ok()? else { continue };
        let is_module = kind.tag() == gimli::DW_TAG_namespace;
        if modules.len() < outer || !is_module && !tags.contains(&kind.tag()) {
            entries.skip_attributes(kind.attributes()).ok()?;
            continue;
        }
        entries.read_attributes(kind.attributes(), &mut attributes).ok()?;
        let item = Item { offset, tag: kind.tag(), modules: &modules, unit, attributes: &attributes };
        if is_module {
            modules.push(item.text(gimli::DW_AT_name).unwrap_or_default());
        } else {
            visit(&item)?;
        }
    }
    Some(())
}

/// An entry's `DW_AT_name`, or that of the entry which it refers to.
fn source_name(unit: UnitRef<Bytes>, offset: UnitOffset, references_left: usize) -> Option<String> {
    let entry = unit.entry(offset).ok()?;
    if let Some(name) = entry.attr_value(gimli::DW_AT_name) {
        return Some(unit.attr_string(name).ok()?.to_string_lossy().into_owned());
    }
    let references_left = references_left.checked_sub(1)?;
    let origin = entry.attr_value(gimli::DW_AT_abstract_origin);
    let (sections, offset) = match origin.or_else(|| entry.attr_value(gimli::DW_AT_specification))? {
        AttributeValue::UnitRef(offset) => return source_name(unit, offset, references_left),
        // Link-time optimisation inlines across units, and `dwz` moves entries to shared ones.
        AttributeValue::DebugInfoRef(offset) => (unit.dwarf, offset),
        AttributeValue::DebugInfoRefSup(offset) => (unit.dwarf.sup()?, offset),
        _ => return None,
    };
    let mut headers = sections.units();
    let (offset, header) = std::iter::from_fn(|| headers.next().ok()?)
        .find_map(|header| Some((offset.to_unit_offset(&header)?, header)))?;
    source_name(sections.unit(header).ok()?.unit_ref(sections), offset, references_left)
}
