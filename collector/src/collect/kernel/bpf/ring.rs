//! The reading end of a BPF ring buffer. `Documentation/bpf/ringbuf.rst` has its layout.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use memmap2::{MmapOptions, MmapRaw};

use crate::collect::source::ebpf::RecordBytes;

const HEADER_BYTES: usize = 8;
const IS_BEING_WRITTEN: u32 = 1 << 31;

pub struct Ring {
    /// One page, which starts with the reader's position.
    consumer: MmapRaw,
    /// A page that starts with the writers' position, and then the data twice, so that no record wraps.
    producer: MmapRaw,
    page: usize,
    bytes: usize,
}

impl Ring {
    pub fn map(ring: &OwnedFd, bytes: u32) -> io::Result<Self> {
        let (page, bytes) = (rustix::param::page_size(), bytes as usize);
        let consumer = MmapOptions::new().len(page).map_raw(ring)?;
        let producer =
            MmapOptions::new().offset(page as u64).len(page + 2 * bytes).map_raw_read_only(ring)?;
        Ok(Self { consumer, producer, page, bytes })
    }

    fn position(page: &MmapRaw) -> &AtomicU64 {
        // SAFETY: both mappings start with an aligned word that the kernel accesses atomically.
        unsafe { &*page.as_ptr().cast() }
    }

    /// The position after the last record that a writer has reserved.
    pub fn end(&self) -> u64 {
        Self::position(&self.producer).load(Acquire)
    }

    /// The next record, if it lies before `end`. It waits for one that is still being written.
    pub fn next(&mut self, end: u64) -> Option<RecordBytes> {
        let position =
            Some(Self::position(&self.consumer).load(Acquire)).filter(|&position| position < end)?;
        // SAFETY: a record starts at every position that the reader reaches, and lies inside the
        // doubled data. Ours all have one size, and no writer touches one between its commit and
        // the store below.
        let record = unsafe {
            let header = self.producer.as_ptr().add(self.page + position as usize % self.bytes);
            while (*header.cast::<AtomicU32>()).load(Acquire) & IS_BEING_WRITTEN != 0 {
                std::thread::yield_now();
            }
            header.add(HEADER_BYTES).cast::<RecordBytes>().read()
        };
        Self::position(&self.consumer)
            .store(position + (HEADER_BYTES + size_of::<RecordBytes>()) as u64, Release);
        Some(record)
    }
}
