//! What a program reports about the anonymous memory that it maps for itself.
//!
//! A change that gives addresses up is reported before its call, and any other after it. So the collector
//! sees a range released before another thread can be seen to get it.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Change {
    /// The range is new, writable memory, in the place of whatever was there.
    Mapped,
    /// Like `Mapped`, but the memory is not writable.
    Reserved,
    /// Like `Mapped`, with `MAP_NORESERVE`.
    MappedSparse,
    /// Like `Reserved`, with `MAP_NORESERVE`.
    ReservedSparse,
    /// The range is unmapped, or now holds something that does not count, such as a file.
    Unmapped,
    /// The range has become writable.
    Opened,
    /// The range has become inaccessible, or read-only before anything was written to it.
    Closed,
    /// `mremap` is about to move or resize the range.
    Moving,
    /// That mapping now lies in this range, which is the old one if the call has failed.
    Moved,
    /// Like `Moved`, but the old range stays mapped, as `MREMAP_DONTUNMAP` asks.
    Copied,
    /// Every page of the range is resident.
    Touched,
    /// The pages of the range were given back with `madvise`.
    Discarded,
}

impl Change {
    pub const ALL: [Self; 12] = [
        Self::Mapped,
        Self::Reserved,
        Self::MappedSparse,
        Self::ReservedSparse,
        Self::Unmapped,
        Self::Opened,
        Self::Closed,
        Self::Moving,
        Self::Moved,
        Self::Copied,
        Self::Touched,
        Self::Discarded,
    ];

    /// Whether the change can add memory, and so is sent with a stack.
    pub fn has_stack(self) -> bool {
        matches!(self, Self::Mapped | Self::MappedSparse | Self::Opened | Self::Moved | Self::Copied)
    }
}

/// One change to a range of addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mapping {
    pub change: Change,
    pub start: u64,
    pub end: u64,
}

impl Mapping {
    pub fn new(change: Change, Range { start, end }: Range<u64>) -> Self {
        Self { change, start, end }
    }

    pub fn range(self) -> Range<u64> {
        self.start..self.end
    }

    /// Returns `None` if the numbers make no sense.
    pub fn decode(change: u8, start: u64, end: u64) -> Option<Self> {
        (start <= end).then_some(Self { change: *Change::ALL.get(usize::from(change))?, start, end })
    }
}
