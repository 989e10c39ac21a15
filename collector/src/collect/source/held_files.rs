//! Keeps hold of loaded files that their paths may not lead to: a library that is deleted after loading, one that is
//! loaded from memory, and all files of a process that may be in a container.

use std::collections::BTreeMap;
use std::path::Path;

use rustc_hash::FxHashMap;

use crate::support::elf::{Elf, LoadedFile, loaded_files};
use crate::support::procfs::{self, Mapping, Pid};
use probe_alloc::wire::description::may_vanish;

#[derive(Default)]
pub struct HeldFiles {
    /// The latest file that any process has had at each address.
    by_start: BTreeMap<u64, LoadedFile>,
    /// Processes that load the same file share one mapping of it.
    by_inode: FxHashMap<(u64, Option<u64>), Elf>,
    /// The process that the recorder was attached to. It does not wait when it loads a library.
    attached: Option<Pid>,
}

impl HeldFiles {
    pub fn of_attached(process: Pid, files: &[LoadedFile]) -> Self {
        let mut held = Self { attached: Some(process), ..Self::default() };
        files.iter().cloned().for_each(|file| held.add(file));
        held
    }

    fn add(&mut self, mut file: LoadedFile) {
        file.elf =
            self.by_inode.entry((file.elf.inode, file.elf.short_build_id())).or_insert(file.elf).clone();
        self.by_start.insert(file.addresses.start, file);
    }

    /// Opens the files that the process has loaded since the last call.
    pub fn take_new(&mut self, process: Pid) {
        let is_wanted = |it: &Mapping| {
            let is_known =
                self.by_start.get(&it.addresses.start).is_some_and(|file| file.elf.inode == it.inode);
            !is_known && (self.attached.is_some() || may_vanish(it.name.as_bytes()))
        };
        loaded_files(process, is_wanted).unwrap_or_default().into_iter().for_each(|file| self.add(file));
    }

    /// The file that a process has described as holding `address`. An empty path is one that the process does not know.
    pub fn find(&mut self, address: u64, path: &Path, build_id: Option<u64>) -> Option<&LoadedFile> {
        if let Some(process) = self.attached.filter(|_| self.known(address, path, build_id).is_none()) {
            self.take_new(process);
        }
        self.known(address, path, build_id)
    }

    fn known(&self, address: u64, path: &Path, build_id: Option<u64>) -> Option<&LoadedFile> {
        let path = path.to_string_lossy();
        let path = Path::new(path.trim_end_matches(procfs::DELETED_SUFFIX));
        let (_, file) = self.by_start.range(..=address).next_back()?;
        let is_named = self.attached.is_some() || path == file.path;
        let is_same = file.elf.short_build_id() == build_id && (build_id.is_some() || is_named);
        (is_same && file.addresses.contains(&address)).then_some(file)
    }
}
