//! What is known of one program's blocks: all of them, or only those with an error if the ledger has the rest.

use std::collections::BTreeMap;

use super::findings::Made;
use crate::collect::event::guard::Layouts;
use crate::collect::event::{ProcessId, RawStack, ThreadId};
use crate::collect::ledger::{AccountId, LiveMap};
use crate::profile::Layout;

/// It stays after its free, until its address is used again.
#[derive(Clone, Copy)]
pub struct Block {
    pub size: u64,
    pub thread: ThreadId,
    pub stack: RawStack,
    pub account: Option<AccountId>,
    /// [`RawStack::NONE`] while it is live.
    pub freed: RawStack,
    /// Its logarithm, for a block from Rust's allocator.
    pub align: Option<u8>,
    /// One bit for each [`Damage`] that has been counted.
    pub counted: u8,
}

impl Default for Block {
    fn default() -> Self {
        Self {
            size: 0,
            thread: ThreadId(0),
            stack: RawStack::NONE,
            account: None,
            freed: RawStack::NONE,
            align: None,
            counted: 0,
        }
    }
}

impl Block {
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

/// One program's memory.
pub struct Heap {
    /// The first to use it.
    pub process: ProcessId,
    pub layouts: Layouts,
    /// That of which it is a forked copy.
    pub parent: Option<usize>,
    /// Those without zones, then those with. An arena's first block has the address of its chunk.
    pub blocks: [LiveMap<Block>; 2],
    pub faults: BTreeMap<u64, RawStack>,
    pub has_blocks_without_zones: bool,
    pub is_finished: bool,
}

impl Heap {
    pub fn new(process: ProcessId, layouts: Layouts, parent: Option<usize>) -> Self {
        let (blocks, faults) = Default::default();
        Self { process, layouts, parent, blocks, faults, has_blocks_without_zones: false, is_finished: false }
    }
}
