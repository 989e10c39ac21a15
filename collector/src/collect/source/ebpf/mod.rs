//! The records that the BPF program writes, as the tracing helper passes them on.

mod record;

use std::io::{BufRead, ErrorKind};
use std::time::Duration;

use anyhow::Result;

use super::probe::{Hit, Hits, Probe, Who};
use crate::collect::event::{RawStack, Sink, Trace};

pub use record::{Record, RecordBytes, TaskIds};

pub fn read(input: &mut dyn BufRead, mut hits: Hits, sink: &mut impl Sink) -> Result<Trace> {
    loop {
        let mut bytes = [0; size_of::<Record>()];
        match input.read_exact(&mut bytes) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(hits.finish()),
            other => other?,
        }
        let Record { probe, task, parent, arguments, .. } = Record::from_bytes(bytes);
        let Some(&probe) = Probe::ALL.get(probe as usize) else {
            let [lost_operations, lost_descriptions, time, ..] = arguments;
            hits.lost_exactly(lost_operations, lost_descriptions);
            hits.caught_up(sink, Duration::from_nanos(time));
            continue;
        };
        // Only new threads are linked here. A new process reports itself whether it was forked or has called
        // `exec`.
        if task.known_pid() == Some(parent.pid) {
            hits.forked((task.pid, task.tid), (parent.pid, parent.tid));
        }
        let who = Who { pid: task.known_pid(), tid: Some(task.tid), ..Who::default() };
        let arguments = Some(arguments);
        let hit = Hit { probe, who, arguments, stack: RawStack::NONE, module: None, nanoseconds: None };
        if hits.trace.sample_bytes.is_some() && probe.call().is_some() {
            hits.sample_probe_hit(sink, hit)?;
        } else {
            hits.hit(sink, hit)?;
        }
    }
}
