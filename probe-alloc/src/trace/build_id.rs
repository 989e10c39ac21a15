//! The GNU build id of a loaded ELF file, so that a rebuilt binary is never mistaken for it.

const PT_NOTE: u32 = 4;
const NT_GNU_BUILD_ID: u32 = 3;

unsafe extern "C" {
    /// The ELF header of the file that holds this code. Linkers define it.
    static __ehdr_start: u8;
}

/// An `Elf64_Phdr`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Segment {
    kind: u32,
    flags: u32,
    offset: u64,
    address: u64,
    physical_address: u64,
    file_size: u64,
    memory_size: u64,
    alignment: u64,
}

pub fn own_header() -> u64 {
    &raw const __ehdr_start as u64
}

/// The first 8 bytes of the build id, or 0. Only the file's first page is read, which is where
/// linkers put the note.
///
/// # Safety
/// The 4,096 bytes at `header` are readable.
pub unsafe fn read(header: u64) -> u64 {
    // SAFETY: the caller's promise.
    find(unsafe { std::slice::from_raw_parts(header as *const u8, 4096) }).unwrap_or(0)
}

fn bytes<const N: usize>(page: &[u8], at: usize) -> Option<[u8; N]> {
    page.get(at..)?.first_chunk().copied()
}

fn find(page: &[u8]) -> Option<u64> {
    page.starts_with(b"\x7fELF\x02").then_some(())?;
    let table = usize::from_ne_bytes(bytes(page, 32)?);
    let count = usize::from(u16::from_ne_bytes(bytes(page, 56)?));
    let segments = page.get(table..)?.chunks_exact(size_of::<Segment>()).take(count);
    // SAFETY: each chunk has the size of a `Segment`, for which any bytes are valid.
    let segments = segments.map(|chunk| unsafe { chunk.as_ptr().cast::<Segment>().read_unaligned() });
    segments.filter(|segment| segment.kind == PT_NOTE).find_map(|segment| {
        let mut notes = page.get(segment.offset as usize..)?.get(..segment.file_size as usize)?;
        loop {
            let word = |at| bytes(notes, at).map(u32::from_ne_bytes);
            let contents = 12 + (word(0)? as usize).next_multiple_of(4);
            if word(8)? == NT_GNU_BUILD_ID && notes.get(12..16)? == b"GNU\0" {
                return bytes(notes, contents).map(u64::from_le_bytes);
            }
            notes = notes.get(contents + (word(4)? as usize).next_multiple_of(4)..)?;
        }
    })
}
