//! The file that is shared with the traced processes, and how each side knows that the other is still there.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::time::Duration;

use anyhow::{Context, Result};
use memmap2::MmapRaw;
use rustix::fs::{MemfdFlags, SealFlags};
use rustix::thread::futex;

use crate::collect::source::wire::entry::Key;
use crate::collect::source::wire::shared::{Clock, FILE_NAME, Header, MAGIC, Shared};
use crate::support::{arch, procfs};

pub struct Memory {
    file: File,
    /// Other processes write to it at any time, so it is never seen as a slice of bytes.
    mapping: MmapRaw,
    clock: Clock,
}

impl Memory {
    pub fn new(clock: Clock) -> Result<Self> {
        let create = || {
            let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
            Self::in_file(rustix::fs::memfd_create(FILE_NAME, flags)?.into(), clock)
        };
        create().context("cannot create the recorder's shared memory")
    }

    /// Takes over a new file in memory that can be sealed.
    pub fn in_file(file: File, clock: Clock) -> std::io::Result<Self> {
        file.set_len(size_of::<Shared>() as u64)?;
        rustix::fs::fcntl_add_seals(&file, SealFlags::SHRINK)?;
        let memory = Self { mapping: MmapRaw::map_raw(&file)?, file, clock };
        memory.header().clock.store(clock as u32, Relaxed);
        memory.header().nonce.store(RandomState::new().hash_one(()), Relaxed);
        memory.header().magic.store(MAGIC, Release);
        Ok(memory)
    }

    /// Other processes open the file by this path, so nothing is left on disk however this one ends.
    pub fn path(&self) -> PathBuf {
        procfs::own_fd_path(&self.file)
    }

    #[inline(always)]
    pub fn shared(&self) -> &Shared {
        // SAFETY: the mapping is page-aligned and large enough, and any bytes are valid atomics.
        unsafe { &*self.mapping.as_ptr().cast() }
    }

    pub fn header(&self) -> &Header {
        &self.shared().header
    }

    /// The time on the writers' clock.
    pub fn now(&self) -> u64 {
        match self.clock {
            Clock::Cycles => arch::cycles(),
            Clock::Counter => self.header().counter.0.load(SeqCst),
        }
    }

    /// Whether some process still has the file mapped under this lease.
    pub fn is_held(&self, lease: Key) -> bool {
        // SAFETY: zeros are a valid `flock`, which is all that the call reads and writes.
        unsafe {
            let start = lease.0.get() as _;
            let mut lock =
                libc::flock { l_type: libc::F_WRLCK as _, l_start: start, l_len: 1, ..std::mem::zeroed() };
            let status = libc::fcntl(self.file.as_raw_fd(), libc::F_OFD_GETLK, &raw mut lock);
            status != 0 || i32::from(lock.l_type) != libc::F_UNLCK
        }
    }

    /// Sleeps unless there has been a wake-up since `seen` was read from the header.
    pub fn sleep(&self, seen: u32, limit: Duration) {
        let limit = limit.try_into().ok();
        let _ = futex::wait(&self.header().wake_ups.0, futex::Flags::empty(), seen, limit.as_ref());
    }

    pub fn wake_up(&self) {
        self.header().wake_ups.0.fetch_add(1, SeqCst);
        let _ = futex::wake(&self.header().wake_ups.0, futex::Flags::empty(), 1);
    }

    /// Tells the writers that nobody reads any more.
    pub fn close(&self) {
        self.header().is_closed.store(1, SeqCst);
        if self.header().waiters.0.load(SeqCst) > 0 {
            let _ = futex::wake(&self.header().offered.0, futex::Flags::empty(), i32::MAX as u32);
        }
    }

    /// Whether any process but this one has the file mapped, of those that this user can see.
    pub fn is_mapped_elsewhere(&self) -> bool {
        let inode = self.file.metadata().map_or(0, |it| it.ino());
        let others = procfs::processes().into_iter().filter(|&pid| pid != std::process::id());
        others.flat_map(procfs::maps).flatten().any(|it| it.inode == inode && it.name.starts_with("/memfd:"))
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        self.close();
    }
}

/// The cheapest clock that is sound on this machine.
pub fn best_clock() -> Clock {
    if arch::cores_agree_on_cycles() { Clock::Cycles } else { Clock::Counter }
}

/// A `struct robust_list_head`, and its list's one entry. See `set_robust_list(2)`.
#[repr(C)]
struct RobustList {
    first: *const (),
    futex_offset: isize,
    pending: usize,
    entry: *const (),
}
const ROBUST_HEAD_BYTES: usize = std::mem::offset_of!(RobustList, entry);

/// While this lives, the kernel will mark a futex if the thread that made it dies. Writers look at
/// that mark, as it needs no `/proc` and no process id. The list is not libc's, whose links would
/// lie in memory that the traced program can overwrite.
pub struct DeathNotice<'a> {
    _list: Box<RobustList>,
    _futex: &'a AtomicU32,
    libcs_list: usize,
}

impl<'a> DeathNotice<'a> {
    /// Stores this thread's id in `futex`. Without robust lists, writers give up on a dead collector after a
    /// while.
    pub fn arrange(futex: &'a AtomicU32) -> Self {
        futex.store(rustix::thread::gettid().as_raw_nonzero().get() as u32, Release);
        let mut list = Box::new(RobustList {
            first: std::ptr::null(),
            futex_offset: 0,
            pending: 0,
            entry: std::ptr::null(),
        });
        (list.first, list.entry) = ((&raw const list.entry).cast(), (&raw const list.first).cast());
        list.futex_offset = (futex.as_ptr() as isize).wrapping_sub(list.first as isize);
        let (mut libcs_list, mut length) = (0_usize, 0_usize);
        // SAFETY: the outputs are writable, and the list stays where it is until it is replaced.
        unsafe {
            libc::syscall(libc::SYS_get_robust_list, 0, &raw mut libcs_list, &raw mut length);
            libc::syscall(libc::SYS_set_robust_list, &raw const *list, ROBUST_HEAD_BYTES);
        }
        Self { _list: list, _futex: futex, libcs_list }
    }
}

impl Drop for DeathNotice<'_> {
    fn drop(&mut self) {
        // SAFETY: `libcs_list` is this thread's earlier list, since the raw pointers make this value `!Send`.
        unsafe { libc::syscall(libc::SYS_set_robust_list, self.libcs_list, ROBUST_HEAD_BYTES) };
    }
}
