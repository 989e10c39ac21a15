//! The receiving end of a source.

use std::time::Duration;

use anyhow::Result;

use super::footprint::Footprint;
use super::guard::GuardReport;
use super::inspect::Inspection;
use super::{Call, Event, Op, RawStack, Release, ThreadId, Trace};

/// What a thread reports besides the events that are counted.
#[derive(Clone, Copy, Debug)]
pub enum Notice {
    /// The next event frees or reallocates this block, in a process that ran before the recording began.
    Release(Release),
    /// A report about heap errors. One that has no stack comes with [`RawStack::NONE`].
    Guard(GuardReport, RawStack),
    Inspection(Inspection),
    /// A report about memory that is in no block. A process that has paused goes on once the sink has taken it.
    Footprint(Footprint, RawStack),
}

/// Takes all that a source reads, in the order in which it happened.
///
/// The provided methods only convert, so that a sink cannot lose something by leaving a method out.
pub trait Sink {
    /// Takes consecutive events of one thread. Only the last can be the thread's end, and a change to a
    /// mapping comes alone.
    fn events(&mut self, trace: &Trace, thread: ThreadId, ops: &[Op]) -> Result<()>;

    fn notice(&mut self, trace: &Trace, thread: ThreadId, notice: Notice) -> Result<()>;

    /// Says that a running recording has given every event until `time`, on [the clock](crate::support::io::clock).
    fn caught_up(&mut self, trace: &Trace, time: Duration);

    fn event(&mut self, trace: &Trace, event: Event) -> Result<()> {
        self.events(trace, event.thread, &[event.op])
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

    /// Takes a single call that comes between other threads' calls.
    fn call(&mut self, trace: &Trace, thread: ThreadId, call: Call) -> Result<()> {
        self.call_in_general_form(trace, thread, call)
    }

    /// Passes a call to [`Self::events`] or [`Self::notice`].
    fn call_in_general_form(&mut self, trace: &Trace, thread: ThreadId, call: Call) -> Result<()> {
        match call {
            Call::Release(release) => self.notice(trace, thread, Notice::Release(release)),
            _ => call.ops().try_for_each(|op| self.events(trace, thread, &[op])),
        }
    }
}

/// Lets the tests of a source look at its events alone.
#[cfg(any(test, fuzzing))]
impl Sink for Vec<Event> {
    fn events(&mut self, _: &Trace, thread: ThreadId, ops: &[Op]) -> Result<()> {
        self.extend(ops.iter().map(|&op| Event { thread, op }));
        Ok(())
    }

    fn notice(&mut self, _: &Trace, _: ThreadId, _: Notice) -> Result<()> {
        Ok(())
    }

    fn caught_up(&mut self, _: &Trace, _: Duration) {}
}
