//! Runs a command under the builtin recorder, and waits for all its processes to end.

use std::process::Command;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustc_hash::FxHashSet;
use rustix::process::{Pid, test_kill_process_group};

use super::memory::{self, DeathNotice, Memory};
use super::reader::Reader;
use super::recording::{Attend, PAUSE, Recording};
use super::setup::Setup;
use super::shim;
use crate::collect::event::{Cause, Sink, Trace};
use crate::collect::source::other_version;
use crate::collect::source::wire::entry::Key;
use crate::support::io::child::{Child, Ended, Settings};

/// How many milliseconds a process that is ending is given to be gone.
const EXIT_GRACE: u32 = 100;
/// How long the kernel is given to free the memory of a process that has ended.
const TEARDOWN_GRACE: Duration = Duration::from_secs(10);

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
    let _notice = DeathNotice::arrange(&memory.header().collector);
    let mut recording = Recording::new(memory, setup, sink);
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
        let followed = recording.follow(|| is_over.load(SeqCst), attend);
        is_over.fetch_or(followed.is_err(), SeqCst);
        followed?;
        waiter.join().ok().flatten().context("cannot wait for the traced command")?
    })?;
    Ok((recording.finish(&ended, matches!(settings, Settings::Test { .. }))?, ended))
}

impl<S: Sink> Recording<'_, S> {
    fn finish(mut self, ended: &Ended, is_test: bool) -> Result<Trace> {
        if self.is_given_up {
            return Ok(self.reader.trace);
        }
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
        // A lease also lasts while any reader of `/proc` keeps an ended process's memory, and while that is freed.
        let is_unexplained = |held: &_| !self.reader.processes.unexplained(command_pid, held).is_empty();
        if is_unexplained(&held) && !self.memory.is_mapped_elsewhere() {
            let since = Instant::now();
            while is_unexplained(&held) && since.elapsed() < TEARDOWN_GRACE {
                std::thread::sleep(PAUSE);
                held.retain(|&lease| self.memory.is_held(lease));
            }
        }
        Ok(held)
    }
}
