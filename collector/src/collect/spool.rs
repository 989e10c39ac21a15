//! Holds a recording's events in a temporary file until all of it has been read.
//!
//! Without fork records, which test a thread belongs to is known only at the end, and a peak
//! cannot be corrected afterwards. Whether a binary can be trusted also depends on every frame.

use std::fs::File;
use std::io::{BufReader, BufWriter, Read, Seek, Write};

use anyhow::{Context, Result};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Collector;
use crate::collect::event::{Event, Op, RawStack, Sink, ThreadId, Trace};

const OPS: [Op; 8] = [
    Op::Alloc,
    Op::Free,
    Op::Release,
    Op::Realloc,
    Op::ReallocFailed,
    Op::RegionEnter,
    Op::RegionExit,
    Op::ThreadEnd,
];
const ADVICE: &str =
    "cannot keep the events in a temporary file; free some space, or set TMPDIR to another folder";

type Stored = [[u8; 8]; 6];

pub struct Spool {
    file: BufWriter<File>,
    count: u64,
    /// Each stack that each thread showed, in order of appearance.
    evidence: Vec<(ThreadId, RawStack)>,
    seen: FxHashSet<(ThreadId, RawStack)>,
    last_events: FxHashMap<ThreadId, u64>,
}

impl Spool {
    pub fn new() -> Result<Self> {
        let file = BufWriter::with_capacity(1 << 16, tempfile::tempfile().context(ADVICE)?);
        Ok(Self {
            file,
            count: 0,
            evidence: Vec::new(),
            seen: FxHashSet::default(),
            last_events: FxHashMap::default(),
        })
    }

    /// Shows `collector` all the evidence, and then the events.
    pub fn replay(self, trace: &Trace, collector: &mut Collector) -> Result<()> {
        for &(thread, stack) in &self.evidence {
            collector.attribution.observe(trace, &mut collector.resolver, thread, stack);
        }
        collector.attribution.end_observation();
        // A thread frees its own handle last, so with every free recorded its last event is its end.
        let ends_show = trace.probes.contains("dealloc");

        let mut file = self.file.into_inner().map_err(|error| error.into_error()).context(ADVICE)?;
        file.rewind()?;
        let mut file = BufReader::with_capacity(1 << 16, file);
        for index in 0..self.count {
            let mut stored = Stored::default();
            file.read_exact(stored.as_flattened_mut()).context(ADVICE)?;
            let [op, ids, pointer, size, old_pointer, old_size] = stored.map(u64::from_ne_bytes);
            let (thread, stack) = (ThreadId((ids >> 32) as u32), RawStack(ids as u32));
            collector.event(
                trace,
                Event { op: OPS[op as usize], thread, stack, pointer, size, old_pointer, old_size },
            )?;
            if ends_show && self.last_events.get(&thread) == Some(&index) {
                collector.event(trace, Event::new(Op::ThreadEnd, thread))?;
            }
        }
        Ok(())
    }
}

impl Sink for Spool {
    fn event(&mut self, _: &Trace, event: Event) -> Result<()> {
        if event.is_allocator_call() && self.seen.insert((event.thread, event.stack)) {
            self.evidence.push((event.thread, event.stack));
        }
        self.last_events.insert(event.thread, self.count);
        self.count += 1;
        let ids = u64::from(event.thread.0) << 32 | u64::from(event.stack.0);
        let stored: Stored =
            [event.op as u64, ids, event.pointer, event.size, event.old_pointer, event.old_size]
                .map(u64::to_ne_bytes);
        self.file.write_all(stored.as_flattened()).context(ADVICE)
    }
}
