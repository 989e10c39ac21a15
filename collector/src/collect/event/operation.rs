//! One event.

use std::num::NonZeroU64;

use super::mapping::Mapping;
use super::sample::Sample;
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

/// The sizes of a block that is freed or reallocated. The old one is 0 if it is unknown.
#[derive(Clone, Copy, Debug)]
pub struct Release {
    pub block: Block,
    /// This is 0 for a free.
    pub new_size: u64,
    /// The old size is the room that the allocator gave the block, and may be more than was asked for.
    pub is_rounded: bool,
}

/// Indexes [`Trace::region_names`](super::Trace::region_names).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RegionName(pub u32);

/// One of the names around an allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RegionLabel {
    pub name: RegionName,
    /// The name is that of a tail call. It has no frame of its own on the stack, and follows the name before it.
    pub is_tail_call: bool,
}

/// Tells a future that has a region from all others, of any process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FutureId(pub u64);

/// A block or an address is `None` where the source has no arguments to give.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
    /// `old_size` is `None` from the shim, since C's `realloc` is not told it.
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
    /// The reallocation has failed, so the block from `ReallocStart` is still live.
    ReallocFailed {
        old: Address,
    },
    /// A call that `--sample` has picked. The stack is `RawStack::NONE` unless the call makes a block.
    Sample {
        stack: RawStack,
        sample: Sample,
    },
    /// A change to the memory that the program maps for itself. It has a stack if it can add memory.
    Mapping {
        stack: RawStack,
        mapping: Mapping,
    },
    RegionEnter(RegionName),
    RegionExit,
    /// A future's region is entered for one poll.
    RegionResume(RegionName, FutureId),
    /// A future's poll is over, and its region stays open until a later poll ends it.
    RegionSuspend,
    /// A tail call replaces the innermost region.
    RegionReplace(RegionName),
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

    /// The stack of an allocator call, or of a mapping that can add memory. Other events have none.
    #[inline(always)]
    pub fn stack(&self) -> Option<RawStack> {
        match *self {
            Self::AllocAndFree { stack, .. }
            | Self::Alloc { stack, .. }
            | Self::Free { stack, .. }
            | Self::Realloc { stack, .. }
            | Self::Sample { stack, .. } => Some(stack),
            Self::Mapping { stack, mapping } if mapping.change.has_stack() => Some(stack),
            _ => None,
        }
    }
}

/// A stack, with the small number that its stream knows it by. A number is used again for another stack
/// after the stream has forgotten its stacks.
#[derive(Clone, Copy, Debug)]
pub struct NumberedStack {
    pub stack: RawStack,
    pub number: u32,
}

/// The most frequent events, with all their arguments.
#[derive(Clone, Copy, Debug)]
pub enum Call {
    Alloc {
        stack: NumberedStack,
        block: Block,
    },
    AllocAndFree {
        stack: NumberedStack,
        block: Block,
    },
    Free {
        address: Address,
    },
    /// The start of a reallocation, and its successful end as the very next event.
    Realloc {
        stack: NumberedStack,
        block: Block,
        old: Address,
        old_size: Option<NonZeroU64>,
    },
    /// See [`Notice::Release`](super::Notice::Release).
    Release(Release),
}

impl Call {
    #[inline(always)]
    pub fn stack(self) -> Option<NumberedStack> {
        match self {
            Self::Alloc { stack, .. } | Self::AllocAndFree { stack, .. } | Self::Realloc { stack, .. } => {
                Some(stack)
            }
            Self::Free { .. } | Self::Release(_) => None,
        }
    }

    /// The address that the call adds to the table of live blocks, or removes from it.
    #[inline(always)]
    pub fn listed_address(self) -> Option<Address> {
        match self {
            Self::Alloc { block, .. } | Self::Realloc { block, .. } => Some(block.address),
            Self::Free { address } => Some(address),
            Self::AllocAndFree { .. } | Self::Release(_) => None,
        }
    }

    /// The same call as general events. A release has none, since it is a notice.
    pub fn ops(self) -> impl Iterator<Item = Op> {
        let (start, op) = match self {
            Self::Alloc { stack, block } => {
                (None, Some(Op::Alloc { stack: stack.stack, block: Some(block) }))
            }
            Self::AllocAndFree { stack, block } => {
                (None, Some(Op::AllocAndFree { stack: stack.stack, block }))
            }
            Self::Free { address } => {
                (None, Some(Op::Free { stack: RawStack::NONE, address: Some(address) }))
            }
            Self::Realloc { stack, block, old, old_size } => (
                Some(Op::ReallocStart { old }),
                Some(Op::realloc_end(stack.stack, Some(block), old, old_size)),
            ),
            Self::Release(_) => (None, None),
        };
        start.into_iter().chain(op)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    pub thread: ThreadId,
    pub op: Op,
}
