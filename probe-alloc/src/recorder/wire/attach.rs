//! What the collector asks of the recorder that it has put into a running process, and the answers.
//!
//! Both travel in memory that exists for one visit:
//!
//! ```text
//!   | length | requests | length | replies | the visit's stack |
//! ```
//!
//! A length counts words. Each record has four words, and a function's name follows its record.

use super::description::Watch;

/// The function that the collector has a thread of the process call, with the address of the visit's memory.
/// It returns a descriptor for the thread to close, or -1.
pub const ENTRY_SYMBOL: &str = "alloc_flame_visit";
pub const RECORD_WORDS: usize = 4;
/// There is room for the jumps of some fifty allocators.
pub const REPLY_WORDS: usize = 1 << 16;
/// How many bytes a jump replaces at the start of a function.
pub const JUMP_BYTES: usize = 5;
/// No function that the recorder looks for has a longer name.
pub const MAX_NAME_BYTES: usize = 80;
/// The numbers on x86-64 of the system calls that an attached recorder can make.
pub const SYSTEM_CALLS: &[u32] = &[
    0, 3, 8, 9, 10, 11, 14, 17, 18, 25, 26, 27, 28, 39, 72, 77, 157, 186, 202, 228, 234, 257, 267, 302, 319,
];

/// Whether a function can be one that the recorder looks for. Nearly all others are in a namespace of Rust or C++.
#[inline(always)]
pub fn is_worth_naming(name: &[u8]) -> bool {
    !matches!(name, [b'_', b'Z', b'N', ..] | [b'_', b'R', b'I', ..])
        || name.starts_with(b"_ZN13TCMallocGuard")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Executable,
    /// The loader, or a part of the C library.
    System,
    Library,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request<'a> {
    /// This import of the recorder's must get what an IFUNC resolver returns.
    Resolve {
        slot: u64,
        resolver: u64,
    },
    /// Start a recording, which is exact if `sample_bytes` is 0. A visit without this only cleans up.
    Record {
        sample_bytes: u64,
        seed: u64,
    },
    /// The functions that follow are those of the file whose ELF header is at this address.
    File {
        header: u64,
        role: Role,
    },
    Function {
        address: u64,
        size: u64,
        is_internal: bool,
        name: &'a [u8],
    },
}

impl<'a> Request<'a> {
    pub fn encode(self, mut write: impl FnMut(u64)) {
        let (record, name): ([u64; RECORD_WORDS], &[u8]) = match self {
            Self::Resolve { slot, resolver } => ([1, slot, resolver, 0], &[]),
            Self::Record { sample_bytes, seed } => ([2, sample_bytes, seed, 0], &[]),
            Self::File { header, role } => ([3, header, role as u64, 0], &[]),
            Self::Function { address, size, is_internal, name } => {
                ([4 + u64::from(is_internal), address, size, name.len() as u64], name)
            }
        };
        record.into_iter().for_each(&mut write);
        for piece in name.chunks(size_of::<u64>()) {
            write(piece.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)));
        }
    }

    /// Takes the first request off `bytes`. It calls nothing in libc, so it works before any `Resolve`.
    pub fn take(bytes: &mut &'a [u8]) -> Option<Self> {
        let mut word = || {
            let (word, rest) = bytes.split_first_chunk()?;
            *bytes = rest;
            Some(u64::from_le_bytes(*word))
        };
        let (kind, first, second, length) = (word()?, word()?, word()?, word()? as usize);
        let (name, rest) = bytes.split_at_checked(length.checked_next_multiple_of(size_of::<u64>())?)?;
        *bytes = rest;
        Some(match (kind, second) {
            (1, resolver) => Self::Resolve { slot: first, resolver },
            (2, seed) => Self::Record { sample_bytes: first, seed },
            (3, 0) => Self::File { header: first, role: Role::Executable },
            (3, 1) => Self::File { header: first, role: Role::System },
            (3, 2) => Self::File { header: first, role: Role::Library },
            (4 | 5, size) => {
                Self::Function { address: first, size, is_internal: kind == 5, name: name.get(..length)? }
            }
            _ => return None,
        })
    }
}

/// Why a visit did not do what was asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// A thread may still be inside an earlier recording. A later visit can succeed.
    Busy,
    /// Another collector is recording.
    Taken,
    /// The C library's allocator, or the loader's hook for debuggers, cannot be patched.
    Unpatchable,
    NoSharedMemory,
}

/// A patch that the collector is to write over the start of a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Jump {
    pub function: u64,
    pub code: [u8; JUMP_BYTES],
    /// The address of the copy of the instructions that the jump replaces.
    pub moved: u64,
    /// For each replaced byte that starts an instruction, that instruction's offset in the copy.
    pub offsets: [Option<u8>; JUMP_BYTES],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reply {
    /// The last reply of a visit that has done all that was asked.
    Done,
    Refused(Obstacle),
    Watches {
        header: u64,
        fact: Watch,
    },
    Jump(Jump),
    /// Imports of libc's function at `real` are to lead to `stand_in`.
    StandIn {
        real: u64,
        stand_in: u64,
    },
}

const NO_OFFSET: u8 = u8::MAX;

fn pack([a, b, c, d, e]: [u8; JUMP_BYTES]) -> u64 {
    u64::from_le_bytes([0, a, b, c, d, e, 0, 0])
}

fn unpack(word: u64) -> [u8; JUMP_BYTES] {
    let [_, bytes @ .., _, _] = word.to_le_bytes();
    bytes
}

impl Reply {
    pub fn encode(self) -> [u64; RECORD_WORDS] {
        match self {
            Self::Done => [1, 0, 0, 0],
            Self::Refused(obstacle) => [2, obstacle as u64, 0, 0],
            Self::Watches { header, fact } => [3, header, fact as u64, 0],
            Self::Jump(Jump { function, code, moved, offsets }) => {
                [4 | pack(code), function, moved, pack(offsets.map(|offset| offset.unwrap_or(NO_OFFSET)))]
            }
            Self::StandIn { real, stand_in } => [5, real, stand_in, 0],
        }
    }

    pub fn decode([head, first, second, third]: [u64; RECORD_WORDS]) -> Option<Self> {
        use Obstacle::*;
        Some(match head as u8 {
            1 => Self::Done,
            2 => Self::Refused(*[Busy, Taken, Unpatchable, NoSharedMemory].get(first as usize)?),
            3 => Self::Watches { header: first, fact: Watch::decode(second as u8)? },
            4 => {
                let offsets = unpack(third).map(|offset| (offset != NO_OFFSET).then_some(offset));
                Self::Jump(Jump { function: first, code: unpack(head), moved: second, offsets })
            }
            5 => Self::StandIn { real: first, stand_in: second },
            _ => return None,
        })
    }
}
