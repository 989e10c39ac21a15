//! The functions in a file's symbol table, which is on disk and not in memory.

use super::debug_file;
use super::file::Loaded;
use super::sections::{HEADER_BYTES, Section, Sections, word};
use crate::recorder::os::elf::bytes as field;

const SHT_SYMTAB: u32 = 2;
const SHT_DYNSYM: u32 = 11;
const STT_FUNC: u8 = 2;
const STB_LOCAL: u8 = 0;
const STV_DEFAULT: u8 = 0;
/// The size of an `Elf64_Sym`.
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

/// Calls `found` for each function whose [name](Symbol::name_onwards) `is_wanted`. A stripped file's are read from
/// its debug file. Without one, it finds the exported functions of a library, and none of an executable, which may
/// export only a part of its allocator.
pub fn for_each_function(loaded: Loaded, is_wanted: impl Fn(&[u8]) -> bool, found: &mut dyn FnMut(Symbol)) {
    let mut read = |file: Sections, kind| read_table(file, file.of_type(kind)?, loaded, &is_wanted, found);
    Sections::with_file(loaded.library.unwrap_or(c"/proc/self/exe"), &mut |file| {
        // If the loader was run with the program as its argument, `/proc/self/exe` is the loader, and the headers
        // differ.
        let header = loaded.elf.bytes_from(loaded.elf.header())?.get(..HEADER_BYTES)?;
        file.bytes.starts_with(header).then_some(())?;
        if file.of_type(SHT_SYMTAB).is_some() {
            return read(file, SHT_SYMTAB);
        }
        debug_file::with(loaded, file, &mut |debug| read(debug, SHT_SYMTAB))
            .or_else(|| loaded.library.and_then(|_| read(file, SHT_DYNSYM)))
    });
}

fn read_table(
    file: Sections,
    table: &Section,
    loaded: Loaded,
    is_wanted: impl Fn(&[u8]) -> bool,
    found: &mut dyn FnMut(Symbol),
) -> Option<()> {
    let (names, bias) = (file.linked_to(table)?, loaded.elf.file_address(0).wrapping_neg() as usize);
    for symbol in file.contents(table)?.as_chunks::<SYMBOL_BYTES>().0 {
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
