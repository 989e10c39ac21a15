//! What `--guard` knows of a program's memory beyond the ledger's table of live blocks.
//!
//! In the usual case the ledger has every block, and the shim reports one only together with an error.
//! Under a `LockedAllocator` or a custom allocator, there are two layers of blocks, and the ledger sees
//! only one. The shim then reports each block. Unlike the ledger, this also keeps alignments and freed blocks.

use std::collections::BTreeMap;

use super::findings::Made;
use crate::collect::event::guard::Layouts;
use crate::collect::event::{ProcessId, RawStack, ThreadId};
use crate::collect::ledger::{AccountId, LiveMap};
use crate::profile::Layout;

/// A block that the shim has reported. It is kept after its free, until its address is used again.
#[derive(Clone, Copy, Default)]
pub struct ReportedBlock {
    pub size: u64,
    pub thread: ThreadId,
    pub stack: RawStack,
    /// Set if the stack is from the ledger.
    pub account: Option<AccountId>,
    /// The stack that freed it, or [`RawStack::NONE`] while it is live.
    pub freed: RawStack,
    /// The logarithm of its alignment. Only a block from Rust's allocator has one.
    pub align: Option<u8>,
    /// One bit for each kind of damage that has been counted already.
    pub counted: u8,
}

impl ReportedBlock {
    pub fn layout(self) -> Layout {
        Layout { size: self.size, align: self.align.map(|log| 1 << log) }
    }

    pub fn made(self) -> Made {
        Made { thread: self.thread, stack: self.stack, layout: Some(self.layout()), account: self.account }
    }

    pub fn freed(self) -> Option<RawStack> {
        Some(self.freed).filter(|&stack| stack != RawStack::NONE)
    }
}

#[derive(Default)]
pub struct Heap {
    pub layouts: Layouts,
    /// The heap of which this one is a forked copy.
    pub parent: Option<ProcessId>,
    /// The blocks without red zones, and then those with. They are apart because an arena's first block has
    /// the same address as the `malloc` block that it is cut from.
    pub blocks: [LiveMap<ReportedBlock>; 2],
    /// The stack that wrote to each protected address.
    pub faults: BTreeMap<u64, RawStack>,
    pub has_blocks_without_zones: bool,
    /// The program has checked all its blocks at its end.
    pub is_finished: bool,
}
