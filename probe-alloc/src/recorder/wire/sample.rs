//! What a program reports under `--sample`, and how a tracer asks for it.
//!
//! A call that asks for `size` bytes is picked with the probability `1 - exp(-size / interval)`,
//! whatever happened before, and counts as one byte if it asks for none. A reallocation ends its old
//! block, and is picked by its new size. The first of a sample's four words is:
//!
//!    63                 32 31      16 15     8 7     0
//!   |      interval       |          | detail | kind  |

use std::num::{NonZeroU32, NonZeroU64};

/// The mean number of bytes between two samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Interval(NonZeroU32);

/// A tracer asks for an interval by how many sites of the `sample` probe it attaches, which the probe's
/// semaphore counts. The probe alone asks for the longest interval, and each spare site after it halves that.
/// Every tracer starts at the first site, so the shortest interval wins, and the kernel undoes it all.
pub const SPARE_SITES: u16 = 30;
/// The kernel counts each site again when a program maps its own file, as for a backtrace. So a tracer first
/// attaches one more site to a separate semaphore, which then shows how much one site adds. This is the
/// distance in bytes from the probe's semaphore to that one.
pub const UNIT_SEMAPHORE_OFFSET: u64 = 12;

impl Interval {
    pub const MAX_BYTES: u64 = 1 << SPARE_SITES;

    pub fn new(bytes: u64) -> Option<Self> {
        NonZeroU32::new(bytes as u32).filter(|_| bytes <= Self::MAX_BYTES).map(Self)
    }

    pub fn bytes(self) -> u64 {
        self.0.get().into()
    }

    /// The interval that this many attached sites ask for.
    pub fn of_sites(sites: u16) -> Option<Self> {
        Self::new(Self::MAX_BYTES >> sites.checked_sub(1)?.min(SPARE_SITES))
    }

    /// How many sites ask for the longest interval that is no longer than this one.
    pub fn sites(self) -> u16 {
        1 + SPARE_SITES - self.0.ilog2() as u16
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sample {
    /// Sent after an allocation that was picked.
    Alloc { pointer: NonZeroU64, size: u64, interval: Interval },
    /// Sent before the free of a picked block.
    Free { pointer: NonZeroU64 },
    /// Sent before a picked block is reallocated, as another thread may get its address before the call
    /// returns.
    ReallocStart { old: NonZeroU64 },
    /// The reallocation failed, so the old block is still live.
    ReallocFailed,
    /// Sent after a reallocation that was picked, or whose start was reported.
    Realloc {
        /// The new block, or `None` if that was not picked.
        pointer: Option<NonZeroU64>,
        size: u64,
        /// A guess where the hook is not told the old size. The guess does not depend on what was picked.
        old_size: u64,
        interval: Interval,
        has_start: bool,
    },
    /// A block was picked, and there was no memory to remember it by.
    Dropped,
}

mod kind {
    pub const ALLOC: u8 = 0;
    pub const FREE: u8 = 1;
    pub const REALLOC_START: u8 = 2;
    pub const REALLOC_FAILED: u8 = 3;
    pub const REALLOC: u8 = 4;
    pub const DROPPED: u8 = 5;
}

impl Sample {
    pub fn has_stack(self) -> bool {
        matches!(self, Self::Alloc { .. } | Self::Realloc { .. })
    }

    pub fn encode(self) -> [u64; 4] {
        let first = |kind: u8, interval: Interval| interval.bytes() << 32 | u64::from(kind);
        match self {
            Self::Alloc { pointer, size, interval } => [first(kind::ALLOC, interval), pointer.get(), size, 0],
            Self::Free { pointer } => [kind::FREE.into(), pointer.get(), 0, 0],
            Self::ReallocStart { old } => [kind::REALLOC_START.into(), old.get(), 0, 0],
            Self::ReallocFailed => [kind::REALLOC_FAILED.into(), 0, 0, 0],
            Self::Realloc { pointer, size, old_size, interval, has_start } => {
                let first = first(kind::REALLOC, interval) | u64::from(has_start) << 8;
                [first, pointer.map_or(0, NonZeroU64::get), size, old_size]
            }
            Self::Dropped => [kind::DROPPED.into(), 0, 0, 0],
        }
    }

    /// Returns `None` if the words make no sense.
    pub fn decode([first, pointer, size, old_size]: [u64; 4]) -> Option<Self> {
        let ([kind, detail, ..], interval) = (first.to_le_bytes(), Interval::new(first >> 32));
        let pointer = NonZeroU64::new(pointer);
        Some(match kind {
            kind::ALLOC => Self::Alloc { pointer: pointer?, size, interval: interval? },
            kind::FREE => Self::Free { pointer: pointer? },
            kind::REALLOC_START => Self::ReallocStart { old: pointer? },
            kind::REALLOC_FAILED => Self::ReallocFailed,
            kind::REALLOC => {
                Self::Realloc { pointer, size, old_size, interval: interval?, has_start: detail != 0 }
            }
            kind::DROPPED => Self::Dropped,
            _ => return None,
        })
    }
}
