//! The records that describe threads, regions, modules and stacks. The builtin recorder's streams and the
//! `context` and `stack` probes carry the same ones, each as a kind and three words. The probes are a
//! documented interface, so a kind never changes its number or its meaning.
//!
//! A record that "takes" text is sent after the [`Description::Text`] records that spell that text out.

use std::num::{NonZeroU32, NonZeroU64};

use super::mapping::Mapping;
use super::or_zero;

/// The most frames in a stack. A deeper one keeps its innermost frames and is marked as cut.
pub const MAX_FRAMES: usize = 16_384;
/// A stack that ends at a coroutine's entry is marked as cut, since it does not reach its thread's start, and
/// has this in the place of its outermost address. No code can be at this address.
pub const COROUTINE_ENTRY: u64 = 0xc0c0_c0c0_c0c0_c0c0;
/// Longer text is cut. It is `PATH_MAX`.
pub const MAX_TEXT_BYTES: usize = 4096;
pub const TEXT_PIECE_BYTES: usize = 24;
pub const FRAMES_PER_RECORD: usize = 3;

mod kind {
    pub const THREAD: u8 = 5;
    pub const THREAD_END: u8 = 6;
    pub const TEXT: u8 = 7;
    pub const PROGRAM: u8 = 8;
    pub const SHORT_NAME: u8 = 9;
    pub const FULL_NAME: u8 = 10;
    pub const REGION_ENTER: u8 = 11;
    pub const REGION_EXIT: u8 = 12;
    pub const BUILD_ID: u8 = 13;
    pub const MODULE: u8 = 14;
    pub const STACK_START: u8 = 15;
    pub const FRAMES: u8 = 16;
    pub const STACK_END: u8 = 17;
    pub const UNTRACKED_ENTER: u8 = 18;
    pub const UNTRACKED_EXIT: u8 = 19;
    pub const WATCH: u8 = 20;
    pub const REGION_RESUME: u8 = 21;
    pub const REGION_SUSPEND: u8 = 22;
    pub const REGION_REPLACE: u8 = 23;
    /// The number of a mapping's change is added to this.
    pub const FIRST_MAPPING: u8 = 64;
}

/// Where a process intercepts allocations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Hook {
    /// The shim is loaded, but the program has a `malloc` of its own.
    Bypassed = 0,
    Malloc = 1,
    Allocator = 2,
}

impl Hook {
    pub fn decode(byte: u8) -> Option<Self> {
        [Self::Bypassed, Self::Malloc, Self::Allocator].into_iter().find(|&hook| hook as u8 == byte)
    }
}

/// How a thread introduces itself to a tracer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Introduction {
    pub pid: u32,
    /// The thread that started it, or that forked its process.
    pub parent_tid: Option<NonZeroU32>,
    /// A random number that identifies this run of this program.
    pub image: u64,
    pub hook: Hook,
    /// The thread has been described before.
    pub is_repeated: bool,
    /// The program started with no tracer attached.
    pub is_late: bool,
    /// The program reports the memory that it maps.
    pub watches_mappings: bool,
}

const REPEATED: u64 = 1 << 8;
const LATE: u64 = 1 << 9;
const WATCHES_MAPPINGS: u64 = 1 << 10;

/// What a program says about itself, as opposed to what the recorder finds out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Note {
    /// Takes the thread's whole name.
    FullName = kind::FULL_NAME,
    /// Takes the region's name.
    RegionEnter = kind::REGION_ENTER,
    RegionExit = kind::REGION_EXIT,
    UntrackedEnter = kind::UNTRACKED_ENTER,
    UntrackedExit = kind::UNTRACKED_EXIT,
    /// Takes one byte, a [`Watch`], and then the path of the library that it is about, if any.
    Watch = kind::WATCH,
    /// Enters a future's region for one poll. Takes the [`future_digits`], and then the region's name.
    RegionResume = kind::REGION_RESUME,
    /// Leaves a future's region after one poll. Unlike `RegionExit`, it does not end the region.
    RegionSuspend = kind::REGION_SUSPEND,
    /// Takes the name that the innermost region tail-calls.
    RegionReplace = kind::REGION_REPLACE,
}

impl Note {
    pub fn decode(kind: u8) -> Option<Self> {
        [
            Self::FullName,
            Self::RegionEnter,
            Self::RegionExit,
            Self::UntrackedEnter,
            Self::UntrackedExit,
            Self::Watch,
            Self::RegionResume,
            Self::RegionSuspend,
            Self::RegionReplace,
        ]
        .into_iter()
        .find(|&note| note as u8 == kind)
    }
}

pub const FUTURE_DIGITS: usize = 8;

/// The low 48 bits of a future's number as ASCII, since text can hold no zero byte.
pub fn future_digits(number: u64) -> [u8; FUTURE_DIGITS] {
    std::array::from_fn(|place| b'0' + (number >> (6 * place)) as u8 % 64)
}

/// What the shim has found out about an allocator inside the executable or a library.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Watch {
    /// The shim sees the calls to a C allocator, such as jemalloc.
    CAllocator = 1,
    /// The shim sees the calls to Rust's global allocator, where that is not inlined.
    RustCalls = 2,
    /// The shim sees only the allocations of Rust's global allocator, which give it the exact sizes.
    RustSizes = 3,
    /// The global allocator has served a call itself, or has changed it before passing it on.
    KeepsCalls = 4,
    /// The allocator's functions could not be patched.
    Failed = 5,
    /// The library maps memory, so it may hold an allocator, also one that the shim has not found.
    Library = 6,
    /// A heap was destroyed, and the shim could not tell which blocks went with it.
    FreesUnseen = 7,
    /// The program's own `operator new` or `operator delete` has served a call itself.
    NewKeepsCalls = 8,
}

impl Watch {
    pub fn decode(byte: u8) -> Option<Self> {
        use Watch::*;
        let all = [CAllocator, RustCalls, RustSizes, KeepsCalls, Failed, Library, FreesUnseen, NewKeepsCalls];
        all.into_iter().find(|&watch| watch as u8 == byte)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Description {
    Thread(Introduction),
    ThreadEnd,
    /// A piece of text, padded with zeros, for the next record that takes text.
    Text([u8; TEXT_PIECE_BYTES]),
    /// Takes the executable's path.
    Program,
    /// Takes the kernel's name for the thread, at most 15 bytes.
    ShortName,
    Note(Note),
    /// The first 8 bytes of the next module's build id, little-endian.
    BuildId(Option<NonZeroU64>),
    /// Takes the path of the file that is mapped there.
    Module {
        start: u64,
        end: u64,
        file_offset: u64,
    },
    /// The next stack shares this many outer frames with the one described before it.
    StackStart {
        shared: u64,
    },
    /// More return addresses, outermost first.
    Frames([Option<NonZeroU64>; FRAMES_PER_RECORD]),
    /// `id` is `seed` with each return address [mixed](mix) in, outermost first.
    StackEnd {
        id: u64,
        seed: u64,
        is_cut: bool,
    },
    /// Only the `context` probe sends this. `stack` is the id of a stack that was described.
    Mapping {
        mapping: Mapping,
        stack: Option<NonZeroU64>,
    },
}

impl Description {
    /// Splits `text` into [`Self::Text`] records.
    pub fn text(text: &[u8]) -> impl Iterator<Item = Self> {
        text[..text.len().min(MAX_TEXT_BYTES)].chunks(TEXT_PIECE_BYTES).map(|piece| {
            let mut padded = [0; TEXT_PIECE_BYTES];
            padded[..piece.len()].copy_from_slice(piece);
            Self::Text(padded)
        })
    }

    pub fn frames(addresses: &[u64]) -> impl Iterator<Item = Self> {
        addresses
            .chunks(FRAMES_PER_RECORD)
            .map(|some| Self::Frames(std::array::from_fn(|index| NonZeroU64::new(*some.get(index)?))))
    }

    pub fn encode(self) -> (u8, [u64; 3]) {
        let flag = |is_set, flag| if is_set { flag } else { 0 };
        match self {
            Self::Thread(Introduction {
                pid,
                parent_tid,
                image,
                hook,
                is_repeated,
                is_late,
                watches_mappings,
            }) => {
                let ids = u64::from(parent_tid.map_or(0, NonZeroU32::get)) << 32 | u64::from(pid);
                let flags = flag(is_repeated, REPEATED)
                    | flag(is_late, LATE)
                    | flag(watches_mappings, WATCHES_MAPPINGS);
                (kind::THREAD, [ids, image, hook as u64 | flags])
            }
            Self::ThreadEnd => (kind::THREAD_END, [0; 3]),
            Self::Text(text) => {
                (kind::TEXT, std::array::from_fn(|index| u64::from_le_bytes(text.as_chunks().0[index])))
            }
            Self::Program => (kind::PROGRAM, [0; 3]),
            Self::ShortName => (kind::SHORT_NAME, [0; 3]),
            Self::Note(note) => (note as u8, [0; 3]),
            Self::BuildId(id) => (kind::BUILD_ID, [or_zero(id), 0, 0]),
            Self::Module { start, end, file_offset } => (kind::MODULE, [start, end, file_offset]),
            Self::StackStart { shared } => (kind::STACK_START, [shared, 0, 0]),
            Self::Frames(addresses) => (kind::FRAMES, addresses.map(or_zero)),
            Self::StackEnd { id, seed, is_cut } => (kind::STACK_END, [id, seed, is_cut.into()]),
            Self::Mapping { mapping: Mapping { change, start, end }, stack } => {
                (kind::FIRST_MAPPING + change as u8, [start, end, or_zero(stack)])
            }
        }
    }

    /// Returns `None` for a record that is damaged or of an unknown kind.
    pub fn decode(kind: u8, words: [u64; 3]) -> Option<Self> {
        let [first, second, third] = words;
        Some(match kind {
            kind::THREAD => Self::Thread(Introduction {
                pid: first as u32,
                parent_tid: NonZeroU32::new((first >> 32) as u32),
                image: second,
                hook: Hook::decode(third as u8)?,
                is_repeated: third & REPEATED != 0,
                is_late: third & LATE != 0,
                watches_mappings: third & WATCHES_MAPPINGS != 0,
            }),
            kind::THREAD_END => Self::ThreadEnd,
            kind::TEXT => Self::Text(*words.map(u64::to_le_bytes).as_flattened().first_chunk()?),
            kind::PROGRAM => Self::Program,
            kind::SHORT_NAME => Self::ShortName,
            kind::BUILD_ID => Self::BuildId(NonZeroU64::new(first)),
            kind::MODULE => Self::Module { start: first, end: second, file_offset: third },
            kind::STACK_START => Self::StackStart { shared: first },
            kind::FRAMES => Self::Frames(words.map(NonZeroU64::new)),
            kind::STACK_END => Self::StackEnd { id: first, seed: second, is_cut: third != 0 },
            kind::FIRST_MAPPING.. => Self::Mapping {
                mapping: Mapping::decode(kind - kind::FIRST_MAPPING, first, second)?,
                stack: NonZeroU64::new(third),
            },
            _ => Self::Note(Note::decode(kind)?),
        })
    }
}

/// One step of the hash that gives a stack its id.
#[inline(always)]
pub fn mix(id: u64, address: u64) -> u64 {
    let product = u128::from(id ^ address) * 0x9e37_79b9_7f4a_7c15_u128;
    (product as u64 ^ (product >> 64) as u64).wrapping_add(0x2545_f491_4f6c_dd1d)
}

/// A probe's fifth argument: how often it has fired. A gap in the first count says which thread
/// lost events; the second also shows the loss of a thread's last ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sequence {
    pub in_thread: u32,
    pub in_process: u32,
}

impl Sequence {
    pub fn encode(self) -> u64 {
        u64::from(self.in_process) << 32 | u64::from(self.in_thread)
    }

    /// Returns `None` for an argument that the tracer did not record.
    pub fn decode(word: u64) -> Option<Self> {
        (word != 0).then_some(Self { in_thread: word as u32, in_process: (word >> 32) as u32 })
    }
}

/// Whether a library at this path may be gone soon after it is loaded. A program can delete a library that it has
/// written, or load one from memory.
pub fn may_vanish(path: &[u8]) -> bool {
    !path.starts_with(b"/usr/") && !path.starts_with(b"/lib")
}

/// Whether a library that imports this function can get memory from the kernel, as any allocator must.
pub fn gets_memory(import: &[u8]) -> bool {
    matches!(import, b"mmap" | b"mmap64" | b"madvise" | b"sbrk" | b"__sbrk")
}
