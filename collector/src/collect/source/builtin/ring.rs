//! The reading end of the ring.

use std::fs::File;
use std::path::PathBuf;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use memmap2::MmapMut;

use super::shim::{memory_file, path_of};
use crate::collect::source::wire::{self, MAGIC, kind};

/// The tail is published in steps, since each write takes its cache line from the writers.
const BATCH: u64 = 4096;
/// How long a slot may stay claimed before its writer's health is checked.
const SUSPICIOUS: Duration = Duration::from_millis(5);
/// How long a running writer may hold a slot. One that jumped out of a signal handler never fills it.
const ABANDONED: Duration = Duration::from_secs(20);

/// The kernel's letter for a thread's state, or `None` once it has ended.
pub fn state_of(tid: u32) -> Option<u8> {
    let stat = std::fs::read(format!("/proc/{tid}/stat")).ok()?;
    stat.rsplit(|&byte| byte == b')').next()?.get(1).copied().filter(|state| !b"ZX".contains(state))
}

pub struct Ring {
    file: File,
    memory: MmapMut,
    tail: u64,
    /// The position that was found claimed, and since when.
    stuck: Option<(u64, Instant)>,
}

impl Ring {
    pub fn new() -> Result<Self> {
        let create = || {
            let file = memory_file(c"alloc-flame-ring")?;
            file.set_len(size_of::<wire::Ring>() as u64)?;
            // SAFETY: other processes change the file, and it is only ever accessed through atomics.
            let memory = unsafe { MmapMut::map_mut(&file) }?;
            std::io::Result::Ok(Self { file, memory, tail: 0, stuck: None })
        };
        let ring = create().context("cannot create the recorder's shared memory")?;
        ring.shared().magic.store(MAGIC, Release);
        Ok(ring)
    }

    fn shared(&self) -> &wire::Ring {
        // SAFETY: the mapping is page-aligned and large enough, and any bytes are valid atomics.
        unsafe { &*self.memory.as_ptr().cast() }
    }

    pub fn path(&self) -> PathBuf {
        path_of(&self.file)
    }

    pub fn lost(&self) -> u64 {
        self.shared().lost.load(Relaxed)
    }

    /// Whether a process could not attach because its `probe-alloc` has another ring layout.
    pub fn saw_mismatch(&self) -> bool {
        self.shared().mismatch.load(Relaxed) != 0
    }

    /// Passes on up to one lap of records, and returns how many slots it read. When `is_last`, a
    /// slot that is still claimed is stepped over: its operation never returned to the program.
    #[inline]
    pub fn drain(
        &mut self,
        is_last: bool,
        mut take: impl FnMut(u32, u8, [u64; 3]) -> Result<()>,
    ) -> Result<u64> {
        let start = self.tail;
        while self.tail - start < wire::SLOTS {
            let (ring, position) = (self.shared(), self.tail);
            let slot = ring.slot(position);
            let control = slot.control();
            if !control.is_for(position) {
                break;
            }
            if control.kind() != kind::CLAIMED {
                take(control.tid(), control.kind(), slot.words.each_ref().map(|word| word.load(Relaxed)))?;
            } else if !is_last && !self.is_abandoned(control.tid()) {
                break;
            }
            self.tail += 1;
            if self.tail.is_multiple_of(BATCH) {
                self.shared().tail.0.store(self.tail, Release);
            }
        }
        self.shared().tail.0.store(self.tail, Release);
        Ok(self.tail - start)
    }

    #[cold]
    fn is_abandoned(&mut self, tid: u32) -> bool {
        let since = match self.stuck {
            Some((position, since)) if position == self.tail => since,
            _ => self.stuck.insert((self.tail, Instant::now())).1,
        };
        if since.elapsed() < SUSPICIOUS {
            return false;
        }
        let is_abandoned = match state_of(tid) {
            None => true,
            Some(b'T' | b't') => {
                self.stuck = None;
                false
            }
            Some(_) if since.elapsed() > ABANDONED => {
                self.shared().lost.fetch_add(1, Relaxed);
                true
            }
            Some(_) => false,
        };
        // The writer may have filled the slot just before it ended.
        is_abandoned && self.shared().slot(self.tail).control().kind() == kind::CLAIMED
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        self.shared().closed.store(1, Release);
    }
}
