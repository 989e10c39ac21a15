//! What an ELF file says about itself: its identity, layout, probes, tests and allocator.

mod allocator;
mod debug_file;
mod loaded;
mod notes;
mod test_table;

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, ensure};
use memmap2::Mmap;
use object::elf::{DT_NEEDED, PF_X};
use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol, SegmentFlags};

use crate::support::toolchain::libtest;
pub use allocator::Allocator;
pub use debug_file::hex;
pub use loaded::{LoadedFile, loaded_files};
pub use notes::ProbeSite;
#[cfg(fuzzing)]
pub use notes::parse as parse_probe_notes;
pub use test_table::TestEntry;

struct Segment {
    addresses: Range<u64>,
    file_offset: u64,
    is_code: bool,
}

/// A clone shares the file's mapping, which keeps its contents even once the file is deleted.
#[derive(Clone)]
pub struct Elf {
    pub path: PathBuf,
    /// The root of the file system that the file belongs to, which differs for one in a container.
    root: PathBuf,
    pub inode: u64,
    bytes: Arc<Mmap>,
    segments: Arc<[Segment]>,
    allocator: Arc<OnceLock<Allocator>>,
    debug_file: Arc<OnceLock<Option<Elf>>>,
}

impl std::fmt::Debug for Elf {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.path.fmt(formatter)
    }
}

impl Elf {
    pub fn open(path: &Path) -> Result<Self> {
        let open = || {
            // Opening a named pipe would block until something writes to it.
            ensure!(path.metadata()?.is_file(), "it is not a file");
            Self::map(&File::open(path)?, path)
        };
        open().with_context(|| format!("cannot read the binary {}", path.display()))
    }

    fn map(opened: &File, path: &Path) -> Result<Self> {
        // SAFETY: the file must not change while it is mapped. Linkers replace a binary with a new file.
        let bytes = unsafe { Mmap::map(opened) }?;
        let file = object::File::parse(&*bytes).ok().context("it is not an ELF executable or library")?;
        let segments = file.segments().map(|segment| Segment {
            addresses: segment.address()..segment.address().saturating_add(segment.file_range().1),
            file_offset: segment.file_range().0,
            is_code: matches!(segment.flags(), SegmentFlags::Elf { p_flags } if p_flags & PF_X != 0),
        });
        let (segments, inode, (allocator, debug_file)) =
            (segments.collect(), opened.metadata()?.ino(), Default::default());
        Ok(Self {
            path: path.into(),
            root: "/".into(),
            inode,
            bytes: bytes.into(),
            segments,
            allocator,
            debug_file,
        })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Parsing reads only the headers, so it is cheap to repeat.
    pub fn object(&self) -> Option<object::File<'_>> {
        object::File::parse(self.bytes()).ok()
    }

    fn section(&self, name: &str) -> Option<&[u8]> {
        self.object()?.section_by_name(name)?.data().ok()
    }

    pub fn build_id(&self) -> Option<&[u8]> {
        self.object()?.build_id().ok()?
    }

    /// The build id in the form that probes carry: its first 8 bytes, little-endian.
    pub fn short_build_id(&self) -> Option<u64> {
        self.build_id()?.first_chunk().copied().map(u64::from_le_bytes)
    }

    pub fn has_debug_info(&self) -> bool {
        self.object().is_some_and(|file| file.has_debug_symbols())
    }

    /// Whether part of the debug info is in `.dwo` or `.dwp` files.
    pub fn is_split(&self) -> bool {
        self.with_debug_info().section_holds(".debug_str", ".dwo\0")
    }

    /// Whether the debug info names `folder` as the working directory of a compilation.
    pub fn was_compiled_in(&self, folder: &Path) -> bool {
        let name = [folder.as_os_str().as_encoded_bytes(), b"\0"].concat();
        let file = self.with_debug_info();
        file.section_holds(".debug_str", &name) || file.section_holds(".debug_line_str", &name)
    }

    /// The file that has the symbol table: this one or, if it is stripped, its debug file.
    pub fn with_symbols(&self) -> &Self {
        self.section(".strtab").map_or_else(|| self.with_debug_info(), |_| self)
    }

    pub fn has_symbols(&self) -> bool {
        self.with_symbols().section(".strtab").is_some()
    }

    /// Whether any symbol's mangled name contains `part`.
    pub fn has_symbol_with(&self, part: &str) -> bool {
        self.with_symbols().section_holds(".strtab", part)
    }

    /// Whether the file defines this symbol for other files to use.
    pub fn exports(&self, name: &str) -> bool {
        let is_it = |symbol: object::Symbol| symbol.is_definition() && symbol.name() == Ok(name);
        self.object().is_some_and(|file| file.dynamic_symbols().any(is_it))
    }

    pub fn section_holds(&self, name: &str, needle: impl AsRef<[u8]>) -> bool {
        self.section(name).is_some_and(|bytes| memchr::memmem::find(bytes, needle.as_ref()).is_some())
    }

    pub fn is_libtest(&self) -> bool {
        let mut symbols = libtest::MANGLED_TEST_START.into_iter().chain(libtest::MANGLED_MAIN);
        symbols.any(|name| self.has_symbol_with(name))
    }

    /// Whether the file is an executable that loads no shared libraries.
    pub fn is_static(&self) -> bool {
        self.section(".interp").is_none() && self.section(".dynstr").is_none_or(|names| names.len() <= 1)
    }

    /// The shared libraries that the file itself names. `None` if they cannot be read.
    pub fn needed_libraries(&self) -> Option<Vec<String>> {
        let object::File::Elf64(file) = self.object()? else { return None };
        let table = file.elf_dynamic_table().ok()?;
        let needed = table.iter().filter(|entry| entry.tag == DT_NEEDED);
        needed.map(|entry| Some(String::from_utf8_lossy(table.string(entry).ok()?).into_owned())).collect()
    }

    /// Whether it has code that runs before the constructors of its libraries, as a sanitizer's does.
    pub fn has_early_constructors(&self) -> bool {
        self.section(".preinit_array").is_some()
    }

    pub fn is_code(&self, address: u64) -> bool {
        self.segments.iter().any(|segment| segment.is_code && segment.addresses.contains(&address))
    }

    /// The link-time address of the code at a file offset.
    pub fn code_address(&self, file_offset: u64) -> Option<u64> {
        self.segments.iter().filter(|segment| segment.is_code).find_map(|segment| {
            let address =
                segment.addresses.start.checked_add(file_offset.checked_sub(segment.file_offset)?)?;
            segment.addresses.contains(&address).then_some(address)
        })
    }

    pub fn file_offset(&self, address: u64) -> Option<u64> {
        let segment = self.segments.iter().find(|segment| segment.addresses.contains(&address))?;
        segment.file_offset.checked_add(address - segment.addresses.start)
    }

    /// The file's contents at a link-time address.
    pub fn read(&self, address: u64, length: u64) -> Option<&[u8]> {
        self.bytes.get(self.file_offset(address)? as usize..)?.get(..length as usize)
    }
}
