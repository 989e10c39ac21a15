//! The functions in a file's symbol table, which is on disk and not in memory.

use super::file::Loaded;
use crate::recorder::os::elf::bytes as field;
use crate::recorder::os::sys::{self, Access, File};

const SHT_SYMTAB: u32 = 2;
const SHT_DYNSYM: u32 = 11;
const STT_FUNC: u8 = 2;
const STB_LOCAL: u8 = 0;
const STV_DEFAULT: u8 = 0;
/// The offsets of `e_shoff` and `e_shnum` in an `Elf64_Ehdr`, and its size.
const SECTIONS_AT: usize = 40;
const SECTION_COUNT_AT: usize = 60;
const HEADER_BYTES: usize = 64;
/// The sizes of an `Elf64_Shdr` and an `Elf64_Sym`.
const SECTION_BYTES: usize = 64;
const SYMBOL_BYTES: usize = 24;

pub struct Symbol<'a> {
    /// The string table from this symbol's name on. Few names are worth reading to their terminating zero.
    pub name_onwards: &'a [u8],
    /// The function's address in memory.
    pub address: usize,
    pub size: usize,
    /// The compiler knew all its callers, and so was free to drop arguments.
    pub is_internal: bool,
}

/// Calls `found` for each function whose [name](Symbol::name_onwards) `is_wanted`. Of a stripped library it
/// finds those that are exported. It finds none in a stripped executable, which may export only a part of its
/// allocator, or if the file cannot be read.
pub fn for_each_function(loaded: Loaded, is_wanted: impl Fn(&[u8]) -> bool, found: &mut dyn FnMut(Symbol)) {
    let file = File::open(loaded.library.unwrap_or(c"/proc/self/exe"), Access::Read);
    let Some((at, length)) = file.and_then(|file| file.map_to_read()) else { return };
    // SAFETY: the mapping has that length, and no symbol outlives it.
    unsafe {
        read_table(std::slice::from_raw_parts(at.as_ptr(), length), loaded, is_wanted, found);
        sys::unmap(at, length);
    }
}

fn word(bytes: &[u8], at: usize) -> Option<usize> {
    field(bytes, at).map(usize::from_ne_bytes)
}

fn read_table(
    file: &[u8],
    Loaded { elf, library }: Loaded,
    is_wanted: impl Fn(&[u8]) -> bool,
    found: &mut dyn FnMut(Symbol),
) -> Option<()> {
    // If the loader was run with the program as its argument, `/proc/self/exe` is the loader, and the headers
    // differ.
    let loaded = elf.bytes_from(elf.header())?;
    (file.get(..HEADER_BYTES)? == loaded.get(..HEADER_BYTES)?).then_some(())?;

    let count = u16::from_ne_bytes(field(file, SECTION_COUNT_AT)?).into();
    let sections = file.get(word(file, SECTIONS_AT)?..)?.as_chunks::<SECTION_BYTES>().0.get(..count)?;
    let contents = |section: &[u8]| file.get(word(section, 24)?..)?.get(..word(section, 32)?);
    let of_type = |kind: u32| sections.iter().find(|section| field(*section, 4) == Some(kind.to_ne_bytes()));
    let table = of_type(SHT_SYMTAB).or_else(|| library.and(of_type(SHT_DYNSYM)))?;
    let names = contents(sections.get(u32::from_ne_bytes(field(table, 40)?) as usize)?)?;
    let bias = elf.file_address(0).wrapping_neg() as usize;

    for symbol in contents(table)?.as_chunks::<SYMBOL_BYTES>().0 {
        let [info, visibility, section @ ..] = field::<4>(symbol, 4)?;
        if info & 0xf != STT_FUNC || section == [0, 0] {
            continue;
        }
        let name_onwards = names.get(u32::from_ne_bytes(field(symbol, 0)?) as usize..)?;
        if is_wanted(name_onwards) {
            found(Symbol {
                name_onwards,
                address: word(symbol, 8)?.wrapping_add(bias),
                size: word(symbol, 16)?,
                is_internal: info >> 4 == STB_LOCAL && visibility & 3 == STV_DEFAULT,
            });
        }
    }
    Some(())
}
