//! What every source yields: a stream of small events, and tables that their ids point into.

mod operation;
mod stacks;
mod threads;
mod unseen;

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;

pub use operation::{
    Address, Block, Call, Event, FutureId, NumberedStack, Op, RegionLabel, RegionName, Release,
};
pub use probe_alloc::wire::{guard, inspect, sample};
pub use stacks::{Code, CodeId, Module, ModuleId, Printed, RawStack, RawStacks};
pub use threads::{Process, ProcessId, Thread, ThreadId};
pub use unseen::{Cause, Unseen};

/// All that a source has learnt besides its events. It only grows.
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
    /// `None` when a loss could not be seen.
    pub lost_events: Option<u64>,
    /// Something is missing that cannot be counted, such as the end of a file.
    pub is_damaged: bool,
    pub warnings: BTreeSet<String>,
}

/// Takes a source's events, in the order in which they happened.
pub trait Sink {
    fn event(&mut self, trace: &Trace, event: Event) -> Result<()>;

    /// Takes consecutive events of one thread, of which only the last can be its end.
    fn events(&mut self, trace: &Trace, thread: ThreadId, ops: &[Op]) -> Result<()> {
        ops.iter().try_for_each(|&op| self.event(trace, Event { thread, op }))
    }

    /// Takes all of `calls`, which are consecutive events of one thread.
    fn calls(
        &mut self,
        trace: &Trace,
        thread: ThreadId,
        calls: &mut (impl Iterator<Item = Call> + Clone),
    ) -> Result<()> {
        calls.try_for_each(|call| self.call(trace, thread, call))
    }

    /// Takes a call that comes between other threads' calls.
    fn call(&mut self, trace: &Trace, thread: ThreadId, call: Call) -> Result<()> {
        self.events(trace, thread, &[call.into()])
    }

    /// A running recording has given all events until `time`, on [the clock](crate::support::io::clock).
    fn caught_up(&mut self, _: &Trace, _time: Duration) {}

    /// Comes just before a free or reallocation, in a process that ran before the tracer came.
    fn releasing(&mut self, _: &Trace, _: ThreadId, _: Release) {}

    /// Takes what the shim reports under `--guard`. A report without a stack has [`RawStack::NONE`].
    fn guard_report(&mut self, _: &Trace, _: ThreadId, _: guard::GuardReport, _: RawStack) {}

    /// Takes what the shim reports under `--inspect`, in its place among the events.
    fn inspection(&mut self, _: &Trace, _: ThreadId, _: inspect::Inspection) {}
}

#[cfg(any(test, fuzzing))]
impl Sink for Vec<Event> {
    fn event(&mut self, _: &Trace, event: Event) -> Result<()> {
        self.push(event);
        Ok(())
    }
}
