//! Uprobes as perf events. The kernel takes them away when their descriptors close.

use std::ffi::CString;
use std::io;
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use perf_event_open_sys::bindings::{PERF_FLAG_FD_CLOEXEC, perf_event_attr};

use super::ProbedFile;
use crate::collect::source::probe::Probe;
use crate::support::arch::instructions::{NOP_WINDOW_BYTES, usdt_nop_bytes};
use crate::support::elf::Elf;

const PMU: &str = "/sys/bus/event_source/devices/uprobe";
/// Where in an event's `config` the semaphore's file offset goes, as `format/ref_ctr_offset` says.
const SEMAPHORE_SHIFT: u32 = 32;
const ANY_PROCESS: i32 = -1;
const FIRST_CPU: i32 = 0;
const NO_GROUP: i32 = -1;
/// This exceeds the idle time after which a traced thread describes itself again.
const REQUEST_TIME: Duration = Duration::from_millis(60);

pub fn has_semaphore_support() -> bool {
    Path::new(PMU).join("format/ref_ctr_offset").exists()
}

/// Opens an event that samples nothing. While it is open, its breakpoints are set in every process
/// that runs its file.
pub fn hold(mut attr: perf_event_attr) -> io::Result<OwnedFd> {
    attr.size = size_of::<perf_event_attr>() as u32;
    attr.set_disabled(1);
    let flags = PERF_FLAG_FD_CLOEXEC.into();
    // SAFETY: `attr` is valid for the call, and a descriptor that is not negative is new and ours.
    unsafe {
        let fd = perf_event_open_sys::perf_event_open(&raw mut attr, ANY_PROCESS, FIRST_CPU, NO_GROUP, flags);
        if fd < 0 { Err(io::Error::last_os_error()) } else { Ok(OwnedFd::from_raw_fd(fd)) }
    }
}

pub fn open(path: &Path, file_offset: u64, semaphore_offset: Option<u64>) -> Result<OwnedFd> {
    let pmu =
        std::fs::read_to_string(Path::new(PMU).join("type")).ok().and_then(|text| text.trim().parse().ok());
    let path = CString::new(path.as_os_str().as_bytes())?;
    let mut attr = perf_event_attr {
        type_: pmu.context("this kernel has no uprobes; it needs CONFIG_UPROBE_EVENTS")?,
        config: semaphore_offset.map_or(0, |offset| offset << SEMAPHORE_SHIFT),
        ..perf_event_attr::default()
    };
    attr.__bindgen_anon_3.uprobe_path = path.as_ptr() as u64;
    attr.__bindgen_anon_4.probe_offset = file_offset;
    hold(attr).context("the kernel refused a uprobe")
}

/// Makes running threads describe themselves and their stacks again, for a tracer that has just attached.
/// They do so when a semaphore changes, but a semaphore counts probed sites and not tracers. So this briefly
/// probes a second site, the instruction after the `stack` probe.
pub fn request_descriptions(files: &[ProbedFile]) -> Result<()> {
    let mut held = Vec::new();
    for probes in files.iter().map(|file| &file.probes) {
        let Some((_, site)) = probes.sites.iter().find(|(probe, _)| *probe == Probe::Stack) else { continue };
        let elf = Elf::open(&probes.path)?;
        let Some(nop_bytes) = elf.read(site.address, NOP_WINDOW_BYTES).and_then(usdt_nop_bytes) else {
            continue;
        };
        held.push(open(&probes.path, site.file_offset + nop_bytes, site.semaphore_offset)?);
    }
    std::thread::sleep(REQUEST_TIME);
    Ok(())
}
