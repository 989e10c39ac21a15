//! The entries of a stream. The three most frequent have a compact form:
//!
//! ```text
//!           63                 32 31              8 7    0
//!   alloc  |        size        |      stack      | tag |   then the pointer
//!   free   |               pointer                | tag |
//!   time   |                time                  | tag |
//! ```
//!
//! Any other is a word of tag, length and detail, and then `length` words:
//!
//! ```text
//!           63                   24 23    16 15    8 7    0
//!          |                      | detail | length | tag |
//! ```

use std::num::NonZeroU64;

use super::description::{Description, Hook};
use super::footprint::Footprint;
use super::guard::GuardReport;
use super::inspect::Inspection;
use super::mapping::Mapping;
use super::or_zero;
use super::sample::Sample;

mod tag {
    pub const COMPACT_ALLOC: u8 = 1;
    pub const COMPACT_FREE: u8 = 2;
    pub const COMPACT_TIME: u8 = 3;
    pub const ALLOC: u8 = 4;
    pub const FREE: u8 = 5;
    pub const TIME: u8 = 6;
    pub const REALLOC_START: u8 = 7;
    pub const REALLOC: u8 = 8;
    pub const PROCESS: u8 = 9;
    pub const THREAD: u8 = 10;
    pub const DESCRIPTION: u8 = 11;
    pub const FORGET_STACKS: u8 = 12;
    pub const LIFECYCLE: u8 = 13;
    pub const INSPECTION: u8 = 14;
    pub const GUARD: u8 = 15;
    pub const SAMPLE: u8 = 16;
    pub const MAPPING: u8 = 17;
    pub const FOOTPRINT: u8 = 18;
    pub const RELEASING: u8 = 19;
    pub const LOADED: u8 = 20;
}

/// The most words that follow an entry's first.
pub const MAX_FIELDS: usize = 5;

/// Names a process, thread or stream. No two in a recording have the same, whatever their
/// namespaces make of the kernel's ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key(pub NonZeroU64);

impl Key {
    pub fn encode(key: Option<Self>) -> u64 {
        key.map_or(0, |key| key.0.get())
    }

    pub fn decode(word: u64) -> Option<Self> {
        NonZeroU64::new(word).map(Self)
    }
}

/// A stack's position among those that its stream has described since it began or last forgot them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StackIndex(pub u32);

impl StackIndex {
    /// The compact form of an allocation has 24 bits for the index.
    pub const LIMIT: u32 = 1 << 24;
}

/// The process whose stream this is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    pub process: Key,
    pub forked_from: Option<Key>,
    /// The offset of the byte of the shared file that stays locked while the process has the file mapped. A
    /// forked child that cannot open the file again shares its parent's.
    pub lease: Option<Key>,
    pub pid: u32,
    pub hook: Hook,
}

/// The steps by which the collector knows whether every program was watched from its start to its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Lifecycle {
    /// Takes the path that this program was started by.
    Started,
    /// This program's end will be reported, unless a signal causes it.
    WillReportEnd,
    /// This program has called `exit` or `exec`.
    Ending,
    /// Takes the path of a program that is about to be started, and should report [`Self::Started`].
    Launching,
    /// Takes the path of a program that is about to be started without the shim in its environment.
    LaunchingWithoutShim,
    /// Takes the path of a program that is about to be started where it cannot open the shim.
    LaunchingOutOfReach,
    /// Takes the path of a program that could not be started after all.
    LaunchFailed,
    /// Some of this program's code can call `malloc` without passing the shim.
    MallocEscapes,
    /// This program reports the memory that it maps.
    WatchesMappings,
}

impl Lifecycle {
    const ALL: [Self; 9] = [
        Self::Started,
        Self::WillReportEnd,
        Self::Ending,
        Self::Launching,
        Self::LaunchingWithoutShim,
        Self::LaunchingOutOfReach,
        Self::LaunchFailed,
        Self::MallocEscapes,
        Self::WatchesMappings,
    ];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    /// Written after an allocation that succeeded.
    Alloc {
        pointer: u64,
        size: u64,
        stack: StackIndex,
    },
    /// Written before a free.
    Free {
        pointer: u64,
    },
    /// The entries that follow are no older than this.
    Time(u64),
    /// Written before a reallocation. Another thread may be given the old address before the call returns, so
    /// the release of that address takes its place in the order now.
    ReallocStart {
        old: u64,
    },
    /// Written after a reallocation, with no pointer if it failed. The shim is not told the old size.
    Realloc {
        pointer: Option<NonZeroU64>,
        size: u64,
        stack: StackIndex,
        old: u64,
        old_size: Option<NonZeroU64>,
    },
    /// The first entry of a stream, after its time.
    Process(Origin),
    /// The entries that follow are this thread's.
    Thread {
        thread: Key,
        parent: Option<Key>,
        tid: u32,
    },
    Description(Description),
    /// The next stack to be described has the index 0.
    ForgetStacks,
    Lifecycle(Lifecycle),
    Inspection(Inspection),
    Guard(GuardReport, Option<StackIndex>),
    Sample(Sample, Option<StackIndex>),
    Mapping(Mapping, Option<StackIndex>),
    Footprint(Footprint, Option<StackIndex>),
    /// Written by an attached shim before a free or reallocation of a block that may be older than the recording.
    /// `size` is 0 if it is unknown, and `is_rounded` if it is the room that the allocator gave the block.
    Releasing {
        pointer: u64,
        size: u64,
        new_size: u64,
        is_rounded: bool,
    },
    /// The thread has loaded libraries, and waits with this ticket until the collector has opened their files.
    Loaded {
        ticket: u32,
    },
}

/// An entry in its compact form, as told by its first word.
pub enum Compact {
    /// The pointer is the next word.
    Alloc {
        size: u64,
        stack: StackIndex,
    },
    Free {
        pointer: u64,
    },
    Time(u64),
}

impl Compact {
    #[inline(always)]
    pub fn alloc(pointer: u64, size: u32, stack: StackIndex) -> [u64; 2] {
        [u64::from(size) << 32 | u64::from(stack.0 << 8) | u64::from(tag::COMPACT_ALLOC), pointer]
    }

    #[inline(always)]
    pub fn free(pointer: u64) -> Option<[u64; 1]> {
        Self::tagged(tag::COMPACT_FREE, pointer)
    }

    #[inline(always)]
    pub fn time(time: u64) -> Option<[u64; 1]> {
        Self::tagged(tag::COMPACT_TIME, time)
    }

    #[inline(always)]
    fn tagged(tag: u8, value: u64) -> Option<[u64; 1]> {
        (value >> 56 == 0).then_some([value << 8 | u64::from(tag)])
    }

    #[inline(always)]
    pub fn decode(word: u64) -> Option<Self> {
        match word as u8 {
            tag::COMPACT_ALLOC => Some(Self::Alloc { size: word >> 32, stack: StackIndex(word as u32 >> 8) }),
            tag::COMPACT_FREE => Some(Self::Free { pointer: word >> 8 }),
            tag::COMPACT_TIME => Some(Self::Time(word >> 8)),
            _ => None,
        }
    }
}

/// The kinds of entry in the general form that a program writes for ordinary calls.
#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Frequent {
    ReallocStart = tag::REALLOC_START,
    Realloc = tag::REALLOC,
    Releasing = tag::RELEASING,
}

impl Frequent {
    /// A quicker [`Entry::decode`], which gives `None` unless the entry is of this kind and has these fields.
    #[inline(always)]
    pub fn decode<const FIELDS: usize>(self, first: u64, fields: [u64; FIELDS]) -> Option<Entry> {
        (first as u8 == self as u8 && Entry::length(first) == FIELDS).then_some(())?;
        // With a constant tag, the compiler keeps only that kind's arm of the match.
        Entry::decode(first & !0xff | self as u64, &fields)
    }
}

impl Entry {
    /// Passes the words of the general form to `write`.
    #[inline(always)]
    pub fn encode<T>(self, write: impl FnOnce(&[u64]) -> T) -> T {
        let mut words = [0; 1 + MAX_FIELDS];
        let mut set = |tag: u8, detail: u8, fields: &[u64]| {
            words[0] = u64::from_le_bytes([tag, fields.len() as u8, detail, 0, 0, 0, 0, 0]);
            words[1..=fields.len()].copy_from_slice(fields);
            fields.len()
        };
        let length = match self {
            Self::Alloc { pointer, size, stack } => set(tag::ALLOC, 0, &[pointer, size, stack.0.into()]),
            Self::Free { pointer } => set(tag::FREE, 0, &[pointer]),
            Self::Time(time) => set(tag::TIME, 0, &[time]),
            Self::ReallocStart { old } => set(tag::REALLOC_START, 0, &[old]),
            Self::Realloc { pointer, size, stack, old, old_size } => {
                set(tag::REALLOC, 0, &[or_zero(pointer), size, stack.0.into(), old, or_zero(old_size)])
            }
            Self::Process(Origin { process, forked_from, lease, pid, hook }) => set(
                tag::PROCESS,
                hook as u8,
                &[process.0.get(), Key::encode(forked_from), Key::encode(lease), pid.into()],
            ),
            Self::Thread { thread, parent, tid } => {
                set(tag::THREAD, 0, &[thread.0.get(), Key::encode(parent), tid.into()])
            }
            Self::Description(description) => {
                let (kind, fields) = description.encode();
                set(tag::DESCRIPTION, kind, &fields)
            }
            Self::Releasing { pointer, size, new_size, is_rounded } => {
                set(tag::RELEASING, is_rounded.into(), &[pointer, size, new_size])
            }
            Self::Loaded { ticket } => set(tag::LOADED, 0, &[ticket.into()]),
            Self::ForgetStacks => set(tag::FORGET_STACKS, 0, &[]),
            Self::Lifecycle(step) => set(tag::LIFECYCLE, step as u8, &[]),
            Self::Inspection(it) => it.encode(|kind, fields| set(tag::INSPECTION, kind, fields)),
            Self::Guard(report, stack) => {
                let (kind, [a, b, c, d]) = report.encode();
                set(tag::GUARD, kind, &[a, b, c, d, stack.map_or(u64::MAX, |stack| stack.0.into())])
            }
            Self::Footprint(report, stack) => {
                let (kind, [a, b, c, d]) = report.encode();
                set(tag::FOOTPRINT, kind, &[a, b, c, d, stack.map_or(u64::MAX, |stack| stack.0.into())])
            }
            Self::Sample(sample, stack) => {
                let [a, b, c, d] = sample.encode();
                set(tag::SAMPLE, 0, &[a, b, c, d, stack.map_or(u64::MAX, |stack| stack.0.into())])
            }
            Self::Mapping(Mapping { change, start, end }, stack) => {
                set(tag::MAPPING, change as u8, &[start, end, stack.map_or(u64::MAX, |stack| stack.0.into())])
            }
        };
        write(&words[..=length])
    }

    /// How many words follow `first`, the first word of an entry in the general form.
    #[inline(always)]
    pub fn length(first: u64) -> usize {
        first.to_le_bytes()[1].into()
    }

    /// Returns `None` if the entry is damaged.
    #[inline(always)]
    pub fn decode(first: u64, fields: &[u64]) -> Option<Self> {
        let [tag, _, detail, ..] = first.to_le_bytes();
        let index = |stack: u64| stack.try_into().ok().map(StackIndex);
        Some(match (tag, fields) {
            (tag::ALLOC, &[pointer, size, stack, ..]) => Self::Alloc { pointer, size, stack: index(stack)? },
            (tag::FREE, &[pointer, ..]) => Self::Free { pointer },
            (tag::TIME, &[time, ..]) => Self::Time(time),
            (tag::REALLOC_START, &[old, ..]) => Self::ReallocStart { old },
            (tag::REALLOC, &[pointer, size, stack, old, old_size, ..]) => {
                let [pointer, old_size] = [pointer, old_size].map(NonZeroU64::new);
                Self::Realloc { pointer, size, stack: index(stack)?, old, old_size }
            }
            (tag::PROCESS, &[process, forked_from, lease, pid, ..]) => Self::Process(Origin {
                process: Key::decode(process)?,
                forked_from: Key::decode(forked_from),
                lease: Key::decode(lease),
                pid: pid.try_into().ok()?,
                hook: Hook::decode(detail)?,
            }),
            (tag::THREAD, &[thread, parent, tid, ..]) => Self::Thread {
                thread: Key::decode(thread)?,
                parent: Key::decode(parent),
                tid: tid.try_into().ok()?,
            },
            (tag::DESCRIPTION, &[first, second, third, ..]) => {
                Self::Description(Description::decode(detail, [first, second, third])?)
            }
            (tag::RELEASING, &[pointer, size, new_size, ..]) => {
                Self::Releasing { pointer, size, new_size, is_rounded: detail != 0 }
            }
            (tag::LOADED, &[ticket, ..]) => Self::Loaded { ticket: ticket.try_into().ok()? },
            (tag::FORGET_STACKS, _) => Self::ForgetStacks,
            (tag::LIFECYCLE, _) => Self::Lifecycle(*Lifecycle::ALL.get(usize::from(detail))?),
            (tag::INSPECTION, _) => Self::Inspection(Inspection::decode(detail, fields)?),
            (tag::GUARD, &[a, b, c, d, stack, ..]) => {
                Self::Guard(GuardReport::decode(detail, [a, b, c, d])?, index(stack))
            }
            (tag::FOOTPRINT, &[a, b, c, d, stack, ..]) => {
                Self::Footprint(Footprint::decode(detail, [a, b, c, d])?, index(stack))
            }
            (tag::SAMPLE, &[a, b, c, d, stack, ..]) => {
                Self::Sample(Sample::decode([a, b, c, d])?, index(stack))
            }
            (tag::MAPPING, &[start, end, stack, ..]) => {
                Self::Mapping(Mapping::decode(detail, start, end)?, index(stack))
            }
            _ => return None,
        })
    }
}
