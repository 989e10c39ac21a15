//! Joins the stages: events go through attribution into the ledger, and come out as a profile.

mod assemble;
mod attribute;
pub mod doctor;
pub mod event;
pub mod kernel;
mod ledger;
mod live;
mod recorded;
pub mod source;
mod spool;
pub mod symbolize;
mod visibility;

use std::path::PathBuf;

use anyhow::Result;

pub use assemble::{Collected, Role, hidden_allocator, unseen_entries};
pub use attribute::doubts_name;
pub use live::{Backend, Tracer, attach};
pub use recorded::read_recording;
pub use spool::Spool;

use crate::collect::attribute::Attribution;
use crate::collect::event::{Event, Op, Sink, Trace};
use crate::collect::ledger::Ledger;
use crate::collect::symbolize::{Resolver, Symbols};

/// Books events as they come. That suits a source with fork records; others go through a [`Spool`].
pub struct Collector<'a> {
    resolver: Resolver<'a>,
    attribution: Attribution,
    ledger: Ledger,
    /// By process: its allocations, nobody's included.
    allocations: Vec<u64>,
}

impl<'a> Collector<'a> {
    /// `binary` stands in for the recording's executable.
    pub fn new(symbols: &'a Symbols, binary: Option<PathBuf>) -> Self {
        let resolver = Resolver::new(symbols, binary);
        Self {
            resolver,
            attribution: Attribution::default(),
            ledger: Ledger::default(),
            allocations: Vec::new(),
        }
    }
}

impl Sink for Collector<'_> {
    #[inline(always)]
    fn event(&mut self, trace: &Trace, event: Event) -> Result<()> {
        let process = trace.thread(event.thread).process;
        match event.op {
            Op::ThreadEnd => {
                self.attribution
                    .end_thread(event.thread)
                    .into_iter()
                    .for_each(|account| self.ledger.close(account));
            }
            Op::Alloc { .. } => {
                if self.allocations.len() <= process.0 as usize {
                    self.allocations.resize(trace.processes.len(), 0);
                }
                self.allocations[process.0 as usize] += 1;
            }
            _ => {}
        }
        let Self { attribution, resolver, ledger, .. } = self;
        ledger.apply(event, process, move |stack| {
            attribution.account_for(trace, resolver, event.thread, stack)
        });
        Ok(())
    }
}
