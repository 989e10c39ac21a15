//! A cache of binaries, so that one run of alloc-flame opens each of them once.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;

use super::binary::Binary;
use super::source::{Compiled, Judge};
use crate::profile::TestKey;
use crate::support::elf::Elf;
use crate::support::locked;

/// A binary, or why it cannot be read.
type Opened = Result<Arc<Binary>, String>;

#[derive(Default)]
pub struct Symbols {
    /// The workspace to which the user's files are relative. Without it, each binary's own workspace is used.
    root: Option<PathBuf>,
    /// For a suite of tests: tells the library's frames while a test runs.
    pub(super) judge: Option<Mutex<Judge>>,
    binaries: Mutex<FxHashMap<(PathBuf, Option<u64>), Opened>>,
}

impl Symbols {
    pub fn for_workspace(root: &Path) -> Self {
        Self { root: Some(root.to_owned()), ..Self::default() }
    }

    /// For running the tests with these keys.
    pub fn for_suite<'a>(
        root: &Path,
        compiled: Arc<Compiled>,
        keys: impl Iterator<Item = &'a TestKey> + Clone,
    ) -> Self {
        Self { judge: Some(Mutex::new(Judge::new(keys, compiled, None))), ..Self::for_workspace(root) }
    }

    pub fn judge(&self) -> Option<&Mutex<Judge>> {
        self.judge.as_ref()
    }

    /// Opens the file at `path`. If the cached one has a different `build_id`, the file is opened again.
    pub fn binary(&self, path: &Path, build_id: Option<u64>) -> Opened {
        let mut binaries = locked(&self.binaries);
        let key = (path.to_owned(), None);
        let is_stale = |binary: &Arc<Binary>| build_id.is_some_and(|id| binary.build_id != Some(id));
        let key = if binaries.get(&key).is_some_and(|known| known.as_ref().is_ok_and(is_stale)) {
            (key.0, build_id)
        } else {
            key
        };
        let open = || Elf::open(path).map(|elf| Arc::new(Binary::new(elf, self.root.as_deref())));
        binaries.entry(key).or_insert_with(|| open().map_err(|error| error.root_cause().to_string())).clone()
    }

    /// The binary for a file that is open already, and that its process knows as `path`.
    pub fn held(&self, path: &Path, elf: &Elf) -> Arc<Binary> {
        let mut binaries = locked(&self.binaries);
        let new = || Arc::new(Binary::new(elf.clone(), self.root.as_deref()));
        let known = [None, Some(elf.inode)].into_iter().find_map(|version| {
            let known = binaries.entry((path.to_owned(), version)).or_insert_with(|| Ok(new()));
            known.clone().ok().filter(|binary| binary.elf.inode == elf.inode)
        });
        known.unwrap_or_else(new)
    }

    /// Frees a binary's debug info once its tests have run.
    pub fn forget(&self, path: &Path) {
        locked(&self.binaries).retain(|(known, _), _| known != path);
    }
}
