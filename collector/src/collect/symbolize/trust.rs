//! Whether the file at a recorded path is still the one that was recorded. A rebuilt binary has
//! other code at the same addresses, and would give lines that look right and are not.

use std::path::PathBuf;
use std::sync::Arc;

use super::Binary;
use crate::collect::event::{Code, Module};
use crate::support::arch::{MIN_PAGE_BYTES, instructions};
use crate::support::elf::hex;

/// A binary that matches the recording.
#[derive(Clone)]
pub struct TrustedBinary {
    pub binary: Arc<Binary>,
    /// The offsets at which processes loaded it, if the recording has absolute addresses.
    biases: Vec<u64>,
}

impl PartialEq for TrustedBinary {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.binary, &other.binary) && self.biases == other.biases
    }
}

impl TrustedBinary {
    /// Translates a recorded address into a link-time address.
    pub fn address(&self, recorded: u64) -> Option<u64> {
        let elf = &self.binary.elf;
        let absolute = || {
            self.biases.iter().map(|bias| recorded.wrapping_sub(*bias)).find(|&address| elf.is_code(address))
        };
        // In a large binary, a fixed address could be mistaken for a file offset, so the probes' biases
        // decide.
        let is_fixed = self.biases.contains(&0);
        let by_offset = elf.code_address(recorded).filter(|_| !is_fixed);
        by_offset.or_else(absolute).or(elf.is_code(recorded).then_some(recorded))
    }

    /// Whether `address` could be in this binary: a probe must be at a `nop`, and a return address after a
    /// call.
    pub fn is_plausible(&self, address: u64, is_return: bool) -> bool {
        let elf = &self.binary.elf;
        if !is_return {
            return elf.read(address, 1).is_some_and(instructions::starts_with_x86_nop);
        }
        // perf prints the return address for frame pointers, and the byte before it for DWARF.
        [address, address + 1]
            .into_iter()
            .any(|end| instructions::may_follow_x86_call(|length| elf.read(end.checked_sub(length)?, 2)))
    }
}

/// Compares a binary with the recorded `module`, whose addresses are `codes`. `is_named` says that the user
/// gave this file with `--binary`.
pub fn check<'a>(
    binary: Arc<Binary>,
    module: &Module,
    codes: impl Iterator<Item = &'a Code>,
    is_named: bool,
) -> Result<TrustedBinary, &'static str> {
    if module.has_several_builds {
        return Err("the recording holds several builds of it");
    }
    let is_identified = module.build_id.is_some();
    if is_identified && module.build_id != binary.build_id {
        return Err("its build id differs");
    }

    let mut trusted = TrustedBinary { binary, biases: Vec::new() };
    let elf = &trusted.binary.elf;
    let sites = if module.probe_addresses.is_empty() { Vec::new() } else { elf.probe_sites() };
    for &fired in &module.probe_addresses {
        if !sites.iter().any(|site| site.file_offset == fired) {
            let biases = sites.iter().filter_map(|site| fired.checked_sub(site.address));
            let is_load_address =
                |bias: &u64| *bias == 0 || bias.is_multiple_of(MIN_PAGE_BYTES) && *bias > u32::MAX.into();
            match biases.into_iter().find(is_load_address) {
                Some(bias) if !trusted.biases.contains(&bias) => trusted.biases.push(bias),
                None if !is_identified => return Err("its probes have moved"),
                _ => {}
            }
        }
    }
    if is_identified {
        return Ok(trusted);
    }

    for code in codes.filter(|code| !code.is_module_guessed) {
        let offset = code.printed.last().and_then(|printed| printed.symbol_offset);
        if let Some((offset, address)) = offset.zip(code.address.and_then(|address| trusted.address(address)))
            && trusted.binary.function_start(address).is_some_and(|start| address - start != offset)
        {
            return Err("its functions have moved");
        }
    }
    let modified = module.path.metadata().and_then(|metadata| metadata.modified()).ok();
    if !is_named && module.recorded_by.zip(modified).is_some_and(|(recorded, modified)| modified > recorded) {
        return Err("it is newer than the recording");
    }
    if !is_named && !module.probe_addresses.is_empty() && perf_saw_only_other_builds(&trusted.binary) {
        return Err("perf has seen only other builds of it");
    }
    Ok(trusted)
}

/// `perf record` keeps each binary that it saw under `~/.debug/PATH/BUILD_ID`.
fn perf_saw_only_other_builds(binary: &Binary) -> bool {
    let (Some(home), Some(build_id)) = (std::env::home_dir(), binary.elf.build_id()) else { return false };
    let folder: PathBuf =
        home.join(".debug").join(binary.elf.path.strip_prefix("/").unwrap_or(&binary.elf.path));
    let builds: Vec<_> =
        folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name()).collect();
    !builds.is_empty() && !builds.iter().any(|build| build.to_string_lossy().starts_with(&hex(build_id)))
}
