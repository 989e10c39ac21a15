//! The memory that the collector shares with a command and all its descendants.
//!
//!   | header | chunk | chunk | ...
//!
//! A writer appends entries to a chunk that is its alone, and takes another when that is full. The
//! chunks of one writer form a stream. The collector keeps up to `WINDOW` empty chunks on offer, and
//! writers wait when those run out. So writers share nothing between one chunk and the next, and
//! one that stalls or is killed holds up no other.

use std::ffi::CStr;
use std::sync::atomic::{AtomicU32, AtomicU64};

/// Holds the path of the shared file. When it is set but empty, only the probes are in use.
pub const ENVIRONMENT: &CStr = c"ALLOC_FLAME_RECORDER";
pub const FILE_NAME: &CStr = c"alloc-flame-streams";
/// When it is set, a `LockedAllocator` leaves the recording to the shim.
pub const FORCE_MALLOC: &CStr = c"ALLOC_FLAME_FORCE_MALLOC";

/// The name by which a `LockedAllocator` finds the shim's table of functions. Its number changes
/// whenever that table does, so a program that is built with another version finds no table.
pub const RECORDER_SYMBOL: &CStr = c"alloc_flame_recorder_v2";

/// The file's first word. Its number changes whenever the layout below or the form of any entry does.
pub const MAGIC: u64 = u64::from_le_bytes(*b"aflame03");
/// The part of [`MAGIC`] that is the same in every version.
pub const MAGIC_PREFIX: &[u8] = b"aflame";

/// Each live thread holds one chunk, so this also limits the number of threads.
pub const CHUNKS: usize = 1 << 15;
pub const WINDOW: u32 = 1 << 10;
pub const CHUNK_WORDS: usize = 510;

/// A value on a cache line of its own.
#[repr(C, align(128))]
pub struct Padded<T>(pub T);

/// What orders the entries of different streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Clock {
    /// [`Header::counter`]. It works anywhere, but threads that run at once contend for it.
    Counter = 0,
    /// The processor's cycle counter, where the kernel vouches that all cores agree on it.
    Cycles = 1,
}

/// What the shim does besides recording.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u64)]
pub enum Mode {
    #[default]
    Plain = 0,
    Inspect = 1,
    Guard = 2,
}

#[repr(C)]
pub struct Header {
    pub magic: AtomicU64,
    /// Set by a program that cannot write this layout. It is the second word in every version.
    pub mismatch: AtomicU64,
    /// Tells this file from another that comes to have the same path.
    pub nonce: AtomicU64,
    /// A [`Clock`].
    pub clock: AtomicU32,
    /// Set when the collector has stopped reading, or has not finished attaching.
    pub is_closed: AtomicU32,
    /// Set while every chunk is held by some writer, so that waiting for one is no use.
    pub is_exhausted: AtomicU32,
    /// How often a writer had to drop what it was writing.
    pub drops: AtomicU64,
    /// A robust futex that the collector holds, and that the kernel marks when it dies.
    pub collector: AtomicU32,
    /// The latest key that was given out.
    pub keys: Padded<AtomicU64>,
    pub counter: Padded<AtomicU64>,
    /// A futex that writers change to wake the collector.
    pub wake_ups: Padded<AtomicU32>,
    /// How many writers are waiting for `offered` to change.
    pub waiters: Padded<AtomicU32>,
    /// How many chunks have ever been offered, and taken. Both wrap around.
    pub offered: Padded<AtomicU32>,
    pub taken: Padded<AtomicU32>,
    /// The index of the `n`th chunk to be offered is at `n % WINDOW`.
    pub offers: [AtomicU32; WINDOW as usize],
    /// A [`Mode`].
    pub mode: AtomicU64,
    /// Under `--inspect`, the serial of the allocation after which to pause, or 0.
    pub pause_after: AtomicU64,
    /// The latest ticket that a pausing thread has taken.
    pub tickets: AtomicU32,
    /// The collector lets a thread go on by writing its ticket at `ticket % 256`.
    pub resumed: [AtomicU32; 256],
    /// Under `--guard`, the keys of the stacks whose blocks are to be protected, and then zeros.
    pub protected: [AtomicU32; 64],
    /// Under `--guard`, the time since the recording's start.
    pub elapsed_millis: AtomicU64,
    /// Under `--sample`, the interval in bytes. Writers then drop what finds no room, and never wait.
    pub sample_bytes: AtomicU64,
    /// The sampler's seed, for runs that are to pick the same calls, or 0.
    pub sample_seed: AtomicU64,
    /// Set by the shim when a program may have changed a file.
    pub changes_files: AtomicU32,
}

impl Header {
    pub fn resumed(&self, ticket: u32) -> &AtomicU32 {
        &self.resumed[ticket as usize % self.resumed.len()]
    }

    pub fn offer(&self, number: u32) -> &AtomicU32 {
        &self.offers[(number % WINDOW) as usize]
    }
}

#[repr(C, align(4096))]
pub struct Chunk {
    /// The key of the stream that the chunk belongs to. It is valid once `length` is not 0.
    pub stream: AtomicU64,
    /// How many words are written. It is updated after each whole entry.
    pub length: AtomicU32,
    /// Set when the writer will add no more words.
    pub is_finished: AtomicU32,
    pub words: [AtomicU64; CHUNK_WORDS],
}

impl Chunk {
    /// How many words ahead of their use cache lines are prefetched. More at once would stall the processor.
    const LEAD: usize = 96;

    pub fn first_lines(&self) -> impl Iterator<Item = &AtomicU64> {
        self.words.iter().take(Self::LEAD).step_by(8)
    }

    /// The line to prefetch while the word at `index` is in use. It wraps, as the next chunk is another
    /// writer's.
    #[inline(always)]
    pub fn line_ahead(&self, index: usize) -> *const u64 {
        (&raw const *self).cast::<u64>().wrapping_add((index + Self::LEAD) % (size_of::<Self>() / 8))
    }
}

/// Pages that hold nothing. Under `--inspect` the collector has the kernel drop them, which flushes the program's TLB.
#[repr(C, align(4096))]
pub struct Spare([AtomicU64; 81 * 512]);

/// The whole file, or as much of its start as has `COUNT` chunks.
#[repr(C)]
pub struct Shared<const COUNT: usize = CHUNKS> {
    pub header: Header,
    pub spare: Spare,
    pub chunks: [Chunk; COUNT],
}
