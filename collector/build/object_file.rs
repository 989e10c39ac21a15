//! Makes the shim's object file fit to be linked into any static executable, with `--wrap`.
//!
//! The file holds a copy of parts of std, whose names must neither clash with the program's own nor be
//! taken for them. `objcopy` could do this, but a user's machine may not have it.

const HEADER_BYTES: usize = 64;
/// The offsets of `e_shoff`, `e_shnum` and `e_shstrndx` in an `Elf64_Ehdr`.
const SECTIONS_AT: usize = 40;
const SECTION_COUNT_AT: usize = 60;
const SECTION_NAMES_AT: usize = 62;
/// An `Elf64_Shdr`, and the offsets of its fields.
type Section = [u8; 64];
const TYPE_AT: usize = 4;
const OFFSET_AT: usize = 24;
const SIZE_AT: usize = 32;
const LINK_AT: usize = 40;
const SHT_SYMTAB: usize = 2;
const SHT_NOBITS: usize = 8;
/// An `Elf64_Sym`, and the offsets of its fields.
type Symbol = [u8; 24];
const INFO_AT: usize = 4;
const SECTION_AT: usize = 6;
const STB_LOCAL: u8 = 0;
const STB_GLOBAL: u8 = 1;
const STB_WEAK: u8 = 2;
const STT_FUNC: u8 = 2;

/// The little-endian number in `length` bytes.
fn number(bytes: &[u8], at: usize, length: usize) -> Option<usize> {
    Some(bytes.get(at..at + length)?.iter().rev().fold(0, |number, &byte| number << 8 | usize::from(byte)))
}

/// The name that an entry's first field points to.
fn name<'a>(names: &'a [u8], entry: &[u8]) -> Option<&'a str> {
    std::ffi::CStr::from_bytes_until_nul(names.get(number(entry, 0, 4)?..)?).ok()?.to_str().ok()
}

/// musl lacks these, and only a panic would lead the recorder to call one.
fn is_only_in_glibc(name: &str) -> bool {
    name.ends_with("64") || ["__xpg_strerror_r", "__libc_stack_end", "dladdr1"].contains(&name)
}

/// Renames the symbols, and returns the functions to wrap. The new names are appended to `names`.
fn rename(symbols: &mut [Symbol], names: &mut Vec<u8>) -> Option<Vec<String>> {
    let mut wrapped = Vec::new();
    for symbol in symbols.iter_mut().skip(1) {
        let (old, binding, kind) = (name(names, symbol)?, symbol[INFO_AT] >> 4, symbol[INFO_AT] & 0xf);
        if number(symbol, SECTION_AT, 2)? == 0 {
            if let Some(function) = old.strip_prefix("__real_") {
                wrapped.push(function.to_owned());
                symbol[INFO_AT] = if is_only_in_glibc(function) { STB_WEAK } else { STB_GLOBAL } << 4 | kind;
            } else if is_only_in_glibc(old) {
                symbol[INFO_AT] = STB_WEAK << 4 | kind;
            }
            continue;
        }
        let new = match binding {
            STB_LOCAL if kind == STT_FUNC => "alloc_flame_recorder".to_owned(),
            STB_LOCAL => continue,
            // All probes of a program share the symbol `_.stapsdt.base`, so it keeps its name.
            _ if old.contains("stapsdt") => continue,
            _ => format!("__wrap_{}", old.trim_start_matches("alloc_flame_")),
        };
        symbol[..4].copy_from_slice(&u32::try_from(names.len()).ok()?.to_le_bytes());
        names.extend(new.bytes().chain([0]));
    }
    Some(wrapped)
}

/// The object file with its new names and without debug info, and the functions that it wraps.
pub fn for_wrapping(file: &[u8]) -> Option<(Vec<u8>, Vec<String>)> {
    let table: &[Section] = file.get(number(file, SECTIONS_AT, 8)?..)?.as_chunks().0;
    let mut sections = table.get(..number(file, SECTION_COUNT_AT, 2)?)?.to_vec();
    let is_of_type = |section: &Section, wanted| number(section, TYPE_AT, 4) == Some(wanted);
    let read = |section: &Section| {
        let size = if is_of_type(section, SHT_NOBITS) { 0 } else { number(section, SIZE_AT, 8)? };
        Some(file.get(number(section, OFFSET_AT, 8)?..)?.get(..size)?.to_vec())
    };
    let mut contents: Vec<Vec<u8>> = sections.iter().map(read).collect::<Option<_>>()?;

    let symbols = sections.iter().position(|section| is_of_type(section, SHT_SYMTAB))?;
    let names = number(&sections[symbols], LINK_AT, 4)?;
    let [symbols, names] = contents.get_disjoint_mut([symbols, names]).ok()?;
    let wrapped = rename(symbols.as_chunks_mut().0, names)?;

    let section_names = contents.get(number(file, SECTION_NAMES_AT, 2)?)?;
    let mut output = file.get(..HEADER_BYTES)?.to_vec();
    for (section, contents) in sections.iter_mut().zip(&contents).skip(1) {
        let is_debug_info = name(section_names, section)?.trim_start_matches(".rela").starts_with(".debug_");
        let contents = if is_debug_info { &[] } else { &contents[..] };
        section[OFFSET_AT..][..8].copy_from_slice(&(output.len() as u64).to_le_bytes());
        if !is_of_type(section, SHT_NOBITS) {
            section[SIZE_AT..][..8].copy_from_slice(&(contents.len() as u64).to_le_bytes());
        }
        output.extend(contents);
        output.resize(output.len().next_multiple_of(16), 0);
    }
    let table_at = output.len() as u64;
    output[SECTIONS_AT..][..8].copy_from_slice(&table_at.to_le_bytes());
    output.extend(sections.as_flattened());
    Some((output, wrapped))
}
