//! Running a command under the builtin recorder, and reading its streams until it ends.

use std::process::Command;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustc_hash::FxHashSet;
use rustix::process::{Pid, test_kill_process_group};
use rustix::thread::futex;

use super::chunks::Chunks;
use super::memory::{self, DeathNotice, Memory};
use super::merge::Merger;
use super::reader::{Reader, Stream};
use super::setup::Setup;
use super::shim;
use crate::collect::event::{Cause, Sink, Trace};
use crate::collect::source::other_version;
use crate::collect::source::wire::entry::Key;
use crate::collect::source::wire::shared::WINDOW;
use crate::support::io::child::{Child, Ended, Settings};
use crate::support::io::clock;

/// Writers wake the collector when there is much to read. Otherwise it looks this often.
const PAUSE: Duration = Duration::from_millis(10);
/// The chunks of ended processes are taken back whenever this many more streams have begun.
const STREAMS_PER_SWEEP: usize = 256;
/// How many milliseconds a process that is ending is given to be gone.
const EXIT_GRACE: u32 = 100;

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
type Attend<S> = fn(&mut S, &Trace) -> Step;

/// Runs `command` to its end.
pub fn record<S: Sink>(
    setup: Setup,
    command: Command,
    settings: Settings,
    sink: &mut S,
    attend: Attend<S>,
) -> Result<(Trace, Ended)> {
    record_in(&Memory::new(memory::best_clock())?, setup, command, settings, sink, attend)
}

pub(super) fn record_in<S: Sink>(
    memory: &Memory,
    setup: Setup,
    mut command: Command,
    settings: Settings,
    sink: &mut S,
    attend: Attend<S>,
) -> Result<(Trace, Ended)> {
    setup.write_to(memory.header());
    let _notice = DeathNotice::arrange(&memory.header().collector);
    let mut recording = Recording::new(memory, sink);
    if let Setup::Sample(interval) = setup {
        recording.reader.trace.sample_bytes = Some(interval.bytes());
    }
    recording.reader.inspects = matches!(setup, Setup::Inspect { .. });
    recording.reader.processes.launching(command.get_program().into(), Cause::NeverReported);
    shim::preload(&mut command, &shim::path()?, Some(&memory.path()));
    // The modes set themselves up before the fork, for one recording.
    let may_fork = matches!((setup, settings), (Setup::Exact, Settings::Test { is_one_of_many: true, .. }));
    let fork = |command: &Command, output: &_| {
        may_fork.then(|| super::fork_server::start(command, &memory.path(), output))?
    };
    let mut child = Child::fork_or_spawn(command, settings, fork)?;

    let is_over = AtomicBool::new(false);
    let ended = std::thread::scope(|scope| {
        let waiter = scope.spawn(|| {
            let polls = std::iter::repeat_with(|| child.wait(2 * PAUSE).transpose());
            let ended = polls.take_while(|ended| ended.is_some() || !is_over.load(SeqCst)).flatten().next();
            is_over.store(true, SeqCst);
            memory.wake_up();
            ended
        });
        let followed = recording.follow(&is_over, attend);
        is_over.store(true, SeqCst);
        followed?;
        waiter.join().ok().flatten().context("cannot wait for the traced command")?
    })?;
    Ok((recording.finish(&ended, matches!(settings, Settings::Test { .. }))?, ended))
}

struct Recording<'a, S> {
    memory: &'a Memory,
    chunks: Chunks<'a>,
    merger: Merger<'a, Stream>,
    reader: Reader<'a, S>,
    sweep_at: usize,
    /// The time until which the streams have been read.
    read_until: Duration,
}

impl<'a, S: Sink> Recording<'a, S> {
    fn new(memory: &'a Memory, sink: &'a mut S) -> Self {
        Self {
            memory,
            chunks: Chunks::new(memory.shared()),
            merger: Merger::default(),
            reader: Reader::new(sink),
            sweep_at: STREAMS_PER_SWEEP,
            read_until: Duration::ZERO,
        }
    }

    fn follow(&mut self, is_over: &AtomicBool, attend: Attend<S>) -> Result<()> {
        let start = Instant::now();
        loop {
            let wake_ups = self.memory.header().wake_ups.0.load(SeqCst);
            if is_over.load(SeqCst) {
                return Ok(());
            }
            self.round()?;
            // `--guard` spaces its checks by this, so that the program need not read a clock.
            self.memory.header().elapsed_millis.store(start.elapsed().as_millis() as u64, Relaxed);
            self.attend(attend)?;
            self.catch_up();
            if !self.chunks.is_behind() {
                self.memory.sleep(wake_ups, PAUSE);
            }
        }
    }

    fn catch_up(&mut self) {
        self.count_losses();
        let Reader { trace, sink, processes, .. } = &mut self.reader;
        trace.unseen.extend(processes.awaited());
        sink.caught_up(trace, self.read_until);
        trace.unseen.clear();
    }

    fn count_losses(&mut self) {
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
    fn round(&mut self) -> Result<()> {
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
    fn read_streams_until(&mut self, time: u64) -> Result<()> {
        self.merger.round(&mut self.chunks, time, &mut self.reader)?;
        std::mem::take(&mut self.reader.looked_at).into_iter().for_each(|ticket| self.resume(ticket));
        self.reader.flush()
    }

    fn finish(mut self, ended: &Ended, is_test: bool) -> Result<Trace> {
        let held = self.leases_still_held(ended.pid, is_test)?;
        self.read_streams_until(u64::MAX)?;
        // A test has a process group of its own. If that is empty, a child that was still starting has been killed.
        let is_group_empty =
            || Pid::from_raw(ended.pid as i32).is_some_and(|it| test_kill_process_group(it).is_err());
        if is_test && self.reader.processes.has_starting(&self.reader.trace) && is_group_empty() {
            self.reader.processes.forget_starting(&self.reader.trace);
        }
        self.count_losses();

        let Reader { mut trace, processes, .. } = self.reader;
        trace.leaves_files_alone = self.memory.header().changes_files.load(Relaxed) == 0;
        let has_mismatch = self.memory.header().mismatch.load(Relaxed) != 0;
        anyhow::ensure!(!has_mismatch || !trace.processes.is_empty(), other_version("the command"));
        // The report of its end may be among what was dropped.
        let has_dropped = trace.sample_bytes.is_some() && trace.lost_events != Some(0);
        processes.finish(&mut trace, ended.pid, ended.exit.code().is_some() && !has_dropped, &held);
        Ok(trace)
    }

    /// Reads on until every process that is known by then has been asked. A test's children are given time to
    /// end, since it may have killed them without waiting.
    fn leases_still_held(&mut self, command_pid: u32, is_test: bool) -> Result<FxHashSet<Key>> {
        let (mut asked, mut held) = (FxHashSet::default(), FxHashSet::default());
        for _ in 0..EXIT_GRACE {
            self.round()?;
            let new = &self.reader.processes.leases() - &asked;
            let Reader { processes, trace, .. } = &self.reader;
            let may_have_children = || !held.is_empty() || processes.has_starting(trace);
            let is_settled =
                processes.unexplained(command_pid, &held).is_empty() && !(is_test && may_have_children());
            if new.is_empty() && is_settled {
                break;
            } else if !is_settled {
                std::thread::sleep(Duration::from_millis(1));
            }
            asked.extend(&new);
            held.extend(new);
            held.retain(|&lease| self.memory.is_held(lease));
        }
        Ok(held)
    }
}
