//! Finds the debug info and the symbols that were split from a binary, in the places where gdb looks.
//! A file from another build is never accepted.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::Object;

use super::Elf;
use crate::support::toolchain::system::DEBUG_FOLDER;

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

impl Elf {
    /// The separate file with the debug info, if this one has none.
    pub fn debug_file(&self) -> Option<&Self> {
        let find = || self.build_id().and_then(|id| self.by_build_id(id)).or_else(|| self.by_debuglink());
        self.debug_file.get_or_init(|| if self.has_debug_info() { None } else { find() }).as_ref()
    }

    /// The separate debug file if there is one, or else this file.
    pub(super) fn with_debug_info(&self) -> &Self {
        self.debug_file().unwrap_or(self)
    }

    /// The name and the build id of the file to which `dwz` has moved a part of this one's debug info.
    pub fn supplement_link(&self) -> Option<(&Path, &[u8])> {
        // DWARF 5 has a version and a flag before the name, and a length before the checksum.
        let standard = || {
            let [_, _, 0, rest @ ..] = self.section(".debug_sup")? else { return None };
            let (name, rest) = rest.split_at(memchr::memchr(0, rest)?);
            Some((name, rest.get(2..)?))
        };
        let (name, id) = self.object()?.gnu_debugaltlink().ok()?.or_else(standard)?;
        Some((OsStr::from_bytes(name).as_ref(), id))
    }

    pub fn supplement(&self) -> Option<Self> {
        let (name, id) = self.supplement_link()?;
        // A relative name starts at the real file, and that is often opened through a link.
        let real = self.path.canonicalize().ok().filter(|_| self.root == Path::new("/"));
        let beside = real.as_ref().unwrap_or(&self.path).parent()?.join(name);
        let is_it = |found: &Self| {
            found.build_id() == Some(id) || found.section(".debug_sup").is_some_and(|link| link.ends_with(id))
        };
        let mut found =
            [self.under_root(name), beside].into_iter().filter_map(|path| self.open_related(&path));
        found.find(is_it).or_else(|| self.by_build_id(id))
    }

    fn under_root(&self, path: &Path) -> PathBuf {
        self.root.join(path.strip_prefix("/").unwrap_or(path))
    }

    fn open_related(&self, path: &Path) -> Option<Self> {
        Self::open(path).ok().map(|found| Self { root: self.root.clone(), ..found })
    }

    fn by_build_id(&self, id: &[u8]) -> Option<Self> {
        let (first, rest) = id.split_first()?;
        let path = PathBuf::from(format!("{DEBUG_FOLDER}/.build-id/{first:02x}/{}.debug", hex(rest)));
        let mut found =
            [self.under_root(&path), path].into_iter().filter_map(|path| self.open_related(&path));
        found.find(|found| found.build_id() == Some(id))
    }

    fn by_debuglink(&self) -> Option<Self> {
        let (name, checksum) = self.object()?.gnu_debuglink().ok()??;
        let folder = self.path.parent()?;
        let mirror =
            self.under_root(DEBUG_FOLDER.as_ref()).join(folder.strip_prefix(&self.root).unwrap_or(folder));
        let folders = [folder.to_owned(), folder.join(".debug"), mirror];
        let mut found =
            folders.iter().filter_map(|folder| self.open_related(&folder.join(OsStr::from_bytes(name))));
        // `dwz` changes a debug file, and leaves its checksum behind.
        found.find(|found| match self.build_id().zip(found.build_id()) {
            Some((own, other)) => own == other && found.inode != self.inode,
            None => crc32fast::hash(found.bytes()) == checksum,
        })
    }
}
