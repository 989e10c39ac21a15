//! The executable and the libraries that a running process has loaded.

use std::io;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::Elf;
use crate::support::arch::MIN_PAGE_BYTES;
use crate::support::procfs::{self, Mapping, Pid};

#[derive(Clone, Debug)]
pub struct LoadedFile {
    /// The path by which the process knows it, or knew it before it was deleted.
    pub path: PathBuf,
    /// From its ELF header to the end of what is mapped from the file.
    pub addresses: Range<u64>,
    /// What is added to a link-time address to give one in the process.
    pub bias: u64,
    pub elf: Elf,
}

/// Opens the loaded files for whose first mapping `is_wanted` holds. It leaves out those that cannot be read.
pub fn loaded_files(process: Pid, is_wanted: impl Fn(&Mapping) -> bool) -> io::Result<Vec<LoadedFile>> {
    let (mappings, mut files) = (procfs::maps(process)?, Vec::<LoadedFile>::new());
    let code =
        Vec::from_iter(mappings.iter().filter(|it| it.access.contains('x') && it.name.starts_with('/')));
    for first in mappings.iter().filter(|it| it.file_offset == 0 && it.name.starts_with('/')) {
        let its_code = || code.iter().filter(|it| (it.inode, &it.name) == (first.inode, &first.name));
        // Several segments of a small file can start at its first page.
        let is_known = files.last().is_some_and(|last| last.addresses.contains(&first.addresses.start));
        if !is_known && its_code().next().is_some() && is_wanted(first) {
            // A file can also be mapped as plain data, as for a backtrace.
            let is_loaded = |file: &LoadedFile| {
                let text = file.elf.segments.iter().find(|it| it.is_code);
                text.is_some_and(|text| {
                    its_code().any(|it| it.addresses.contains(&text.addresses.start.wrapping_add(file.bias)))
                })
            };
            files.extend(open(process, first).filter(is_loaded));
        }
    }
    Ok(files)
}

fn open(process: Pid, first: &Mapping) -> Option<LoadedFile> {
    let path = Path::new(first.name.trim_end_matches(procfs::DELETED_SUFFIX));
    let mut elf = Elf::map(&procfs::open_mapped(process, first)?, path).ok()?;
    let is_at = |path: &Path| path.metadata().is_ok_and(|it| it.ino() == elf.inode);
    if !is_at(path) && is_at(&procfs::seen_from(process, path)) {
        (elf.path, elf.root) = (procfs::seen_from(process, path), procfs::seen_from(process, "/".as_ref()));
    }
    let bias = first
        .addresses
        .start
        .checked_sub(elf.segments.first()?.addresses.start / MIN_PAGE_BYTES * MIN_PAGE_BYTES)?;
    let addresses = first.addresses.start..elf.segments.last()?.addresses.end.checked_add(bias)?;
    Some(LoadedFile { path: path.into(), addresses, bias, elf })
}
