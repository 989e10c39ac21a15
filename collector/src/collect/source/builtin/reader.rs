//! From the streams' entries to events.

use std::sync::atomic::AtomicU64;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::compact::{CompactCalls, starts_compact};
use super::cursor::Consumer;
use super::processes::Processes;
use crate::collect::event::footprint::Footprint;
use crate::collect::event::sample::Sample;
use crate::collect::event::{
    Address, Block, Call, Event, Notice, NumberedStack, Op, ProcessId, RawStack, Release, Sink, ThreadId,
    Trace,
};
use crate::collect::source::descriptions::{Decoded, Decoder, Unfinished};
use crate::collect::source::wire::entry::{Entry, Key, Origin, StackIndex};
use crate::support::arch::rarely;

const MAX_RUN: usize = 128;

#[derive(Default)]
pub struct Stream {
    /// The thread that the stream has last named as the source of its entries.
    thread: Option<ThreadId>,
    /// The stacks that the stream has described, by their index.
    stacks: Vec<RawStack>,
    process: Option<(ProcessId, Origin)>,
    partial: Unfinished,
}

impl Stream {
    pub fn lease(&self) -> Option<Key> {
        self.process?.1.lease
    }

    #[inline(always)]
    fn stack(&self, index: StackIndex) -> Option<RawStack> {
        self.stacks.get(index.0 as usize).copied()
    }
}

pub struct Reader<'a, S> {
    pub trace: Trace,
    pub sink: &'a mut S,
    pub processes: Processes,
    /// Without `--inspect`, an entry of that mode can only be damage.
    pub inspects: bool,
    /// The tickets of the processes that have paused to be looked at, and that may go on.
    pub looked_at: Vec<u32>,
    pub decoder: Decoder,
    threads: FxHashMap<Key, ThreadId>,
    /// The latest events, all of one thread. The sink is quicker with many at a time.
    run: Vec<Op>,
    run_thread: ThreadId,
}

impl<S: Sink> Consumer for Reader<'_, S> {
    type Stream = Stream;

    #[inline(always)]
    fn entry(&mut self, stream: &mut Stream, entry: Entry) -> Result<()> {
        let op = match entry {
            Entry::Alloc { .. } if self.trace.sample_bytes.is_some() => None,
            Entry::Alloc { pointer, size, stack } => stream
                .stack(stack)
                .zip(Block::at(pointer, size))
                .map(|(stack, block)| Op::Alloc { stack, block: Some(block) }),
            Entry::Free { pointer } => {
                Address::new(pointer).map(|at| Op::Free { stack: RawStack::NONE, address: Some(at) })
            }
            _ => return self.rarer_entry(stream, entry),
        };
        self.pass_on(stream, op)
    }

    #[inline(always)]
    fn interleaved_entry(&mut self, stream: &mut Stream, entry: Entry) -> Result<()> {
        let call = match entry {
            Entry::Alloc { pointer, size, stack: index } => {
                let stack = stream.stack(index).map(|stack| NumberedStack { stack, number: index.0 });
                stack.zip(Block::at(pointer, size)).map(|(stack, block)| Call::Alloc { stack, block })
            }
            Entry::Free { pointer } => Address::new(pointer).map(|address| Call::Free { address }),
            _ => None,
        };
        let Some((thread, call)) = stream.thread.zip(call).filter(|_| self.trace.sample_bytes.is_none())
        else {
            rarely();
            return self.entry(stream, entry);
        };
        if !self.run.is_empty() {
            rarely();
            self.flush()?;
        }
        self.sink.call(&self.trace, thread, call)
    }

    #[inline(always)]
    fn take_in_bulk(&mut self, stream: &Stream, words: &mut &[AtomicU64], limit: u64) -> Result<()> {
        let mut calls = CompactCalls { words: words.iter(), stacks: &stream.stacks, limit };
        let is_exact = self.trace.sample_bytes.is_none();
        if let Some(thread) = stream.thread.filter(|_| is_exact && starts_compact(words)) {
            if !self.run.is_empty() {
                self.flush()?;
            }
            self.sink.calls(&self.trace, thread, &mut calls)?;
            *words = calls.words.as_slice();
        }
        Ok(())
    }

    #[cold]
    fn damaged(&mut self) {
        self.trace.is_damaged = true;
        self.trace.warnings.insert(
            "the recorder's memory held records that make no sense; the program may have overwritten it"
                .into(),
        );
    }
}

impl<'a, S: Sink> Reader<'a, S> {
    pub fn new(sink: &'a mut S) -> Self {
        let probes = ["alloc", "dealloc", "realloc"].map(String::from).into();
        let trace = Trace {
            probes,
            records_frees: true,
            has_sizes: true,
            sees_whole_processes: true,
            ..Trace::default()
        };
        Self {
            trace,
            sink,
            processes: Processes::default(),
            inspects: false,
            looked_at: Vec::new(),
            decoder: Decoder::default(),
            threads: FxHashMap::default(),
            run: Vec::with_capacity(MAX_RUN),
            run_thread: ThreadId(0),
        }
    }

    /// Queues an event for the sink. `op` is `None` for an entry that makes no sense, which counts as damage.
    #[inline(always)]
    fn pass_on(&mut self, stream: &Stream, op: Option<Op>) -> Result<()> {
        let Some((thread, op)) = stream.thread.zip(op) else {
            self.damaged();
            return Ok(());
        };
        if self.run_thread != thread || self.run.len() >= MAX_RUN {
            self.flush()?;
            self.run_thread = thread;
        }
        self.run.push(op);
        if matches!(op, Op::ThreadEnd) { self.flush() } else { Ok(()) }
    }

    /// Passes on the events that were held back.
    #[inline(never)]
    pub fn flush(&mut self) -> Result<()> {
        if !self.run.is_empty() {
            self.sink.events(&self.trace, self.run_thread, &self.run)?;
            self.run.clear();
        }
        Ok(())
    }

    #[inline(never)]
    fn rarer_entry(&mut self, stream: &mut Stream, entry: Entry) -> Result<()> {
        let op = match (entry, stream.process, stream.thread) {
            (Entry::ReallocStart { old }, ..) => Address::new(old).map(|old| Op::ReallocStart { old }),
            (Entry::Realloc { pointer, size, stack, old, old_size }, ..) => {
                let block = pointer.map(|address| Block { address, size });
                stream
                    .stack(stack)
                    .zip(Address::new(old))
                    .map(|(stack, old)| Op::realloc_end(stack, block, old, old_size))
            }
            (Entry::Process(origin), None, _) => {
                stream.process = Some((self.processes.introduce(&mut self.trace, origin), origin));
                return Ok(());
            }
            (Entry::Thread { thread, parent, tid }, Some((process, _)), _) => {
                let parent = parent.and_then(|parent| self.threads.get(&parent).copied());
                let add = || self.trace.add_thread(Some(tid), process, parent);
                stream.thread = Some(*self.threads.entry(thread).or_insert_with(add));
                return Ok(());
            }
            (Entry::Description(description), _, Some(thread)) => {
                match self.decoder.decode(&mut self.trace, thread, &mut stream.partial, description) {
                    Some(Decoded::Event(op)) => Some(op),
                    Some(Decoded::Stack { stack: Some(stack), .. }) => {
                        stream.stacks.push(stack);
                        return Ok(());
                    }
                    Some(Decoded::Stack { stack: None, .. }) => None,
                    None => return Ok(()),
                }
            }
            (Entry::ForgetStacks, ..) => {
                stream.stacks.clear();
                return Ok(());
            }
            (Entry::Lifecycle(step), Some((_, origin)), _) => {
                self.processes.step(&mut self.trace, origin.process, step, stream.partial.take_path());
                return Ok(());
            }
            (Entry::Inspection(inspection), _, Some(thread)) if self.inspects => {
                self.flush()?;
                return self.sink.notice(&self.trace, thread, Notice::Inspection(inspection));
            }
            (Entry::Guard(report, stack), _, Some(thread)) => {
                if let Some(stack) = stack.map_or(Some(RawStack::NONE), |index| stream.stack(index)) {
                    self.flush()?;
                    return self.sink.notice(&self.trace, thread, Notice::Guard(report, stack));
                }
                None
            }
            (Entry::Mapping(mapping, stack), _, Some(thread)) => {
                if let Some(stack) = stack.map_or(Some(RawStack::NONE), |index| stream.stack(index)) {
                    self.flush()?;
                    return self
                        .sink
                        .event(&self.trace, Event { thread, op: Op::Mapping { stack, mapping } });
                }
                None
            }
            (Entry::Footprint(report, stack), _, Some(thread)) => {
                if let Footprint::PausedAtEnd { ticket, .. } = report {
                    self.looked_at.push(ticket);
                }
                if let Some(stack) = stack.map_or(Some(RawStack::NONE), |index| stream.stack(index)) {
                    self.flush()?;
                    return self.sink.notice(&self.trace, thread, Notice::Footprint(report, stack));
                }
                None
            }
            (Entry::Releasing { pointer, size, new_size, is_rounded }, _, Some(thread)) => {
                if let Some(block) = Block::at(pointer, size) {
                    self.flush()?;
                    let release = Release { block, new_size, is_rounded };
                    return self.sink.notice(&self.trace, thread, Notice::Release(release));
                }
                None
            }
            (Entry::Loaded { ticket }, Some((_, origin)), _) => {
                self.decoder.held.take_new(origin.pid);
                self.looked_at.push(ticket);
                return Ok(());
            }
            (Entry::Sample(Sample::Dropped, _), ..) => {
                self.trace.is_damaged = true;
                return Ok(());
            }
            (Entry::Sample(sample, stack), ..) if self.trace.sample_bytes.is_some() => {
                let stack = stack.map_or(Some(RawStack::NONE), |index| stream.stack(index));
                stack.map(|stack| Op::Sample { stack, sample })
            }
            _ => None,
        };
        self.pass_on(stream, op)
    }
}

/// Reads any words as one stream.
#[cfg(any(test, fuzzing))]
pub fn read_words(words: &[u64], sink: &mut impl Sink) -> Result<Trace> {
    let words: Vec<_> = words.iter().copied().map(AtomicU64::new).collect();
    let mut reader = Reader::new(sink);
    super::cursor::read_entries(&mut &words[..], u64::MAX, &mut Stream::default(), &mut reader)?;
    reader.flush()?;
    reader.processes.finish(&mut reader.trace, 1, true, &Default::default());
    Ok(reader.trace)
}
