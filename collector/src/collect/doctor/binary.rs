//! Checks whether a binary can be traced, and whether its frames will have names and lines.

use std::path::Path;

use anyhow::{Result, anyhow};
use object::{Object, ObjectSegment};

use super::Finding;
use crate::collect::kernel::register::Probes;
use crate::collect::source::probe::Probe;
use crate::collect::symbolize::{Binary, Symbols};
use crate::profile::Origin;
use crate::support::arch::MIN_PAGE_BYTES;
use crate::support::elf::{Elf, ProbeSite};

const ADD_ALLOCATOR: &str = "make `probe_alloc::LockedAllocator` its #[global_allocator]";
/// The kernel refuses a semaphore that is not aligned to its size.
const SEMAPHORE_BYTES: u64 = 2;

/// The kernel raises a semaphore in the first writable mapping of its file page. If an earlier
/// segment has that page too, it raises a copy that the program never reads.
fn is_out_of_reach(elf: &Elf, semaphore: u64) -> bool {
    let page = semaphore / MIN_PAGE_BYTES * MIN_PAGE_BYTES;
    let ends_in_page =
        |(start, length): (u64, u64)| (page + 1..=semaphore).contains(&start.saturating_add(length));
    let is_writable =
        |flags| matches!(flags, object::SegmentFlags::Elf { p_flags } if p_flags & object::elf::PF_W != 0);
    !semaphore.is_multiple_of(SEMAPHORE_BYTES)
        || elf.object().is_some_and(|file| {
            file.segments().any(|segment| is_writable(segment.flags()) && ends_in_page(segment.file_range()))
        })
}

fn probes(binary: &Binary, sites: &[(Probe, ProbeSite)]) -> Finding {
    let is_static =
        binary.elf.object().is_some_and(|file| file.imports().is_ok_and(|imports| imports.is_empty()));
    let problem = |state: &str, fix: &str| Finding::problem("probes", state, fix);
    let mut semaphores = sites.iter().filter_map(|(_, site)| site.semaphore_offset);
    let allocator = binary.elf.allocator();
    match sites {
        [] if is_static => {
            problem("none, and it is linked statically, so the malloc shim cannot load", ADD_ALLOCATOR)
        }
        [] if allocator.in_c.is_some() || !allocator.has_default && !allocator.types.is_empty() => problem(
            "none: `test` and `collect` watch its own allocator where they can; perf record and bpftrace do not",
            &format!("for those, {ADD_ALLOCATOR}, wrapping yours"),
        ),
        [] => problem(
            "none: `test` and `collect` work through malloc; perf record and bpftrace do not",
            &format!("for those, {ADD_ALLOCATOR}"),
        ),
        _ if semaphores.any(|semaphore| is_out_of_reach(&binary.elf, semaphore)) => problem(
            "the linker put a semaphore where the kernel cannot raise it, so its probe never fires",
            "use probe-alloc's LockedAllocator, which aligns them",
        ),
        _ if sites.iter().any(|(_, site)| site.arguments.is_empty()) => problem(
            "they have no arguments, so they give counts and no sizes",
            "replace stats_alloc_helper with probe-alloc; only the `use` lines change",
        ),
        _ => Finding::fine("probes", format!("{} sites, with arguments and semaphores", sites.len())),
    }
}

fn debug_info(binary: &Binary) -> Finding {
    // Looking up an address finds a separate debug file, and shows whether split debug info is there.
    let entry = binary.elf.object().map_or(0, |file| file.entry());
    binary.frames(entry, Origin::User);
    let fix = "build with `debug = \"line-tables-only\"` and `strip = false` in the cargo profile";
    if let Some(problem) = binary.problems().pop_first() {
        Finding::problem("debug info", problem, fix)
    } else if binary.elf.has_debug_info() {
        Finding::fine("debug info", "frames will have files and lines")
    } else if binary.elf.has_symbols() {
        Finding::problem("debug info", "none in the file, so frames have names but may have no lines", fix)
    } else {
        Finding::problem("debug info", "the file is stripped, so frames may have no names", fix)
    }
}

pub fn check_binary(path: &Path) -> Result<Vec<Finding>> {
    let sites = Probes::of(path)?.sites;
    let binary = Symbols::default().binary(path, None).map_err(|why| anyhow!(why))?;
    let has_unwind_tables =
        binary.elf.object().is_some_and(|file| file.section_by_name(".eh_frame_hdr").is_some());
    let unwinding = if has_unwind_tables {
        Finding::fine("unwind tables", "stacks will be whole without frame pointers")
    } else {
        let fix = "build with RUSTFLAGS='-C force-unwind-tables=yes'";
        Finding::problem("unwind tables", "none, so stacks will be cut", fix)
    };
    let build_id = if binary.build_id.is_some() {
        Finding::fine("build id", "a rebuilt binary will not be mistaken for the recorded one")
    } else {
        let state = "none, so only its date shows whether it was rebuilt after a recording";
        Finding::problem("build id", state, "build with RUSTFLAGS='-C link-arg=-Wl,--build-id'")
    };
    Ok(vec![probes(&binary, &sites), debug_info(&binary), unwinding, build_id])
}
