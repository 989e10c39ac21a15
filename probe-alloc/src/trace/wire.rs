// What the traced process tells the collector, and the layout of the ring that can carry it.
// Both sides compile this file. `docs/probes.md` describes the records for other readers.

use std::sync::atomic::{AtomicU64, Ordering};

/// Holds the path of the ring. When it is set but empty, only the probes are in use.
pub const ENVIRONMENT: &std::ffi::CStr = c"ALLOC_FLAME_RECORDER";
/// When it is set, a `LockedAllocator` leaves the recording to the shim.
pub const FORCE_MALLOC: &std::ffi::CStr = c"ALLOC_FLAME_FORCE_MALLOC";

/// The most frames in a stack. A deeper one keeps its innermost frames and is marked as cut.
pub const MAX_FRAMES: usize = 4096;

/// A record is a kind and three words.
pub mod kind {
    /// A writer has taken the slot and not yet filled it.
    pub const CLAIMED: u8 = 0;
    /// Pointer, size, stack.
    pub const ALLOC: u8 = 1;
    /// Pointer.
    pub const FREE: u8 = 2;
    /// Pointer: a reallocation is about to start, and may give this address up.
    pub const RELEASE: u8 = 3;
    /// Pointer (0 on failure), size, stack: ends the thread's latest `RELEASE`.
    pub const REALLOC: u8 = 4;
    /// Process id and, above bit 32, the starting thread's id or 0; the process image's id; the
    /// hook, `REPEATED` and `LATE`.
    pub const THREAD: u8 = 5;
    pub const THREAD_END: u8 = 6;
    /// 24 bytes of text, padded with zeros, for the next record that takes text.
    pub const TEXT: u8 = 7;
    /// Takes the executable's path.
    pub const PROGRAM: u8 = 8;
    /// Takes the kernel's name for the thread, at most 15 bytes.
    pub const SHORT_NAME: u8 = 9;
    /// Takes the thread's whole name.
    pub const FULL_NAME: u8 = 10;
    /// Takes the region's name.
    pub const REGION_ENTER: u8 = 11;
    pub const REGION_EXIT: u8 = 12;
    /// The first 8 bytes of the next module's build id, little-endian.
    pub const BUILD_ID: u8 = 13;
    /// Start address, end address, file offset. Takes the file's path.
    pub const MODULE: u8 = 14;
    /// How many outer frames the next stack shares with the thread's previous one.
    pub const STACK_START: u8 = 15;
    /// Up to three more return addresses, outermost first, padded with zeros.
    pub const FRAMES: u8 = 16;
    /// The stack's id; the seed of that id; 1 if the stack is cut.
    pub const STACK_END: u8 = 17;
}

/// Where a process intercepts allocations.
pub mod hook {
    /// The shim is loaded, but the program has a `malloc` of its own.
    pub const NONE: u8 = 0;
    pub const MALLOC: u8 = 1;
    pub const ALLOCATOR: u8 = 2;
}

/// Set in a `THREAD` record that describes a thread again.
pub const REPEATED: u64 = 1 << 8;
/// Set in a probe's `THREAD` record when the program started with no tracer attached.
pub const LATE: u64 = 1 << 9;

/// A stack's id is its seed with each return address mixed in, outermost first.
#[inline(always)]
pub fn mix(id: u64, address: u64) -> u64 {
    let product = u128::from(id ^ address) * 0x9e37_79b9_7f4a_7c15_u128;
    (product as u64 ^ (product >> 64) as u64).wrapping_add(0x2545_f491_4f6c_dd1d)
}

/// Changes whenever the ring's layout or records do.
pub const MAGIC: u64 = u64::from_le_bytes(*b"aflame01");
pub const SLOTS: u64 = 1 << 17;

/// A word on a cache line of its own.
#[repr(C, align(128))]
pub struct Padded(pub AtomicU64);

/// One ring serves a command and all its descendants, so the order of its slots is an order of
/// all their events.
#[repr(C)]
pub struct Ring {
    pub magic: AtomicU64,
    /// Set by a process that expects another `MAGIC`. These two fields never move.
    pub mismatch: AtomicU64,
    /// Set when either side knows that nobody reads any more.
    pub closed: AtomicU64,
    /// Records that could not be written.
    pub lost: AtomicU64,
    /// A hint, never ahead of the first free position.
    pub head: Padded,
    /// The first position that the collector has not read.
    pub tail: Padded,
    pub slots: [Slot; SLOTS as usize],
}

impl Ring {
    #[inline(always)]
    pub fn slot(&self, position: u64) -> &Slot {
        &self.slots[(position % SLOTS) as usize]
    }
}

#[repr(C, align(32))]
pub struct Slot {
    pub control: AtomicU64,
    pub words: [AtomicU64; 3],
}

impl Slot {
    #[inline(always)]
    pub fn control(&self) -> Control {
        Control(self.control.load(Ordering::Acquire))
    }
}

/// A slot's first word: lap (32 bits), thread id (24), kind (8). A claim names its thread, so that
/// the collector can step over the slot of a writer that was killed.
#[derive(Clone, Copy)]
pub struct Control(pub u64);

impl Control {
    #[inline(always)]
    pub fn claim(position: u64, tid: u32) -> Self {
        Self((position / SLOTS + 1) << 32 | u64::from(tid) << 8)
    }

    /// Whether the slot was taken for `position`, as opposed to a lap earlier.
    #[inline(always)]
    pub fn is_for(self, position: u64) -> bool {
        (self.0 >> 32) as u32 == (position / SLOTS + 1) as u32
    }

    #[inline(always)]
    pub fn tid(self) -> u32 {
        self.0 as u32 >> 8
    }

    #[inline(always)]
    pub fn kind(self) -> u8 {
        self.0 as u8
    }
}
