//! Joins the stages: events go through attribution into the ledger, and come out as a profile.

mod assemble;
mod attribute;
mod collected;
pub mod doctor;
mod estimated;
pub mod event;
mod guard;
mod heap;
mod history;
mod interim;
pub mod kernel;
mod ledger;
mod live;
mod recorded;
pub mod source;
mod spool;
pub mod symbolize;
mod visibility;
mod watch;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

pub use collected::{Collected, hidden_allocator, unseen_entries};
pub use live::{Backend, Tracer, attach};
pub use recorded::read_recording;
pub use spool::Spool;
pub use watch::{Interim, Plan, Requests};

use crate::collect::attribute::Attribution;
use crate::collect::event::guard::GuardReport;
use crate::collect::event::{Call, Event, Op, RawStack, Release, Sink, ThreadId, Trace};
use crate::collect::guard::Checker;
use crate::collect::history::Chronicle;
use crate::collect::ledger::Ledger;
use crate::collect::symbolize::{Resolver, Symbols};
use crate::collect::watch::Watch;
use crate::profile::Source;

/// Books events as they come. That suits a source with fork records; others go through a [`Spool`].
pub struct Collector<'a> {
    resolver: Resolver<'a>,
    attribution: Attribution,
    ledger: Ledger,
    checker: Checker,
    chronicle: Chronicle,
    /// For a recording that is looked at while it goes on.
    watch: Option<(Watch, Source)>,
}

impl<'a> Collector<'a> {
    /// `binary` stands in for the recording's executable.
    pub fn new(symbols: &'a Symbols, binary: Option<PathBuf>) -> Self {
        let resolver = Resolver::new(symbols, binary);
        Self {
            resolver,
            attribution: Attribution::default(),
            ledger: Ledger::default(),
            checker: Checker::default(),
            chronicle: Chronicle::default(),
            watch: None,
        }
    }

    /// Says that `program` is a harness that runs one case, and that its entry is to be that case's.
    pub fn keep_to_case_of(&mut self, program: &Path) {
        self.attribution.keep_to_case_of(program);
    }
}

impl Sink for Collector<'_> {
    fn event(&mut self, trace: &Trace, event: Event) -> Result<()> {
        self.events(trace, event.thread, &[event.op])
    }

    #[inline(always)]
    fn calls(
        &mut self,
        trace: &Trace,
        thread: ThreadId,
        calls: &mut (impl Iterator<Item = Call> + Clone),
    ) -> Result<()> {
        let Self { attribution, resolver, ledger, .. } = self;
        let mut owner = |stack| attribution.account_for(trace, resolver, thread, stack);
        ledger.apply_calls(thread, trace.thread(thread).process, calls, &mut owner);
        Ok(())
    }

    #[inline(always)]
    fn call(&mut self, trace: &Trace, thread: ThreadId, call: Call) -> Result<()> {
        let Self { attribution, resolver, ledger, .. } = self;
        let mut owner = |stack| attribution.account_for(trace, resolver, thread, stack);
        ledger.apply_call(thread, trace.thread(thread).process, call, &mut owner);
        Ok(())
    }

    fn caught_up(&mut self, trace: &Trace, time: Duration) {
        self.look(trace, time, |_, _, _| {});
    }

    fn releasing(&mut self, trace: &Trace, thread: ThreadId, release: Release) {
        self.chronicle.releasing(&self.ledger, trace.thread(thread).process, release);
    }

    fn guard_report(&mut self, trace: &Trace, thread: ThreadId, report: GuardReport, stack: RawStack) {
        match report {
            GuardReport::Suspected { pointer, size } => {
                let caller = (trace.thread(thread).process, thread, stack);
                self.checker.judge_doubt(&self.ledger, caller, pointer, size);
            }
            _ => {
                self.ledger.remember_frees(guard::REMEMBERED_FREES);
                self.checker.take(trace, &self.ledger, thread, report, stack);
            }
        }
    }

    fn events(&mut self, trace: &Trace, thread: ThreadId, ops: &[Op]) -> Result<()> {
        let Self { attribution, resolver, ledger, .. } = self;
        let mut owner = |stack| attribution.account_for(trace, resolver, thread, stack);
        ledger.apply(thread, trace.thread(thread).process, ops, &mut owner);
        if ops.last() == Some(&Op::ThreadEnd) {
            attribution.end_thread(thread).into_iter().for_each(|account| ledger.close(account));
        }
        Ok(())
    }
}
