//! What the shim says about blocks and threads under `--inspect`.
//!
//! The mode lies beneath the recording, so its entries enclose those of an allocator call:
//!
//!   malloc    Allocated, Alloc, and perhaps later CopiedFrom and Copied
//!   free      Free, Freed
//!   realloc   ReallocStart, Moving, Allocated or Unmoved, Realloc

use std::num::NonZeroU64;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use super::or_zero;
use super::written::Written;

/// A block whose reads and writes are followed is a mapping of its own, in one of these slots of address
/// space. The slots lie below all else in a position-independent program, so the kernel lists them first.
pub const SLOTS: usize = 1024;
pub const SLOT_BYTES: u64 = 32 << 30;
pub const SLOTS_START: u64 = 0x2158_0000_0000;
pub const SLOT_ADDRESSES: Range<u64> = SLOTS_START..SLOTS_START + SLOTS as u64 * SLOT_BYTES;

/// Names an allocation the same way in each run of a repeatable program: by its thread's place in
/// the order of starts, and its own among that thread's allocations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Serial(pub u64);

impl Serial {
    pub fn before_first_of(thread_number: u64) -> Self {
        Self(thread_number << 40)
    }

    pub fn next(self) -> Self {
        Self(self.0.wrapping_add(1))
    }

    pub fn is_of_main_thread(self) -> bool {
        self.0 < Self::before_first_of(1).0
    }
}

/// How far a program has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    /// The time on the monotonic clock.
    pub time: Duration,
    /// How many allocator operations it has begun.
    pub operations: u64,
}

/// The words of the shim that the collector reads from outside.
#[repr(C)]
pub struct ProgressWords {
    /// The time of the program's start, in nanoseconds.
    pub start: AtomicU64,
    pub operations: AtomicU64,
    /// How many threads wait for the collector.
    pub waiting: AtomicU64,
}

/// Why a thread waits for the collector.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Pause {
    /// The thread is about to make the first allocator call after the allocation that made the peak.
    Peak,
    /// The thread has ended, and may have run a test.
    ThreadEnd,
    /// The program is ending, from within some function of its own.
    Exit,
    /// The program is ending, because `main` has returned.
    Return,
    /// The thread is about to make the allocation that makes the peak.
    BeforePeak,
    /// The thread is about to make the allocator call that ends a window.
    Window,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Inspection {
    /// Every block that this program gets from `malloc` will be reported. The [`ProgressWords`] at
    /// `address` start with this value, by which the collector can recognize the process.
    Started {
        address: u64,
        value: u64,
    },
    /// It is sent before a thread's description and before a pause.
    Time(Progress),
    Thread {
        /// Where libc keeps what it knows about the thread.
        descriptor: u64,
        /// The end of the frames of the thread's own functions.
        stack_top: u64,
        /// Where the thread has the executable's thread-locals.
        program_tls: Option<NonZeroU64>,
        /// The start and end of the shim's own thread-locals, which keep no block alive.
        shim_tls: (u64, u64),
    },
    Allocated {
        pointer: u64,
        size: u64,
        /// If the block's use is followed, how many bytes of the heap it stands for.
        weight: Option<NonZeroU64>,
        serial: Serial,
        /// The bytes of the block that were never written may be zeros, and not the pattern.
        is_zeroed: bool,
        /// Whether the block has a weight was decided at random.
        is_sampled: bool,
    },
    /// The next change to a mapping can add memory, and is numbered among the allocations.
    Mapping(Serial),
    Moving {
        pointer: u64,
    },
    /// The reallocation has failed.
    Unmoved,
    Freed {
        pointer: u64,
        unused: u64,
        /// `None` if the block was not read.
        written: Option<Written>,
        /// It is a copy of memory outside the slots, which has the same bytes now.
        equals_source: bool,
    },
    /// One `memcpy` has filled the thread's newest block.
    Copied {
        pointer: u64,
        source: u64,
        /// The source is read-only data of the executable.
        is_constant: bool,
        written: Written,
    },
    /// A block in a slot is the source of its first copy.
    CopiedFrom {
        pointer: u64,
        written: Written,
    },
    Paused {
        ticket: u32,
        reason: Pause,
    },
}

impl Inspection {
    /// Passes the entry's kind and fields to `write`.
    #[inline(always)]
    pub fn encode<T>(self, write: impl FnOnce(u8, &[u64]) -> T) -> T {
        match self {
            Self::Started { address, value } => write(0, &[address, value]),
            Self::Time(Progress { time, operations }) => write(7, &[time.as_nanos() as u64, operations]),
            Self::Thread { descriptor, stack_top, program_tls, shim_tls: (start, end) } => {
                write(1, &[descriptor, stack_top, or_zero(program_tls), start, end])
            }
            Self::Allocated { pointer, size, weight, serial, is_zeroed, is_sampled } => {
                let flags = u64::from(is_zeroed) | u64::from(is_sampled) << 1;
                write(2, &[pointer, size, or_zero(weight), serial.0, flags])
            }
            Self::Mapping(serial) => write(8, &[serial.0]),
            Self::Moving { pointer } => write(3, &[pointer]),
            Self::Unmoved => write(4, &[]),
            Self::Freed { pointer, unused, written, equals_source } => {
                let [length, hash] = Written::encode(written);
                write(5, &[pointer, unused, length, hash, equals_source.into()])
            }
            Self::Copied { pointer, source, is_constant, written: Written { length, hash } } => {
                write(9, &[pointer, source, length, hash.get(), is_constant.into()])
            }
            Self::CopiedFrom { pointer, written: Written { length, hash } } => {
                write(10, &[pointer, length, hash.get()])
            }
            Self::Paused { ticket, reason } => write(6, &[ticket.into(), reason as u64]),
        }
    }

    /// Returns `None` if the words make no sense.
    pub fn decode(kind: u8, fields: &[u64]) -> Option<Self> {
        const PAUSES: [Pause; 6] =
            [Pause::Peak, Pause::ThreadEnd, Pause::Exit, Pause::Return, Pause::BeforePeak, Pause::Window];
        Some(match (kind, fields) {
            (0, &[address, value, ..]) => Self::Started { address, value },
            (7, &[nanoseconds, operations, ..]) => {
                Self::Time(Progress { time: Duration::from_nanos(nanoseconds), operations })
            }
            (1, &[descriptor, stack_top, program_tls, start, end, ..]) => {
                let program_tls = NonZeroU64::new(program_tls);
                Self::Thread { descriptor, stack_top, program_tls, shim_tls: (start, end) }
            }
            (2, &[pointer, size, weight, serial, flags, ..]) => Self::Allocated {
                pointer,
                size,
                weight: NonZeroU64::new(weight),
                serial: Serial(serial),
                is_zeroed: flags & 1 != 0,
                is_sampled: flags & 2 != 0,
            },
            (8, &[serial, ..]) => Self::Mapping(Serial(serial)),
            (3, &[pointer, ..]) => Self::Moving { pointer },
            (4, _) => Self::Unmoved,
            (5, &[pointer, unused, length, hash, equals_source, ..]) => {
                let written = Written::decode(length, hash);
                Self::Freed { pointer, unused, written, equals_source: equals_source != 0 }
            }
            (9, &[pointer, source, length, hash, is_constant, ..]) => {
                let written = Written::decode(length, hash)?;
                Self::Copied { pointer, source, is_constant: is_constant != 0, written }
            }
            (10, &[pointer, length, hash, ..]) => {
                Self::CopiedFrom { pointer, written: Written::decode(length, hash)? }
            }
            (6, &[ticket, reason, ..]) => {
                Self::Paused { ticket: ticket.try_into().ok()?, reason: *PAUSES.get(reason as usize)? }
            }
            _ => return None,
        })
    }
}
