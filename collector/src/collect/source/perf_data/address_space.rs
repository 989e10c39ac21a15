//! Tracks which file each process has mapped at which address.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::bytes::{Bytes, until_nul, word_at};
use super::framing::{Record, kind};
use crate::collect::event::{ModuleId, RawStacks};

const MISC_MMAP_DATA: u16 = 1 << 13;
const MISC_MMAP_BUILD_ID: u16 = 1 << 14;
/// The process that the kernel's own mappings are listed under.
const KERNEL_PID: u32 = u32::MAX;
/// What `MMAP2` adds to `MMAP`: a device and inode, or a build id, and then protection and flags.
const MMAP2_EXTRA_BYTES: u64 = 32;
const MMAP2_BUILD_ID_OFFSET: usize = 4;
/// A `BUILD_ID` record holds a process id, 24 bytes for the build id, and a path.
const BUILD_ID_OFFSET: usize = 4;
const BUILD_ID_PATH_OFFSET: usize = 28;

/// A file and an offset in it.
pub type Place = (ModuleId, u64);

#[derive(Clone, Copy)]
struct Mapping {
    end: u64,
    start_place: Place,
}

#[derive(Clone, Default)]
pub struct AddressSpace {
    mappings: BTreeMap<u64, Mapping>,
    /// The first file with code, which the kernel maps before any library.
    pub program: Option<PathBuf>,
}

impl AddressSpace {
    pub fn place(&self, address: u64) -> Option<Place> {
        let (start, mapping) = self.mappings.range(..=address).next_back()?;
        let (module, offset) = mapping.start_place;
        (address < mapping.end).then(|| (module, offset.wrapping_add(address - start)))
    }

    fn map(&mut self, start: u64, mapping: Mapping) {
        // If the new mapping ends inside an old one, the rest of the old one stays.
        let beyond = self.mappings.range(..mapping.end).next_back().map(|(_, old)| old.end);
        if let Some((end, start_place)) = beyond.zip(self.place(mapping.end)) {
            self.mappings.entry(mapping.end).or_insert(Mapping { end, start_place });
        }
        while let Some((&covered, _)) = self.mappings.range(start..mapping.end).next() {
            self.mappings.remove(&covered);
        }
        self.mappings.insert(start, mapping);
    }
}

#[derive(Default)]
pub struct AddressSpaces(FxHashMap<u32, Rc<AddressSpace>>);

impl AddressSpaces {
    pub fn of(&self, pid: Option<u32>) -> Rc<AddressSpace> {
        pid.and_then(|pid| self.0.get(&pid)).cloned().unwrap_or_default()
    }

    pub fn forked(&mut self, child: u32, parent: u32) {
        self.0.insert(child, self.of(Some(parent)));
    }

    pub fn executed(&mut self, pid: u32) {
        self.0.remove(&pid);
    }

    /// Applies an `MMAP` or `MMAP2` record. Returns `None` if it is too short.
    pub fn map(&mut self, record: Record, stacks: &mut RawStacks) -> Option<()> {
        let mut bytes = Bytes(record.body);
        let (pid, _tid) = (bytes.u32()?, bytes.u32()?);
        let (start, length, offset) = (bytes.u64()?, bytes.u64()?, bytes.u64()?);
        let identity = bytes.take(if record.kind == kind::MMAP2 { MMAP2_EXTRA_BYTES } else { 0 })?;
        if pid == KERNEL_PID || record.misc & MISC_MMAP_DATA != 0 {
            return Some(());
        }
        let path = Path::new(OsStr::from_bytes(until_nul(bytes.0)));
        let module = stacks.module(path, None);
        if let Some(build_id) =
            word_at(identity, MMAP2_BUILD_ID_OFFSET).filter(|_| record.misc & MISC_MMAP_BUILD_ID != 0)
        {
            stacks.module_mut(module).note_build_id(build_id);
        }
        let space = Rc::make_mut(self.0.entry(pid).or_default());
        if space.program.is_none() && path.is_absolute() && path != "//anon" {
            space.program = Some(path.to_owned());
        }
        space.map(start, Mapping { end: start.saturating_add(length), start_place: (module, offset) });
        Some(())
    }
}

/// Notes the build id in the body of a `BUILD_ID` record.
pub fn note_build_id(body: &[u8], stacks: &mut RawStacks) -> Option<()> {
    let module =
        stacks.module(Path::new(OsStr::from_bytes(until_nul(body.get(BUILD_ID_PATH_OFFSET..)?))), None);
    stacks.module_mut(module).note_build_id(word_at(body, BUILD_ID_OFFSET).filter(|&id| id != 0)?);
    Some(())
}
