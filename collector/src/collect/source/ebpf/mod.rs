//! The records that the BPF program writes, as the tracing helper passes them on.

use std::io::{BufRead, ErrorKind};

use anyhow::Result;

use super::probe::{Hit, Hits, Probe, Who};
use crate::collect::event::{RawStack, Sink, Trace};

/// A record's words, by index. Ids are a thread's, and above bit 32 its process's.
pub mod word {
    /// The session, and above bit 32 the probe's index in `Probe::ALL`.
    pub const KEY: usize = 0;
    pub const IDS: usize = 1;
    /// In a thread's first record, the ids of the thread that started it.
    pub const PARENT_IDS: usize = 2;
    pub const ARGUMENTS: usize = 3;
    pub const COUNT: usize = 9;
}

pub type Record = [[u8; 8]; word::COUNT];

/// A session's last record, which stands for no probe: how many hits of each sort were dropped.
pub fn summary(lost_operations: u64, lost_descriptions: u64) -> Record {
    [u64::MAX, 0, 0, lost_operations, lost_descriptions, 0, 0, 0, 0].map(u64::to_ne_bytes)
}

pub fn read(input: &mut dyn BufRead, mut hits: Hits, sink: &mut impl Sink) -> Result<Trace> {
    let split = |ids: u64| ((ids >> 32) as u32, ids as u32);
    loop {
        let mut record = Record::default();
        match input.read_exact(record.as_flattened_mut()) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(hits.finish()),
            other => other?,
        }
        let [key, ids, parent_ids, arguments @ ..] = record.map(u64::from_ne_bytes);
        let Some(&probe) = Probe::ALL.get((key >> 32) as usize) else {
            hits.lost_exactly(arguments[0], arguments[1]);
            continue;
        };
        let ((pid, tid), parent) = (split(ids), split(parent_ids));
        // A new process says by itself whether it is a fork or has run another program since.
        if pid != 0 && parent.0 == pid {
            hits.forked((pid, tid), parent);
        }
        let who = Who { pid: (pid != 0).then_some(pid), tid: Some(tid), ..Who::default() };
        let arguments = Some(arguments);
        hits.hit(
            sink,
            Hit { probe, who, arguments, stack: RawStack::NONE, module: None, nanoseconds: None },
        )?;
    }
}
