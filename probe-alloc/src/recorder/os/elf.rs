//! A loaded ELF file, as its program headers describe it.

use std::num::NonZeroU64;
use std::ops::Range;

use super::sys::{self, PAGE_BYTES};

const PT_LOAD: u32 = 1;
const PT_NOTE: u32 = 4;
const PT_PHDR: u32 = 6;
const PT_GNU_EH_FRAME: u32 = 0x6474_e550;
pub const PT_GNU_RELRO: u32 = 0x6474_e552;
const NT_GNU_BUILD_ID: u32 = 3;
/// The offsets of `e_phoff` and `e_phnum` in an `Elf64_Ehdr`.
const TABLE_OFFSET_AT: usize = 32;
const TABLE_LENGTH_AT: usize = 56;
/// A note starts with the lengths of its name and its contents, and its type.
const NOTE_HEADER_BYTES: usize = 12;

unsafe extern "C" {
    /// The ELF header of the file that holds this code. Linkers define it.
    static __ehdr_start: u8;
}

/// An `Elf64_Phdr`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Segment {
    pub kind: u32,
    pub flags: u32,
    pub offset: u64,
    /// [`Elf::segments`] adds the load bias, which makes this an address in memory.
    pub address: u64,
    physical_address: u64,
    file_size: u64,
    memory_size: u64,
    alignment: u64,
}

impl Segment {
    #[allow(dead_code, reason = "only the shim asks")]
    pub fn is_code(&self) -> bool {
        const PF_X: u32 = 1;
        self.kind == PT_LOAD && self.flags & PF_X != 0
    }

    /// Whether it is read-only once the loader has relocated the file.
    #[allow(dead_code, reason = "only the shim asks")]
    pub fn is_constant(&self) -> bool {
        const PF_W: u32 = 2;
        self.kind == PT_LOAD && self.flags & PF_W == 0 || self.kind == PT_GNU_RELRO
    }

    pub fn range(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.memory_size)
    }
}

#[derive(Clone, Copy)]
pub struct Elf<'a> {
    header: u64,
    /// The program headers.
    table: &'a [u8],
    /// What the loader has added to the addresses in the file.
    bias: u64,
}

impl<'a> Elf<'a> {
    /// # Safety
    /// The page at `header` is readable. If an ELF file starts there, it stays loaded during `'a`.
    pub unsafe fn at(header: u64) -> Option<Self> {
        // SAFETY: the page at `header` is readable, and the slice is kept only if a loaded file starts there.
        let first_page = unsafe { std::slice::from_raw_parts(header as *const u8, PAGE_BYTES as usize) };
        first_page.starts_with(b"\x7fELF\x02").then_some(())?;
        let offset = u64::from_ne_bytes(bytes(first_page, TABLE_OFFSET_AT)?);
        let length =
            usize::from(u16::from_ne_bytes(bytes(first_page, TABLE_LENGTH_AT)?)) * size_of::<Segment>();
        let start = header.checked_add(offset)?;
        // Linkers put the table into the first page. BOLT, which rustc is built with, moves it to a later
        // segment that is loaded as far from the header as it is in the file.
        let is_moved = offset.checked_add(length as u64)? > PAGE_BYTES;
        let is_readable = || {
            (8..=PAGE_BYTES as usize).contains(&length)
                && [start, start.wrapping_add(length as u64 - 8)].into_iter().all(sys::is_readable)
        };
        (!is_moved || is_readable()).then_some(())?;
        // SAFETY: the table is in the first page, or in at most two others that have just been found readable.
        let table = unsafe { std::slice::from_raw_parts(start as *const u8, length) };
        let first = Self { header, table, bias: 0 }.segments().find(|segment| segment.kind == PT_LOAD)?;
        let elf = Self { header, table, bias: header.wrapping_sub(first.address).wrapping_add(first.offset) };
        let maps_table = |segment: Segment| segment.offset.wrapping_add(start - segment.address) == offset;
        (!is_moved || elf.segment_at(start).is_some_and(maps_table)).then_some(elf)
    }

    /// The file whose program headers are at `table`.
    ///
    /// # Safety
    /// The kernel or the loader must have given that address, for a file that stays loaded during `'a`.
    pub unsafe fn with_table_at(table: u64) -> Option<Self> {
        // SAFETY: a loaded file has at least one program header. Its page is readable, and so is a page that
        // `is_readable` accepts.
        unsafe {
            let first = (table as *const Segment).read_unaligned();
            let is_moved = first.kind == PT_PHDR && first.offset >= PAGE_BYTES;
            let header = if is_moved { table.wrapping_sub(first.offset) } else { table } & !(PAGE_BYTES - 1);
            Self::at((!is_moved || sys::is_readable(header)).then_some(header)?)
        }
    }

    /// The file that holds this code.
    pub fn own() -> Option<Self> {
        // SAFETY: the file that holds this code stays loaded, header included, while the code runs.
        unsafe { Self::at(&raw const __ehdr_start as u64) }
    }

    pub fn header(self) -> u64 {
        self.header
    }

    /// Turns an address in memory into the one that the file's own tables use.
    #[allow(dead_code, reason = "only the shim asks")]
    pub fn file_address(self, address: u64) -> u64 {
        address.wrapping_sub(self.bias)
    }

    pub fn segments(self) -> impl Iterator<Item = Segment> + Clone + 'a {
        self.table.chunks_exact(size_of::<Segment>()).map(move |chunk| {
            // SAFETY: the chunk has the size of a `Segment`, for which any bytes are valid.
            let segment = unsafe { chunk.as_ptr().cast::<Segment>().read_unaligned() };
            Segment { address: segment.address.wrapping_add(self.bias), ..segment }
        })
    }

    /// The loaded segment that holds `address`.
    pub fn segment_at(self, address: u64) -> Option<Segment> {
        self.segments().find(|segment| segment.kind == PT_LOAD && segment.range().contains(&address))
    }

    /// The file's contents from `address` to the end of its segment. It is for code and read-only tables.
    pub fn bytes_from(self, address: u64) -> Option<&'a [u8]> {
        self.bytes_in(address..self.segment_at(address)?.range().end)
    }

    /// Exactly these bytes of one segment. In a writable segment, other threads may be changing the rest.
    pub fn bytes_in(self, Range { start, end }: Range<u64>) -> Option<&'a [u8]> {
        (start..=self.segment_at(start)?.range().end).contains(&end).then_some(())?;
        // SAFETY: the range lies within one segment, which the loader keeps mapped during `'a`.
        Some(unsafe { std::slice::from_raw_parts(start as *const u8, (end - start) as usize) })
    }

    /// The address of `.eh_frame_hdr`, the index of the unwind tables.
    pub fn unwind_index(self) -> Option<u64> {
        self.segments().find(|segment| segment.kind == PT_GNU_EH_FRAME).map(|segment| segment.address)
    }

    /// The first 8 bytes of the GNU build id, so that a rebuilt binary is never mistaken for this one.
    pub fn build_id(self) -> Option<NonZeroU64> {
        self.segments().filter(|segment| segment.kind == PT_NOTE).find_map(|segment| {
            let mut notes =
                self.bytes_in(segment.address..segment.address.checked_add(segment.file_size)?)?;
            loop {
                let [name_bytes, contents_bytes, kind] =
                    [0, 4, 8].map(|at| bytes(notes, at).map(u32::from_ne_bytes));
                let contents = NOTE_HEADER_BYTES + (name_bytes? as usize).next_multiple_of(4);
                if kind? == NT_GNU_BUILD_ID && notes.get(NOTE_HEADER_BYTES..contents)? == b"GNU\0" {
                    return NonZeroU64::new(u64::from_le_bytes(bytes(notes, contents)?));
                }
                notes = notes.get(contents + (contents_bytes? as usize).next_multiple_of(4)..)?;
            }
        })
    }
}

/// The `N` bytes at offset `at`.
pub fn bytes<const N: usize>(from: &[u8], at: usize) -> Option<[u8; N]> {
    from.get(at..)?.first_chunk().copied()
}
