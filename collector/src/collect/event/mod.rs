//! What every source yields: a stream of small events, and tables that their ids point into.

mod operation;
mod sink;
mod stacks;
mod threads;
mod unseen;

use std::collections::BTreeSet;

pub use operation::{
    Address, Block, Call, Event, FutureId, NumberedStack, Op, RegionLabel, RegionName, Release,
};
pub use probe_alloc::wire::{footprint, guard, inspect, mapping, sample};
pub use sink::{Notice, Sink};
pub use stacks::{Code, CodeId, Module, ModuleId, Printed, RawStack, RawStacks};
pub use threads::{Process, ProcessId, Thread, ThreadId, Watched};
pub use unseen::{Cause, Unseen};

/// All that a source has learnt besides its events. Nothing is ever removed from its tables, so ids stay valid.
#[derive(Debug, Default)]
pub struct Trace {
    pub stacks: RawStacks,
    pub threads: Vec<Thread>,
    pub processes: Vec<Process>,
    pub unseen: Vec<Unseen>,
    pub region_names: Vec<String>,
    /// The probes or events seen.
    pub probes: BTreeSet<String>,
    /// Whether frees are known to have been recorded, even if none occurred.
    pub records_frees: bool,
    /// Whether events carry pointers and sizes.
    pub has_sizes: bool,
    /// Whether each process was traced from its start, so that having few events means something.
    pub sees_whole_processes: bool,
    /// Under `--sample`, the interval that was asked for. All allocator calls then come as samples.
    pub sample_bytes: Option<u64>,
    /// `None` if this kind of recording cannot show whether events were lost.
    pub lost_events: Option<u64>,
    /// Something is missing that cannot be counted, such as the end of a file.
    pub is_damaged: bool,
    /// The shim was in a position to see a file being changed, and saw none.
    pub leaves_files_alone: bool,
    pub warnings: BTreeSet<String>,
}

impl Trace {
    /// Whether no event is missing. `None` if this kind of recording cannot show that.
    pub fn is_complete(&self) -> Option<bool> {
        if self.is_damaged { Some(false) } else { self.lost_events.map(|lost| lost == 0) }
    }

    pub fn has_lost_samples(&self) -> bool {
        self.sample_bytes.is_some() && self.is_complete() == Some(false)
    }
}
