//! Clears the marks that the processor leaves on the pages that a program touches.
//!
//! An access through a cached TLB entry would not mark its page again, so the TLB must be flushed too. The request
//! for that in `clear_refs` makes each later write fault, on a kernel that tracks soft-dirty pages. So on x86-64 we
//! have the kernel unmap some spare pages of the shared memory instead: for over 33 pages, it flushes the whole TLB.
//! AArch64 flushes such a range page by page, and tracks no soft-dirty pages.

use std::fs::File;
use std::io;
use std::mem::offset_of;

use probe_alloc::wire::shared::{FILE_NAME, Shared, Spare};
use rustix::fs::{FallocateFlags, fallocate};

use crate::support::arch::MIN_PAGE_BYTES;
use crate::support::procfs::{self, AddressSpace, Pid, Touches};

const SPARE_AT: u64 = offset_of!(Shared, spare) as u64;
const SPARE_BYTES: u64 = size_of::<Spare>() as u64;

pub struct Marks {
    touches: Touches,
    /// The shared memory's file, and its address in the program.
    shared: Option<(File, u64)>,
}

fn shared_memory_of(process: Pid) -> Option<(File, u64)> {
    let name = FILE_NAME.to_str().ok()?;
    let mapping =
        procfs::maps(process).ok()?.into_iter().find(|it| it.file_offset == 0 && it.name.contains(name))?;
    let own = procfs::open_mapped(std::process::id(), &mapping)?;
    Some((File::options().write(true).open(procfs::own_fd_path(&own)).ok()?, mapping.addresses.start))
}

impl Marks {
    pub fn open(process: Pid) -> io::Result<Self> {
        let shared = cfg!(target_arch = "x86_64").then(|| shared_memory_of(process)).flatten();
        Ok(Self { touches: Touches::open(process)?, shared })
    }

    pub fn clear(&self, space: &AddressSpace) -> io::Result<()> {
        self.touches.clear()?;
        let Some((file, start)) = &self.shared else { return self.touches.clear_soft_dirty() };
        // Reading maps a page. Of these three, two share a page table, and the kernel flushes the range between them.
        let last = SPARE_BYTES - MIN_PAGE_BYTES;
        [0, last / 2, last].into_iter().for_each(|offset| _ = space.word_at(start + SPARE_AT + offset));
        Ok(fallocate(file, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, SPARE_AT, SPARE_BYTES)?)
    }
}
