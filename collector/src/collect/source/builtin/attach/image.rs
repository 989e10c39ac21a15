//! Loads the shim into another process, and links it to that process's C library.

use anyhow::{Context, Result};
use object::elf::{
    PF_X, R_X86_64_64, R_X86_64_GLOB_DAT, R_X86_64_JUMP_SLOT, R_X86_64_RELATIVE, STT_GNU_IFUNC,
};
use object::{Object, ObjectSegment, ObjectSymbol, ObjectSymbolTable};
use object::{RelocationFlags, RelocationTarget, SegmentFlags, SymbolFlags};
use rustc_hash::FxHashMap;

use super::files::{Files, is_system};
use crate::collect::source::wire::attach::{ENTRY_SYMBOL, Request};
use crate::support::arch::MIN_PAGE_BYTES as PAGE;
use crate::support::procfs::{self, AddressSpace};
use crate::support::ptrace::Borrowed;

static ALIGNED: &Aligned<[u8]> = &Aligned(*include_bytes!(concat!(env!("OUT_DIR"), "/attached.so")));

/// An ELF file's tables are read in place, so its bytes must be aligned as a mapped file's are.
#[repr(C, align(8))]
struct Aligned<T: ?Sized>(T);

/// These bytes hold the file's headers and its build id, and linking changes none of them.
fn identity() -> &'static [u8] {
    &ALIGNED.0[..1024]
}

/// The shim in one process.
pub struct Image {
    pub start: u64,
    pub entry: u64,
    /// The requests that complete its imports. Each visit starts with them.
    pub resolutions: Vec<Request<'static>>,
}

/// Maps zeroed memory in the thread's process.
pub fn map(thread: &mut Borrowed, bytes: u64) -> Result<u64> {
    let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    let arguments = [0, bytes, access as u64, (flags | libc::MAP_NORESERVE) as u64, u64::MAX, 0];
    thread.system_call(libc::SYS_mmap, &arguments).context("it has no memory to spare")
}

impl Image {
    pub fn is_in(&self, space: &AddressSpace) -> bool {
        let mut found = vec![0; identity().len()];
        space.read(self.start, &mut found) == found.len() && found == identity()
    }

    /// Uses the copy that an earlier attach has left, if there is one.
    pub fn find_or_load(thread: &mut Borrowed, files: &Files) -> Result<Self> {
        let file = object::File::parse(&ALIGNED.0)?;
        let end_of = |segment: object::Segment| (segment.address() + segment.size()).next_multiple_of(PAGE);
        let is_code =
            |it: &object::Segment| matches!(it.flags(), SegmentFlags::Elf { p_flags } if p_flags & PF_X != 0);
        let code_end = file.segments().filter(is_code).map(end_of).max().unwrap_or(0);
        let length = file.segments().map(end_of).max().unwrap_or(0);

        // Its code is made executable last, so a copy that has such code is whole.
        let mappings =
            procfs::maps(thread.tracee.0)?.into_iter().filter(|it| it.access == "r-xp" && it.name.is_empty());
        let mut starts = mappings.filter_map(|it| it.addresses.end.checked_sub(code_end));
        if let Some(start) = starts.find(|&start| thread.tracee.read(start, identity().len()) == identity()) {
            return Ok(link(&file, files, start)?.0);
        }
        let start = map(thread, length)?;
        let (image, bytes) = link(&file, files, start)?;
        thread.tracee.write(start, &bytes)?;
        let access = (libc::PROT_READ | libc::PROT_EXEC) as u64;
        if let Err(error) = thread.system_call(libc::SYS_mprotect, &[start, code_end, access]) {
            thread.system_call(libc::SYS_munmap, &[start, length])?;
            return Err(error).context("it may not map new code, as under systemd's MemoryDenyWriteExecute=");
        }
        Ok(image)
    }
}

/// Returns the image at `start`, and its bytes. An import that the C library lacks stays null. The part of the shim
/// that an attach uses needs only functions that every C library has.
fn link(file: &object::File, files: &Files, start: u64) -> Result<(Image, Vec<u8>)> {
    let mut bytes = Vec::new();
    for segment in file.segments() {
        bytes.resize(segment.address() as usize, 0);
        bytes.extend(segment.data()?);
    }
    let system = Vec::from_iter(
        files.all.iter().filter(|it| is_system(it)).filter_map(|it| Some((it, it.elf.object()?))),
    );
    let mut exports = FxHashMap::default();
    for (library, object) in &system {
        for symbol in object.dynamic_symbols().filter(|it| !it.is_undefined()) {
            let is_resolver =
                matches!(symbol.flags(), SymbolFlags::Elf { st_info, .. } if st_info & 0xf == STT_GNU_IFUNC);
            exports.insert(symbol.name_bytes()?, (symbol.address().wrapping_add(library.bias), is_resolver));
        }
    }

    let (symbols, mut resolutions) =
        (file.dynamic_symbol_table().context("the shim has no symbols")?, Vec::new());
    for (place, relocation) in file.dynamic_relocations().into_iter().flatten() {
        let RelocationFlags::Elf { r_type } = relocation.flags() else { continue };
        let value = match (r_type, relocation.target()) {
            (R_X86_64_RELATIVE, _) => start,
            (R_X86_64_64 | R_X86_64_GLOB_DAT | R_X86_64_JUMP_SLOT, RelocationTarget::Symbol(index)) => {
                let symbol = symbols.symbol_by_index(index)?;
                match exports.get(symbol.name_bytes()?) {
                    _ if !symbol.is_undefined() => start + symbol.address(),
                    Some(&(resolver, true)) => {
                        resolutions.push(Request::Resolve { slot: start + place, resolver });
                        continue;
                    }
                    Some(&(address, false)) => address,
                    None => continue,
                }
            }
            _ => continue,
        };
        let word = bytes.get_mut(place as usize..place as usize + 8).context("the shim is damaged")?;
        word.copy_from_slice(&value.wrapping_add_signed(relocation.addend()).to_le_bytes());
    }
    let entry =
        symbols.symbols().find(|it| it.name() == Ok(ENTRY_SYMBOL)).context("the shim has no entry")?;
    Ok((Image { start, entry: start + entry.address(), resolutions }, bytes))
}
