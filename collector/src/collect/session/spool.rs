//! Holds a recording's events in a temporary file until all of it has been read.
//!
//! If a recording does not say who started each thread, which test a thread belongs to is known only at the end, and a peak
//! cannot be corrected afterwards. Whether a binary can be trusted also depends on every frame.

use std::fs::File;
use std::io::{BufReader, BufWriter, Read, Seek, Write};
use std::num::NonZeroU64;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustc_hash::{FxHashMap, FxHashSet};

use super::collector::Collector;
use crate::collect::attribute::Books;
use crate::collect::event::mapping::Mapping;
use crate::collect::event::sample::Sample;
use crate::collect::event::{
    Address, Block, Event, FutureId, Notice, Op, RawStack, RegionName, Sink, ThreadId, Trace,
};

const ADVICE: &str =
    "cannot keep the events in a temporary file; free some space, or set TMPDIR to another folder";

/// An event's kind, thread and stack or region, then its pointer, size, old pointer and old size.
type Stored = [[u8; 8]; 6];

fn store(Event { thread, op }: Event) -> Stored {
    let of = |block: Option<Block>| block.map_or([0; 2], |block| [block.address.get(), block.size]);
    let word = |value: Option<NonZeroU64>| value.map_or(0, NonZeroU64::get);
    let (kind, index, [pointer, size], [old, old_size]) = match op {
        Op::Alloc { stack, block } => (0, stack.0, of(block), [0; 2]),
        Op::Free { stack, address } => (1, stack.0, [word(address), 0], [0; 2]),
        Op::Realloc { stack, block, old, old_size } => (2, stack.0, of(block), [old, old_size].map(word)),
        Op::ReallocStart { old } => (3, 0, [0; 2], [old.get(), 0]),
        Op::ReallocFailed { old } => (4, 0, [0; 2], [old.get(), 0]),
        Op::RegionEnter(name) => (5, name.0, [0; 2], [0; 2]),
        Op::RegionExit => (6, 0, [0; 2], [0; 2]),
        Op::UntrackedEnter => (7, 0, [0; 2], [0; 2]),
        Op::UntrackedExit => (8, 0, [0; 2], [0; 2]),
        Op::AllocAndFree { stack, block } => (9, stack.0, of(Some(block)), [0; 2]),
        Op::ThreadEnd => (10, 0, [0; 2], [0; 2]),
        Op::Sample { stack, sample } => {
            let [a, b, c, d] = sample.encode();
            (11, stack.0, [a, b], [c, d])
        }
        Op::Mapping { stack, mapping } => {
            (15, stack.0, [mapping.start, mapping.end], [0, mapping.change as u64])
        }
        Op::RegionResume(name, future) => (14, name.0, [future.0, 0], [0; 2]),
        Op::RegionSuspend => (12, 0, [0; 2], [0; 2]),
        Op::RegionReplace(name) => (13, name.0, [0; 2], [0; 2]),
    };
    [kind, u64::from(thread.0) << 32 | u64::from(index), pointer, size, old, old_size].map(u64::to_ne_bytes)
}

fn restore(stored: Stored) -> Option<Event> {
    let [kind, ids, pointer, size, old, old_size] = stored.map(u64::from_ne_bytes);
    let words = [pointer, size, old, old_size];
    let (stack, block, old) = (RawStack(ids as u32), Block::at(pointer, size), Address::new(old));
    let op = match kind {
        0 => Op::Alloc { stack, block },
        1 => Op::Free { stack, address: Address::new(pointer) },
        2 => Op::Realloc { stack, block, old, old_size: NonZeroU64::new(old_size) },
        3 => Op::ReallocStart { old: old? },
        4 => Op::ReallocFailed { old: old? },
        5 => Op::RegionEnter(RegionName(ids as u32)),
        6 => Op::RegionExit,
        7 => Op::UntrackedEnter,
        8 => Op::UntrackedExit,
        9 => Op::AllocAndFree { stack, block: block? },
        11 => Op::Sample { stack, sample: Sample::decode(words)? },
        14 => Op::RegionResume(RegionName(ids as u32), FutureId(pointer)),
        15 => Op::Mapping { stack, mapping: Mapping::decode(old_size as u8, pointer, size)? },
        12 => Op::RegionSuspend,
        13 => Op::RegionReplace(RegionName(ids as u32)),
        _ => Op::ThreadEnd,
    };
    Some(Event { thread: ThreadId((ids >> 32) as u32), op })
}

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

    /// Shows `collector` which stacks each thread had, and only then gives it the events.
    pub fn replay(self, trace: &Trace, collector: &mut Collector) -> Result<()> {
        let Books { attribution, resolver, .. } = &mut collector.books;
        for &(thread, stack) in &self.evidence {
            attribution.observe(trace, resolver, thread, stack);
        }
        attribution.end_observation();
        // A thread frees its own handle last, so with every free recorded its last event is its end.
        let ends_show = trace.probes.contains("dealloc");

        let mut file = self.file.into_inner().map_err(|error| error.into_error()).context(ADVICE)?;
        file.rewind()?;
        let mut file = BufReader::with_capacity(1 << 16, file);
        for index in 0..self.count {
            let mut stored = Stored::default();
            file.read_exact(stored.as_flattened_mut()).context(ADVICE)?;
            let event @ Event { thread, .. } = restore(stored).context(ADVICE)?;
            collector.event(trace, event)?;
            if ends_show && self.last_events.get(&thread) == Some(&index) {
                collector.event(trace, Event { thread, op: Op::ThreadEnd })?;
            }
        }
        Ok(())
    }
}

impl Sink for Spool {
    fn events(&mut self, _: &Trace, thread: ThreadId, ops: &[Op]) -> Result<()> {
        for &op in ops {
            let shown = op.stack().map(|stack| (thread, stack));
            self.evidence.extend(shown.filter(|&shown| self.seen.insert(shown)));
            self.last_events.insert(thread, self.count);
            self.count += 1;
            self.file.write_all(store(Event { thread, op }).as_flattened()).context(ADVICE)?;
        }
        Ok(())
    }

    fn notice(&mut self, _: &Trace, _: ThreadId, notice: Notice) -> Result<()> {
        match notice {
            // Only an attach uses these, and it never goes through a spool.
            Notice::Release(_) => Ok(()),
            Notice::Guard(..) | Notice::Inspection(_) | Notice::Footprint(..) => {
                bail!("only the builtin recorder can guard, inspect or pause a program")
            }
        }
    }

    /// A file has no snapshots to take.
    fn caught_up(&mut self, _: &Trace, _: Duration) {}
}
