//! One inspected program: its live blocks and its threads, as its shim has reported them.

use std::num::NonZeroU64;
use std::ops::Range;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::identity::Identity;
use super::watcher::Watcher;
use crate::collect::event::inspect::Serial;
use crate::collect::event::{ProcessId, ThreadId};
use crate::collect::ledger::TallyId;

#[derive(Clone, Copy)]
pub struct Live {
    pub size: u64,
    /// `None` for a block that the recording does not count, such as C's beside a `LockedAllocator`.
    pub tally: Option<TallyId>,
    /// Those of its bytes that count for the tally.
    pub bytes: u64,
    pub weight: Option<NonZeroU64>,
    pub is_zeroed: bool,
    pub is_sampled: bool,
    /// Rust is reallocating it, perhaps by a copy and a free.
    pub is_outgrown: bool,
}

/// Where a thread keeps what is its own.
pub struct ThreadMemory {
    pub id: ThreadId,
    pub stack_top: u64,
    pub program_tls: Option<NonZeroU64>,
    pub shim_tls: Range<u64>,
}

/// A thread's allocator call and its latest times.
#[derive(Default)]
pub struct Caller {
    /// That of its latest allocation.
    pub serial: Serial,
    /// The latest time that it has reported. It reports its start, and each pause.
    pub time: Duration,
}

pub struct Heap {
    pub identity: Identity,
    /// Its latest entry among the recording's processes. A `LockedAllocator` adds one.
    pub process: ProcessId,
    pub blocks: FxHashMap<u64, Live>,
    /// Blocks that are inside `realloc`, and whose bytes may be at either address.
    pub moving: Vec<(ThreadId, u64, Option<Live>)>,
    /// By descriptor, which libc gives to a later thread together with the stack.
    pub threads: FxHashMap<u64, ThreadMemory>,
    /// `None` if the use of its blocks cannot be followed.
    pub watcher: Option<Watcher>,
    /// The recording has blocks that did not come straight from `malloc`.
    pub has_foreign_blocks: bool,
}

impl Heap {
    pub fn new(identity: Identity, process: ProcessId, watcher: Option<Watcher>) -> Self {
        let (blocks, moving, threads) = Default::default();
        Self { identity, process, blocks, moving, threads, watcher, has_foreign_blocks: false }
    }

    /// Ends a thread's reallocation, and returns the old block with its address.
    pub fn stop_moving(&mut self, thread: ThreadId) -> Option<(u64, Live)> {
        let (_, pointer, block) = self.moving.remove(self.moving.iter().rposition(|it| it.0 == thread)?);
        Some((pointer, block?))
    }
}
