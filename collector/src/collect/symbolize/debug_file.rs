//! Finding debug info that was split from its binary, in the places that gdb looks.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::Object;

use crate::support::elf::Elf;
use crate::support::toolchain::system::DEBUG_FOLDER;

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn by_build_id(elf: &Elf) -> Option<Elf> {
    let (first, rest) = elf.build_id()?.split_first()?;
    let path = format!("{DEBUG_FOLDER}/.build-id/{first:02x}/{}.debug", hex(rest));
    Elf::open(Path::new(&path)).ok().filter(|found| found.build_id() == elf.build_id())
}

fn by_debuglink(elf: &Elf) -> Option<Elf> {
    let (name, checksum) = elf.object()?.gnu_debuglink().ok()??;
    let folder = elf.path.parent()?;
    let under_debug_folder = Path::new(DEBUG_FOLDER).join(folder.strip_prefix("/").unwrap_or(folder));
    let folders: [PathBuf; 3] = [folder.to_owned(), folder.join(".debug"), under_debug_folder];
    let mut candidates =
        folders.iter().filter_map(|folder| Elf::open(&folder.join(OsStr::from_bytes(name))).ok());
    candidates.find(|found| crc32fast::hash(found.bytes()) == checksum)
}

/// Finds the separate file with `elf`'s debug info. A file from another build is never accepted.
pub fn find(elf: &Elf) -> Option<Elf> {
    if elf.has_debug_info() { None } else { by_build_id(elf).or_else(|| by_debuglink(elf)) }
}
