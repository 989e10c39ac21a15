//! The probes of one file, which stays open so that a rebuild cannot move them.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::register::Probes;
use crate::collect::source::probe::Probe;
use crate::support::arch::ARGUMENT_REGISTERS;
use crate::support::elf::Elf;
use crate::support::procfs;

pub struct ProbedFile {
    file: File,
    /// Its path leads to the open file.
    pub(super) probes: Probes,
}

/// What makes two paths the same file, also to a uprobe.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct FileId {
    pub device: u64,
    pub inode: u64,
}

impl FileId {
    pub fn at(path: &Path) -> io::Result<Self> {
        path.metadata().map(Self::of)
    }

    fn of(metadata: Metadata) -> Self {
        Self { device: metadata.dev(), inode: metadata.ino() }
    }
}

impl ProbedFile {
    /// `None` for an ELF file without probe-alloc's probes. Those of `stats_alloc_helper` have no
    /// arguments, and are of no use here.
    pub fn of(path: &Path) -> Result<Option<Self>> {
        let open = || {
            ensure!(path.metadata()?.is_file(), "it is not a file");
            Ok(File::open(path)?)
        };
        let file = open().with_context(|| format!("cannot read {}", path.display()))?;
        let path = procfs::own_fd_path(&file);
        let mut sites = Vec::new();
        for site in Elf::open(&path)?.probe_sites() {
            let registers =
                site.arguments.iter().map(|text| text.trim_start_matches("8@").trim_start_matches('%'));
            if registers.eq(ARGUMENT_REGISTERS.map(|register| register.name)) {
                sites.extend(Probe::of_site(&site.provider, &site.name).map(|probe| (probe, site)));
            }
        }
        Ok((!sites.is_empty()).then_some(Self { file, probes: Probes { path, sites } }))
    }

    /// Leads to the file while this value lives.
    pub fn path(&self) -> &Path {
        &self.probes.path
    }

    /// Whether `path` is this very file.
    pub fn is_at(&self, path: &Path) -> bool {
        FileId::at(path).is_ok_and(|other| self.file.metadata().is_ok_and(|own| FileId::of(own) == other))
    }
}
