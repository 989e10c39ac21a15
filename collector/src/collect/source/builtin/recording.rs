//! Reads the streams of one recording while their writers run.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

use anyhow::Result;
use rustc_hash::FxHashSet;
use rustix::thread::futex;

use super::chunks::Chunks;
use super::memory::Memory;
use super::merge::Merger;
use super::reader::{Reader, Stream};
use super::setup::Setup;
use crate::collect::event::{Sink, Trace};
use crate::collect::source::other_version;
use crate::collect::source::wire::entry::Key;
use crate::collect::source::wire::shared::WINDOW;
use crate::support::headroom::Headroom;
use crate::support::io::clock;

/// Writers wake the collector when there is much to read. Otherwise it looks this often.
pub const PAUSE: Duration = Duration::from_millis(10);
/// A sampled program writes little, and each look takes some of the processor from it.
const SAMPLED_PAUSE: Duration = Duration::from_millis(40);
/// The chunks of ended processes are taken back whenever this many more streams have begun.
const STREAMS_PER_SWEEP: usize = 256;

/// What the recorder is to do next, once the streams have been read.
pub enum Step {
    /// Wait until the program has written more.
    Rest,
    /// Read the streams again at once.
    ReadOn,
    /// Let the thread go on that `--inspect` has paused with this ticket.
    Resume(u32),
}

/// Called whenever the streams have been read, and again until it gives [`Step::Rest`].
pub type Attend<S> = fn(&mut S, &Trace) -> Step;

pub struct Recording<'a, S> {
    pub memory: &'a Memory,
    chunks: Chunks<'a>,
    merger: Merger<'a, Stream>,
    pub reader: Reader<'a, S>,
    sweep_at: usize,
    /// How long to rest between two looks.
    pub pause: Duration,
    /// The time until which the streams have been read.
    pub read_until: Duration,
    /// The collector was about to run out of memory, and has stopped reading.
    pub is_given_up: bool,
}

impl<'a, S: Sink> Recording<'a, S> {
    pub fn new(memory: &'a Memory, setup: Setup, sink: &'a mut S) -> Self {
        setup.write_to(memory.header());
        let mut reader = Reader::new(sink);
        if let Setup::Sample(interval) = setup {
            reader.trace.sample_bytes = Some(interval.bytes());
        }
        reader.inspects = matches!(setup, Setup::Inspect { .. });
        Self {
            memory,
            chunks: Chunks::new(memory.shared()),
            merger: Merger::default(),
            reader,
            sweep_at: STREAMS_PER_SWEEP,
            pause: if matches!(setup, Setup::Sample(_)) { SAMPLED_PAUSE } else { PAUSE },
            read_until: Duration::ZERO,
            is_given_up: false,
        }
    }

    /// Reads the streams until `is_over`, or until it has to give up.
    pub fn follow(&mut self, is_over: impl Fn() -> bool, attend: Attend<S>) -> Result<()> {
        let (start, mut headroom, mut looked_at) = (Instant::now(), Headroom::default(), 0);
        loop {
            let wake_ups = self.memory.header().wake_ups.0.load(SeqCst);
            if is_over() {
                return Ok(());
            } else if self.chunks.taken().wrapping_sub(looked_at) >= WINDOW / 2 {
                looked_at = self.chunks.taken();
                if headroom.is_nearly_gone() {
                    self.give_up(start.elapsed());
                    return Ok(());
                }
            }
            self.round()?;
            // `--guard` spaces its checks by this, so that the program need not read a clock.
            self.memory.header().elapsed_millis.store(start.elapsed().as_millis() as u64, Relaxed);
            self.attend(attend)?;
            self.catch_up();
            if !self.chunks.is_behind() {
                self.memory.sleep(wake_ups, self.pause);
            }
        }
    }

    /// Lets the program run on unrecorded, while there is still memory to make a profile with.
    fn give_up(&mut self, after: Duration) {
        self.count_losses();
        self.memory.close();
        (self.is_given_up, self.reader.trace.is_damaged) = (true, true);
        self.reader.trace.warnings.insert(format!(
            "alloc-flame was running out of memory, so the profile covers only the first {:.1}s; raise its limit, or record with --sample",
            after.as_secs_f64()
        ));
    }

    fn catch_up(&mut self) {
        self.count_losses();
        let Reader { trace, sink, processes, .. } = &mut self.reader;
        trace.unseen.extend(processes.awaited());
        sink.caught_up(trace, self.read_until);
        trace.unseen.clear();
    }

    pub fn count_losses(&mut self) {
        let trace = &mut self.reader.trace;
        let drops = self.memory.header().drops.load(Relaxed);
        trace.lost_events = Some(if trace.sample_bytes.is_some() { drops } else { 0 });
        if trace.sample_bytes.is_some() && drops > 0 {
            trace.warnings.insert(
                "alloc-flame fell behind, and a sampled program does not wait; give --sample a larger size"
                    .into(),
            );
        } else if drops > 0 {
            trace.is_damaged = true;
            trace.warnings.insert(
                "a process could not record some of its calls: it had no memory left, over 30,000 threads were alive, or it lost touch with alloc-flame".into(),
            );
        }
        if self.memory.header().mismatch.load(Relaxed) != 0 {
            trace.warnings.insert(format!(
                "{}. Until then it is recorded as if it had no LockedAllocator",
                other_version("a program")
            ));
        }
    }

    fn attend(&mut self, attend: Attend<S>) -> Result<()> {
        loop {
            match attend(self.reader.sink, &self.reader.trace) {
                Step::Rest => return Ok(()),
                Step::ReadOn => self.round()?,
                Step::Resume(ticket) => self.resume(ticket),
            }
        }
    }

    fn resume(&self, ticket: u32) {
        let resumed = self.memory.header().resumed(ticket);
        resumed.fetch_max(ticket, SeqCst);
        let _ = futex::wake(resumed, futex::Flags::empty(), i32::MAX as u32);
    }

    /// Reads what there is, and makes room for more.
    pub fn round(&mut self) -> Result<()> {
        let must_sweep = self.merger.stream_count() >= self.sweep_at || self.chunks.spare() < WINDOW as usize;
        // A lease that has ended by now covers nothing that this round leaves unread.
        let mut ended: FxHashSet<Key> =
            self.merger.states().take_while(|_| must_sweep).filter_map(Stream::lease).collect();
        ended.retain(|&lease| !self.memory.is_held(lease));
        self.chunks.tide_over();
        self.read_until = clock::now();
        self.read_streams_until(self.memory.now())?;
        if must_sweep {
            self.merger.remove(&mut self.chunks, |stream| {
                stream.lease().is_some_and(|lease| ended.contains(&lease))
            });
            self.sweep_at = self.merger.stream_count() + STREAMS_PER_SWEEP;
        }
        self.chunks.offer();
        Ok(())
    }

    #[inline(never)]
    pub fn read_streams_until(&mut self, time: u64) -> Result<()> {
        self.merger.round(&mut self.chunks, time, &mut self.reader)?;
        std::mem::take(&mut self.reader.looked_at).into_iter().for_each(|ticket| self.resume(ticket));
        self.reader.flush()
    }
}
