//! The probes of one file, which stays open so that a rebuild cannot move them.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::collect::kernel::register::Probes;
use crate::collect::source::probe::Probe;
use crate::support::arch::ARGUMENT_REGISTERS;
use crate::support::elf::Elf;
use crate::support::procfs;

pub struct Sites {
    file: File,
    /// Its path leads to the open file.
    pub(super) probes: Probes,
}

/// What makes two paths the same file to a uprobe.
pub fn identity(metadata: std::fs::Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

impl Sites {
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
        path.metadata()
            .map(identity)
            .is_ok_and(|other| self.file.metadata().map(identity).is_ok_and(|it| it == other))
    }
}
