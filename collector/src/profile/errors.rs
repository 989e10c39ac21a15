//! Misuse of the heap: what `--guard` finds, and what any recording can prove.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::Site;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ErrorKind {
    Overrun,
    Underrun,
    WriteAfterFree,
    DoubleFree,
    InvalidFree,
    WrongLayout,
    WrongAllocator,
}

impl ErrorKind {
    pub fn phrase(self) -> &'static str {
        match self {
            Self::Overrun => "overrun",
            Self::Underrun => "underrun",
            Self::WriteAfterFree => "write after free",
            Self::DoubleFree => "double free",
            Self::InvalidFree => "invalid free",
            Self::WrongLayout => "wrong layout",
            Self::WrongAllocator => "wrong allocator",
        }
    }

    /// Whether the error is a bad write. The other kinds are bad frees.
    pub fn is_write(self) -> bool {
        matches!(self, Self::Overrun | Self::Underrun | Self::WriteAfterFree)
    }
}

/// What `--protect` takes: a name for the blocks of one stack, which is the same in any run of one build.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ProtectKey(pub u32);

impl fmt::Display for ProtectKey {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:08x}", self.0)
    }
}

impl FromStr for ProtectKey {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let key = u32::from_str_radix(text, 16).ok().filter(|&key| key != 0 && text.len() == 8);
        key.map(Self).ok_or("give the eight hexadecimal digits that a run with --guard has printed")
    }
}

/// A size, and an alignment if Rust's allocator was told one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    pub size: u64,
    pub align: Option<u64>,
}

/// All errors of one kind in the blocks of one stack, with the details of the first. Its sites have
/// stacks and no figures, and only `allocated` has a type.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HeapError {
    pub kind: ErrorKind,
    /// How many blocks were hit, or bad frees made.
    pub count: u64,
    /// The layout that the block was allocated with.
    pub block: Option<Layout>,
    /// The layout that the bad free gave.
    pub freed_as: Option<Layout>,
    /// The first and last byte that was hit, from the block's start; or where a bad free pointed.
    pub offsets: Option<(i64, i64)>,
    pub allocated: Option<Site>,
    /// The free that came before a late write or a second free.
    pub freed: Option<Site>,
    /// The bad write or the bad free.
    pub culprit: Option<Site>,
    pub protect: Option<ProtectKey>,
}

impl HeapError {
    pub fn places(&self) -> impl Iterator<Item = &Site> {
        [&self.allocated, &self.freed, &self.culprit].into_iter().flatten()
    }

    pub fn places_mut(&mut self) -> impl Iterator<Item = &mut Site> {
        [&mut self.allocated, &mut self.freed, &mut self.culprit].into_iter().flatten()
    }
}
