//! The addresses that the loader has filled in for a loaded file, and changing them.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::elf::{Elf, PT_GNU_RELRO};
use super::pages::{PROT_READ, PROT_READ_WRITE, page_bytes, protect};

/// An entry of a loaded file's dynamic section.
pub fn dynamic_value(elf: Elf, wanted: u64) -> Option<u64> {
    const PT_DYNAMIC: u32 = 2;
    let entries = elf.bytes_in(elf.segments().find(|segment| segment.kind == PT_DYNAMIC)?.range())?;
    let mut entries = entries.as_chunks().0.as_chunks().0.iter().map(|&pair| pair.map(u64::from_ne_bytes));
    entries.find_map(|[tag, value]| (tag == wanted).then_some(value))
}

/// Rewrites a file's read-only imports. `new` maps an import's address to its replacement, if any.
pub fn redirect(file: Elf, mut new: impl FnMut(usize) -> Option<usize>) -> Option<()> {
    /// `DT_RELA` and `DT_JMPREL`, each with the tag of its size.
    const TABLES: [(u64, u64); 2] = [(7, 8), (23, 2)];
    let relro = file.segments().find(|segment| segment.kind == PT_GNU_RELRO)?.range();
    // The loader has protected these pages, and no others.
    let page = page_bytes() as u64;
    let pages = relro.start / page * page..relro.end / page * page;
    // SAFETY: the pages were read-only, and both calls below leave them readable.
    let protect = |access| unsafe { protect(pages.start as usize..pages.end as usize, access) };
    let table = |(start, size)| {
        let start = dynamic_value(file, start)?;
        file.bytes_in(start..start.checked_add(dynamic_value(file, size)?)?)
    };
    let bias = file.file_address(0).wrapping_neg();
    protect(PROT_READ_WRITE)?;
    for entry in TABLES.into_iter().filter_map(table).flat_map(|table| table.as_chunks().0.as_chunks::<3>().0)
    {
        let [offset, info, _] = entry.map(u64::from_ne_bytes);
        let (address, has_symbol) = (offset.wrapping_add(bias), info >> 32 != 0);
        if has_symbol && pages.contains(&address) && address.is_multiple_of(8) {
            // SAFETY: the word is aligned and now writable. A thread that calls through it may get either
            // value.
            let slot = unsafe { AtomicUsize::from_ptr(address as *mut usize) };
            new(slot.load(Relaxed)).into_iter().for_each(|new| slot.store(new, Relaxed));
        }
    }
    protect(PROT_READ)
}
