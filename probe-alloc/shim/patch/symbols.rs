//! The functions in the executable's symbol table, which is in its file and not in memory.

use crate::recorder::os::elf::{Elf, bytes as field};
use crate::recorder::os::sys::{self, Access, File};

const SHT_SYMTAB: u32 = 2;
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

/// Calls `found` for each function. It finds none if the file is stripped or cannot be read.
pub fn for_each_function(executable: Elf, found: impl FnMut(Symbol)) {
    let file = File::open(c"/proc/self/exe", Access::Read);
    let Some((at, length)) = file.and_then(|file| file.map_to_read()) else { return };
    // SAFETY: the mapping has that length, and no symbol outlives it.
    unsafe {
        read_table(std::slice::from_raw_parts(at.as_ptr(), length), executable, found);
        sys::unmap(at, length);
    }
}

fn word(bytes: &[u8], at: usize) -> Option<usize> {
    field(bytes, at).map(usize::from_ne_bytes)
}

fn read_table(file: &[u8], executable: Elf, mut found: impl FnMut(Symbol)) -> Option<()> {
    // If the loader was run with the program as its argument, `/proc/self/exe` is the loader, and the headers
    // differ.
    let loaded = executable.bytes_from(executable.header())?;
    (file.get(..HEADER_BYTES)? == loaded.get(..HEADER_BYTES)?).then_some(())?;

    let count = u16::from_ne_bytes(field(file, SECTION_COUNT_AT)?).into();
    let sections = file.get(word(file, SECTIONS_AT)?..)?.as_chunks::<SECTION_BYTES>().0.get(..count)?;
    let contents = |section: &[u8]| file.get(word(section, 24)?..)?.get(..word(section, 32)?);
    let table = sections.iter().find(|section| field(*section, 4) == Some(SHT_SYMTAB.to_ne_bytes()))?;
    let names = contents(sections.get(u32::from_ne_bytes(field(table, 40)?) as usize)?)?;
    let bias = executable.file_address(0).wrapping_neg() as usize;

    for symbol in contents(table)?.as_chunks::<SYMBOL_BYTES>().0 {
        let [info, visibility, section @ ..] = field::<4>(symbol, 4)?;
        if info & 0xf == STT_FUNC && section != [0, 0] {
            found(Symbol {
                name_onwards: names.get(u32::from_ne_bytes(field(symbol, 0)?) as usize..)?,
                address: word(symbol, 8)?.wrapping_add(bias),
                size: word(symbol, 16)?,
                is_internal: info >> 4 == STB_LOCAL && visibility & 3 == STV_DEFAULT,
            });
        }
    }
    Some(())
}
