//! From probe hits to events. Every source that goes through the kernel shares this: it finds a
//! hit's thread, drops duplicates, counts gaps, and decodes the `context` and `stack` probes.

mod arguments;
mod kind;
mod samples;
mod sequence;
mod tasks;
#[cfg(test)]
mod tests;
mod window;

use std::hash::BuildHasher;
use std::num::NonZeroU64;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use rustc_hash::{FxBuildHasher, FxHashSet};

pub use arguments::Arguments;
use kind::Call;
pub use kind::Probe;
use sequence::{Arrival, Sequences};
use tasks::Tasks;
pub use tasks::Who;
pub use window::Window;

use super::descriptions::ByThread;
use super::process_under;
use super::wire::description::Description;
use crate::collect::event::{Event, ModuleId, Notice, Op, ProcessId, RawStack, Sink, ThreadId, Trace};
use crate::profile::Hook;
use crate::support::perf_commands::Subject;

/// What a profile of a process that was already running must say.
pub const WINDOW_ONLY: &str = "the process was already running, so peak and leaked bytes cover only blocks allocated while it was traced";

/// The commands that would record this trace's program again. `binary` is the file given with `--binary`.
pub fn perf_commands(binary: Option<&Path>, trace: &Trace) -> Subject {
    Subject::among(binary.into_iter().chain(trace.stacks.modules.iter().map(|module| &*module.path)))
}

/// One firing of a probe.
pub struct Hit<'a> {
    pub probe: Probe,
    pub who: Who<'a>,
    /// `None` for a probe without arguments, or when they were not printed.
    pub arguments: Option<Arguments>,
    /// The tracer's own call graph, used when the probe refers to no stack that was described.
    pub stack: RawStack,
    /// The file that holds the probe.
    pub module: Option<ModuleId>,
    /// The time of the hit, but only if it is exact to the nanosecond.
    pub nanoseconds: Option<u64>,
}

#[derive(Default)]
pub struct Hits {
    pub trace: Trace,
    tasks: Tasks,
    descriptions: ByThread,
    sequences: Sequences,
    seen: [bool; Probe::ALL.len()],
    previous: Option<(ThreadId, Probe, u64)>,
    /// Losses that the tracer itself counted, if it counts them.
    reported_lost: Option<u64>,
    /// Some event had no sequence number, so a gap beside it would not show.
    has_unnumbered: bool,
    /// `reported_lost` counts exactly the allocator operations that were dropped, and no other records.
    is_loss_exact: bool,
    /// Every process was running before the tracer attached. Otherwise, only those in `late_pids` were.
    are_all_late: bool,
    late_pids: FxHashSet<u32>,
    saw_late_process: bool,
}

impl Hits {
    /// For processes that were running before the tracer attached, whose earlier events do not count as lost.
    pub fn attached_late() -> Self {
        Self { are_all_late: true, ..Self::default() }
    }

    /// Notes that one process was running before the tracer attached. This lasts until it calls `exec`.
    pub fn was_running(&mut self, pid: u32) {
        self.late_pids.insert(pid);
    }

    /// Marks the recording as incomplete in a way that cannot be counted.
    pub fn damaged(&mut self, warning: &str) {
        self.trace.is_damaged = true;
        self.trace.warnings.insert(warning.to_owned());
    }

    /// Takes the tracer's exact totals of dropped hits, for allocator operations and for descriptions.
    pub fn lost_exactly(&mut self, operations: u64, descriptions: u64) {
        (self.reported_lost, self.is_loss_exact) = (Some(operations), true);
        if descriptions > 0 {
            self.damaged(
                "descriptions of threads or stacks were lost, so some events may be in the wrong place",
            );
        }
    }

    /// Adds `count` dropped events. A count of 0 shows that the tracer would have reported any.
    pub fn lost(&mut self, count: u64) {
        self.reported_lost = Some(self.reported_lost.unwrap_or(0).saturating_add(count));
    }

    /// A thread or process was started. Each pair is a process id and a thread id.
    pub fn forked(&mut self, child: (u32, u32), parent: (u32, u32)) {
        self.tasks.forked(&mut self.trace, child, parent);
    }

    /// The process has started another program.
    pub fn executed(&mut self, pid: u32) {
        self.late_pids.remove(&pid);
        self.tasks.executed(pid);
    }

    pub fn exited(&mut self, sink: &mut impl Sink, tid: u32) -> Result<()> {
        match self.tasks.find(tid) {
            Some(thread) => sink.event(&self.trace, Event { thread, op: Op::ThreadEnd }),
            None => Ok(()),
        }
    }

    /// Counts a sample of any other event as one call.
    pub fn other_event(
        &mut self,
        sink: &mut impl Sink,
        event: &str,
        who: Who,
        stack: RawStack,
    ) -> Result<()> {
        if !self.trace.probes.contains(event) {
            self.trace.probes.insert(event.to_owned());
        }
        self.has_unnumbered = true;
        let thread = self.tasks.sampled_thread(&mut self.trace, &who);
        sink.event(&self.trace, Event { thread, op: Op::Alloc { stack, block: None } })
    }

    pub fn hit(&mut self, sink: &mut impl Sink, mut hit: Hit) -> Result<()> {
        let words = hit.arguments.unwrap_or_default();
        let (call, description) = (hit.probe.call(), arguments::description(hit.probe, words));
        let is_numbered = arguments::sequence(words).is_some();
        hit.who.pid = hit.who.pid.or(arguments::pid(hit.probe, words));
        if let Some(Description::Thread(introduction)) = description {
            self.tasks.introduced(&mut self.trace, &hit.who, introduction);
        }
        let thread = self.tasks.thread(&mut self.trace, &hit.who, is_numbered);
        if self.is_duplicate(thread, &hit) {
            self.trace.thread_mut(thread).duplicate_events += u64::from(call.is_some());
            return Ok(());
        }

        let process = self.trace.thread(thread).process;
        let Some(call) = call else {
            if let Some(Description::Thread(introduction)) = description {
                self.saw_late_process |= introduction.is_late;
                let process = self.trace.process_mut(process);
                process.hook = process_under(introduction.hook, introduction.pid).hook;
                process.watches_mappings = introduction.watches_mappings;
            }
            if let Some(Description::Mapping { mapping, stack }) = description {
                let stack = self.stack_of(process, stack.map(NonZeroU64::get), hit.stack);
                self.trace.process_mut(process).has_stackless_mappings |=
                    mapping.change.has_stack() && [RawStack::NONE, RawStack::CUT].contains(&stack);
                return sink.event(&self.trace, Event { thread, op: Op::Mapping { stack, mapping } });
            }
            let op = description
                .and_then(|description| self.descriptions.decode(&mut self.trace, thread, description));
            return op.map_or(Ok(()), |op| sink.event(&self.trace, Event { thread, op }));
        };
        if !std::mem::replace(&mut self.seen[hit.probe as usize], true) {
            self.trace.probes.insert(hit.probe.name().to_owned());
            self.trace.records_frees |= call == Call::Free;
        }
        self.has_unnumbered |= !is_numbered;
        self.trace.has_sizes |= hit.arguments.is_some();
        let module = hit.module.map(|module| self.trace.stacks.module_mut(module));
        let is_shim = module.as_ref().is_some_and(|module| module.is_shim());
        let hook = if is_shim { Hook::Malloc } else { Hook::Allocator };
        if let Some((module, build_id)) = module.zip(arguments::build_id(call, words)) {
            module.note_build_id(build_id);
        }
        self.trace.process_mut(process).hook.get_or_insert(hook);

        let stack = self.stack_of(process, arguments::stack_id(words), hit.stack);
        if let Some(release) =
            arguments::release(call, words).filter(|_| self.are_all_late || self.saw_late_process)
        {
            sink.notice(&self.trace, thread, Notice::Release(release))?;
        }
        sink.event(&self.trace, Event { thread, op: arguments::operation(call, stack, words) })
    }

    /// The stack that was described with this id, or else the tracer's own call graph.
    fn stack_of(&self, process: ProcessId, id: Option<u64>, of_tracer: RawStack) -> RawStack {
        match id.map(|id| self.descriptions.stack(process, id)) {
            Some(Some(described)) => described,
            Some(None) if of_tracer == RawStack::NONE => RawStack::CUT,
            _ => of_tracer,
        }
    }

    /// Whether the hit repeats an earlier one. This also notes any gap in the sequence numbers before it.
    fn is_duplicate(&mut self, thread: ThreadId, hit: &Hit) -> bool {
        let Some(sequence) = hit.arguments.and_then(arguments::sequence) else {
            let this = hit.nanoseconds.map(|time| (thread, hit.probe, time));
            return std::mem::replace(&mut self.previous, this) == this && this.is_some();
        };
        let process = self.trace.thread(thread).process;
        let was_running = hit.who.pid.is_some_and(|pid| self.late_pids.contains(&pid));
        self.saw_late_process |= was_running;
        let numbers = (sequence, FxBuildHasher.hash_one(hit.arguments));
        match self.sequences.arrive(process, thread, hit.probe, numbers, self.are_all_late || was_running) {
            Arrival::Duplicate => return true,
            Arrival::AfterGap(_) if hit.probe.call().is_none() => self.descriptions.resynchronize(thread),
            Arrival::AfterGap(missing) => self.trace.thread_mut(thread).lost_events += missing,
            Arrival::InOrder => {}
        }
        false
    }

    /// Tells the sink that every hit up to `time` has been delivered.
    pub fn caught_up(&mut self, sink: &mut impl Sink, time: Duration) {
        // Gaps do not count as losses yet, since a thread may have taken its number and not fired so far.
        self.trace.lost_events = self.reported_lost;
        self.tasks.mark_superseded(&mut self.trace);
        sink.caught_up(&self.trace, time);
    }

    pub fn finish(mut self) -> Trace {
        let gaps = self.sequences.missing(!self.is_loss_exact);
        if self.saw_late_process {
            self.trace.warnings.insert(WINDOW_ONLY.into());
        }
        self.tasks.mark_superseded(&mut self.trace);
        if gaps == 0 {
            // No number is missing from any process, so a thread's jump only meant that a signal handler
            // overtook it.
            self.trace.threads.iter_mut().for_each(|thread| thread.lost_events = 0);
        }
        self.trace.lost_events = match self.reported_lost {
            Some(reported) => Some(reported.max(gaps)),
            None => Some(gaps).filter(|&gaps| gaps > 0 || !self.has_unnumbered),
        };
        self.trace
    }
}
