//! The probes of one file, which stays open so that a rebuild cannot move them.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use probe_alloc::wire::shared::RECORDER_SYMBOL;

use super::register::Probes;
use crate::collect::event::sample::{Interval, SPARE_SITES, UNIT_SEMAPHORE_OFFSET};
use crate::collect::source::probe::Probe;
use crate::support::arch::ARGUMENT_REGISTERS;
use crate::support::arch::instructions::{NOP_WINDOW_BYTES, usdt_nop_bytes};
use crate::support::elf::{Elf, ProbeSite};
use crate::support::procfs;

pub struct ProbedFile {
    _file: File,
    /// Their `path` leads to the open file through `/proc`.
    pub(super) probes: Probes,
    /// The site at [`UNIT_SEMAPHORE_OFFSET`], then the `sample` probe's own, then its [`SPARE_SITES`].
    sample_sites: Vec<ProbeSite>,
    /// Whether its `probe-alloc` looks up the table of functions that this collector's shim has.
    pub knows_this_shim: bool,
}

/// A file's identity, by which uprobes tell files apart too.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct FileId {
    pub device: u64,
    pub inode: u64,
}

impl FileId {
    pub fn at(path: &Path) -> io::Result<Self> {
        path.metadata().map(|metadata| Self { device: metadata.dev(), inode: metadata.ino() })
    }
}

const SAMPLE_PROBE: (&str, &str) = ("AllocSample", "sample");

/// Lists the `sample` probe's sites in the order of `ProbedFile::sample_sites`. The extra ones are the `nop`s
/// after the probe's own `nop` and its return, which has the same length.
fn with_spare_sites(elf: &Elf, site: &ProbeSite) -> Option<Vec<ProbeSite>> {
    let nop_bytes = |address| elf.read(address, NOP_WINDOW_BYTES).and_then(usdt_nop_bytes);
    let step = nop_bytes(site.address)?;
    let at = |index: u16| {
        let [address, file_offset] =
            [site.address, site.file_offset].map(|at| at.wrapping_add(step * u64::from(index)));
        nop_bytes(address).map(|_| ProbeSite { address, file_offset, ..site.clone() })
    };
    let semaphore_offset = site.semaphore_offset.map(|offset| offset.wrapping_add(UNIT_SEMAPHORE_OFFSET));
    let unit = at(2 + SPARE_SITES).map(|site| ProbeSite { semaphore_offset, ..site });
    [unit, at(0)].into_iter().chain((2..2 + SPARE_SITES).map(at)).collect()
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
        let (elf, mut sites, mut sample_sites) = (Elf::open(&path)?, Vec::new(), Vec::new());
        for site in elf.probe_sites() {
            let registers =
                site.arguments.iter().map(|text| text.trim_start_matches("8@").trim_start_matches('%'));
            if (&*site.provider, &*site.name) == SAMPLE_PROBE {
                sample_sites = with_spare_sites(&elf, &site).unwrap_or_default();
            } else if registers.eq(ARGUMENT_REGISTERS.map(|register| register.name)) {
                sites.extend(Probe::of_site(&site.provider, &site.name).map(|probe| (probe, site)));
            }
        }
        if sites.is_empty() {
            return Ok(None);
        }
        let knows_this_shim = elf.section_holds(".rodata", RECORDER_SYMBOL.to_bytes());
        Ok(Some(Self { _file: file, probes: Probes { path, sites }, sample_sites, knows_this_shim }))
    }

    /// Replaces the sites of all allocator operations with those that request samples, registered as `alloc`.
    pub(super) fn sampled(mut self, interval: Interval) -> Option<Self> {
        let wanted = self.sample_sites.get(..=interval.sites().into())?;
        self.probes.sites.retain(|(probe, _)| probe.call().is_none());
        self.probes.sites.extend(wanted.iter().map(|site| (Probe::Alloc, site.clone())));
        Some(self)
    }

    /// A path that leads to the file for as long as this value lives.
    pub fn path(&self) -> &Path {
        &self.probes.path
    }

    pub fn is_at(&self, path: &Path) -> bool {
        FileId::at(path).is_ok_and(|other| FileId::at(self.path()).is_ok_and(|own| own == other))
    }
}
