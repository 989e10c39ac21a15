//! The sections of an ELF file on disk.

use std::ffi::CStr;

use crate::recorder::os::elf::bytes as field;
use crate::recorder::os::sys::{self, Access, File};

/// The size of an `Elf64_Ehdr`, and the offsets of its `e_shoff`, `e_shnum` and `e_shstrndx`.
pub const HEADER_BYTES: usize = 64;
const SECTIONS_AT: usize = 40;
const COUNT_AT: usize = 60;
const NAMES_AT: usize = 62;

/// An `Elf64_Shdr`.
pub type Section = [u8; 64];

pub fn word(bytes: &[u8], at: usize) -> Option<usize> {
    field(bytes, at).map(usize::from_ne_bytes)
}

#[derive(Clone, Copy)]
pub struct Sections<'a> {
    pub bytes: &'a [u8],
    all: &'a [Section],
}

impl<'a> Sections<'a> {
    /// Maps the file while `work` runs. `None` if it cannot be read.
    pub fn with_file(path: &CStr, work: &mut dyn FnMut(Sections) -> Option<()>) -> Option<()> {
        let (at, length) = File::open(path, Access::Read)?.map_to_read()?;
        // SAFETY: the mapping has that length, and `work` can keep no reference to it.
        unsafe {
            let outcome = Sections::of(std::slice::from_raw_parts(at.as_ptr(), length)).and_then(work);
            sys::unmap(at, length);
            outcome
        }
    }

    fn of(bytes: &'a [u8]) -> Option<Self> {
        let count = u16::from_ne_bytes(field(bytes, COUNT_AT)?).into();
        Some(Self { bytes, all: bytes.get(word(bytes, SECTIONS_AT)?..)?.as_chunks().0.get(..count)? })
    }

    pub fn contents(self, section: &Section) -> Option<&'a [u8]> {
        self.bytes.get(word(section, 24)?..)?.get(..word(section, 32)?)
    }

    pub fn of_type(self, kind: u32) -> Option<&'a Section> {
        self.all.iter().find(|section| field(*section, 4) == Some(kind.to_ne_bytes()))
    }

    /// The contents of the section that this one's `sh_link` refers to.
    pub fn linked_to(self, section: &Section) -> Option<&'a [u8]> {
        self.contents(self.all.get(u32::from_ne_bytes(field(section, 40)?) as usize)?)
    }

    pub fn named(self, name: &CStr) -> Option<&'a [u8]> {
        let names =
            self.contents(self.all.get(usize::from(u16::from_ne_bytes(field(self.bytes, NAMES_AT)?)))?)?;
        let name_of = |section: &Section| names.get(u32::from_ne_bytes(field(section, 0)?) as usize..);
        self.contents(
            self.all
                .iter()
                .find(|it| name_of(it).is_some_and(|it| it.starts_with(name.to_bytes_with_nul())))?,
        )
    }
}
