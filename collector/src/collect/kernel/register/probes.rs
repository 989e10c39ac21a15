//! A binary's allocator probes, and the events that stand for them.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::tracefs::{Definition, Tracefs, registered_path};
use crate::collect::source::probe::Probe;
use crate::support::arch;
use crate::support::elf::{Elf, ProbeSite};

/// The allocator probes of one binary.
pub struct Probes {
    /// Absolute, with links resolved, as the kernel will list it.
    pub path: PathBuf,
    pub sites: Vec<(Probe, ProbeSite)>,
}

impl Probes {
    /// Finds the binary's allocator probes, of which there may be none. Other providers' probes are left out.
    pub fn of(binary: &Path) -> Result<Self> {
        let ours = |site: ProbeSite| Some((Probe::of_site(&site.provider, &site.name)?, site));
        let mut sites: Vec<_> = Elf::open(binary)?.probe_sites().into_iter().filter_map(ours).collect();
        sites.sort();
        Ok(Self { path: binary.canonicalize()?, sites })
    }

    pub fn required(binary: &Path) -> Result<Self> {
        let probes = Self::of(binary)?;
        if probes.sites.is_empty() {
            bail!(
                "{} has no LockedAllocator probes; make `probe_alloc::LockedAllocator` its #[global_allocator], or use `alloc-flame test`, which needs none",
                binary.display()
            );
        }
        Ok(probes)
    }

    /// One definition for each site, in the group `sdt_PROVIDER` with `group_suffix` added. The sites of one
    /// probe share an event, so that recording the event records them all.
    pub fn definitions(&self, group_suffix: &str) -> Vec<Definition> {
        let define = |(probe, site): &(Probe, ProbeSite)| Definition {
            event: format!("sdt_{}{group_suffix}/{}", probe.provider(), probe.name()),
            path: self.path.clone(),
            file_offset: site.file_offset,
            semaphore_offset: site.semaphore_offset,
            arguments: site.arguments.iter().map_while(|argument| fetch_argument(argument)).collect(),
        };
        self.sites.iter().map(define).collect()
    }

    /// Registers the probes under perf's usual names, replacing any earlier ones of this binary.
    pub fn add(&self, tracefs: &Tracefs) -> Result<Vec<Definition>> {
        remove(&self.path, tracefs)?;
        let definitions = self.definitions("");
        let others = tracefs.definitions()?;
        let clashes = |old: &&Definition| {
            definitions.iter().any(|new| new.event == old.event && new.arguments.len() != old.arguments.len())
        };
        if let Some(other) = others.iter().find(clashes) {
            bail!(
                "{} is already registered, with other arguments, for {}; run `alloc-flame probes remove` on that binary first",
                other.perf_name(),
                other.path.display()
            );
        }
        for definition in &definitions {
            if let Err(error) = tracefs.add(definition) {
                let _ = remove(&self.path, tracefs);
                return Err(error);
            }
        }
        Ok(definitions)
    }
}

/// Removes the allocator probes that are registered for `binary` under perf's usual names, also
/// when the file has been rebuilt or deleted since. Returns what it removed.
pub fn remove(binary: &Path, tracefs: &Tracefs) -> Result<Vec<Definition>> {
    let path = binary
        .canonicalize()
        .or_else(|_| std::path::absolute(binary))
        .context("the binary's path is empty")?;
    let is_ours = |definition: &Definition| {
        let name = definition.perf_name();
        Probe::from_event(&name).is_some_and(|probe| name.starts_with(&format!("sdt_{}:", probe.provider())))
            && definition.path == registered_path(&path)
    };
    let ours: Vec<Definition> = tracefs.definitions()?.into_iter().filter(is_ours).collect();
    ours.iter().try_for_each(|definition| tracefs.remove(definition))?;
    Ok(ours)
}

/// An argument of a probe's note, such as `8@%rdi`, as the kernel fetches it: `%di:u64`.
fn fetch_argument(argument: &str) -> Option<String> {
    let register = arch::tracefs_register(argument.strip_prefix("8@")?.trim_start_matches('%'))?;
    register.bytes().all(|byte| byte.is_ascii_alphanumeric()).then(|| format!("%{register}:u64"))
}
