//! Finds where a file imports `mmap` and its relatives. libc's own calls, as for a thread's stack, pass no import.

use std::ops::Range;

use object::elf::{R_X86_64_GLOB_DAT, R_X86_64_JUMP_SLOT};
use object::{Object, ObjectSymbol, ObjectSymbolTable, RelocationFlags, RelocationTarget};

use crate::support::elf::LoadedFile;

/// The names by which files import each function that has a stand-in, in the order in which the shim offers those.
const MAPPING_FUNCTIONS: [&[&str]; 7] = [
    &["mmap", "mmap64"],
    &["munmap"],
    &["mremap"],
    &["mprotect"],
    &["madvise"],
    &["brk"],
    &["sbrk", "__sbrk"],
];

/// A word in which a file has the address of `mmap` or of one of its relatives.
#[derive(Clone)]
pub struct Import {
    pub slot: u64,
    /// The index in [`MAPPING_FUNCTIONS`].
    pub function: usize,
    /// For an import that is bound at its first call: the addresses of the file's own code, to which it leads until then.
    pub unbound: Range<u64>,
}

impl Import {
    pub fn all_in(file: &LoadedFile) -> Vec<Self> {
        let Some(object) = file.elf.object() else { return Vec::new() };
        let import = |(place, relocation): (u64, object::Relocation)| {
            let (RelocationFlags::Elf { r_type }, RelocationTarget::Symbol(index)) =
                (relocation.flags(), relocation.target())
            else {
                return None;
            };
            let name = object.dynamic_symbol_table()?.symbol_by_index(index).ok()?.name().ok()?;
            let function = MAPPING_FUNCTIONS.iter().position(|names| names.contains(&name))?;
            let unbound = if r_type == R_X86_64_JUMP_SLOT { file.addresses.clone() } else { 0..0 };
            [R_X86_64_GLOB_DAT, R_X86_64_JUMP_SLOT].contains(&r_type).then_some(Self {
                slot: place.wrapping_add(file.bias),
                function,
                unbound,
            })
        };
        object.dynamic_relocations().into_iter().flatten().filter_map(import).collect()
    }
}
