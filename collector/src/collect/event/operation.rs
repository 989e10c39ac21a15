//! One event.

use std::num::NonZeroU64;

use super::stacks::RawStack;
use super::threads::ThreadId;

pub type Address = NonZeroU64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Block {
    pub address: Address,
    pub size: u64,
}

impl Block {
    /// `None` for a null pointer.
    #[inline(always)]
    pub fn at(pointer: u64, size: u64) -> Option<Self> {
        Address::new(pointer).map(|address| Self { address, size })
    }
}

/// Indexes [`Trace::region_names`](super::Trace::region_names).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RegionName(pub u32);

/// A block or an address is `None` where the source has no arguments to give. The layout gives
/// the calls' stacks one offset and their addresses another, so that reading those takes no branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Op {
    /// An allocation, and the free of its block as the very next event.
    AllocAndFree {
        stack: RawStack,
        block: Block,
    },
    Alloc {
        stack: RawStack,
        block: Option<Block>,
    },
    Free {
        stack: RawStack,
        address: Option<Address>,
    },
    /// `malloc`'s hook is not told the old size.
    Realloc {
        stack: RawStack,
        block: Option<Block>,
        old: Option<Address>,
        old_size: Option<NonZeroU64>,
    },
    /// A reallocation is about to give this address up. Only the builtin recorder reports that.
    ReallocStart {
        old: Address,
    },
    /// Takes a `ReallocStart` back.
    ReallocFailed {
        old: Address,
    },
    RegionEnter(RegionName),
    RegionExit,
    UntrackedEnter,
    UntrackedExit,
    ThreadEnd,
}

impl Op {
    /// The end of a reallocation whose start was reported. It has failed if there is no block.
    #[inline(always)]
    pub fn realloc_end(
        stack: RawStack,
        block: Option<Block>,
        old: Address,
        old_size: Option<NonZeroU64>,
    ) -> Self {
        match block {
            Some(_) => Self::Realloc { stack, block, old: Some(old), old_size },
            None => Self::ReallocFailed { old },
        }
    }

    #[cfg(test)]
    pub fn size(self) -> Option<u64> {
        match self {
            Self::Alloc { block, .. } | Self::Realloc { block, .. } => block.map(|block| block.size),
            _ => None,
        }
    }

    /// The address that a call gives or takes.
    #[inline(always)]
    pub fn address(&self) -> Option<Address> {
        match *self {
            Self::AllocAndFree { block, .. } => Some(block.address),
            Self::Alloc { block, .. } | Self::Realloc { block, .. } => block.map(|block| block.address),
            Self::Free { address, .. } => address,
            _ => None,
        }
    }

    /// `None` for all but an allocator call.
    #[inline(always)]
    pub fn stack(&self) -> Option<RawStack> {
        match *self {
            Self::AllocAndFree { stack, .. }
            | Self::Alloc { stack, .. }
            | Self::Free { stack, .. }
            | Self::Realloc { stack, .. } => Some(stack),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    pub thread: ThreadId,
    pub op: Op,
}
