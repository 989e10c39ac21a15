//! What every source yields: a stream of small events, and tables that their ids point into.

mod stacks;
mod threads;

use std::collections::BTreeSet;

use anyhow::Result;

pub use stacks::{Code, CodeId, Module, ModuleId, Printed, RawStack, RawStacks};
pub use threads::{Process, ProcessId, Thread, ThreadId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Op {
    Alloc,
    Free,
    /// A reallocation of `pointer` is about to start. Only the builtin recorder reports this.
    Release,
    /// From `old_pointer` to `pointer`.
    Realloc,
    /// Takes back the `Release` of `old_pointer`.
    ReallocFailed,
    /// `size` indexes [`Trace::region_names`].
    RegionEnter,
    RegionExit,
    ThreadEnd,
}

/// A pointer of 0 means that the source has no arguments to give, and so no sizes either.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    pub op: Op,
    pub thread: ThreadId,
    pub stack: RawStack,
    pub pointer: u64,
    pub size: u64,
    pub old_pointer: u64,
    /// 0 where the hook is not told.
    pub old_size: u64,
}

impl Event {
    pub fn new(op: Op, thread: ThreadId) -> Self {
        Self { op, thread, stack: RawStack::NONE, pointer: 0, size: 0, old_pointer: 0, old_size: 0 }
    }

    pub fn is_allocator_call(&self) -> bool {
        matches!(self.op, Op::Alloc | Op::Free | Op::Realloc)
    }
}

/// All that a source has learnt besides its events. It only grows.
#[derive(Debug, Default)]
pub struct Trace {
    pub stacks: RawStacks,
    pub threads: Vec<Thread>,
    pub processes: Vec<Process>,
    pub region_names: Vec<String>,
    /// The probes or events seen.
    pub probes: BTreeSet<String>,
    /// Whether frees are known to have been recorded, even if none occurred.
    pub records_frees: bool,
    /// Whether events carry pointers and sizes.
    pub has_sizes: bool,
    /// Whether each process was traced from its start, so that having few events means something.
    pub sees_whole_processes: bool,
    /// `None` when a loss could not be seen.
    pub lost_events: Option<u64>,
    /// Something is missing that cannot be counted, such as the end of a file.
    pub is_damaged: bool,
    pub warnings: BTreeSet<String>,
}

/// Takes a source's events, in the order in which they happened.
pub trait Sink {
    fn event(&mut self, trace: &Trace, event: Event) -> Result<()>;
}

#[cfg(any(test, fuzzing))]
impl Sink for Vec<Event> {
    fn event(&mut self, _: &Trace, event: Event) -> Result<()> {
        self.push(event);
        Ok(())
    }
}
