//! Running commands to their end under a recorder, in any mode.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use super::collector::Collector;
use super::kernel_tracer::KernelTracer;
use super::mode::{Mode, Recorder};
use super::schedule::Plan;
use crate::collect::assemble::Draft;
use crate::collect::source::builtin::{self, Setup};
use crate::profile::{Metric, Moment, Snapshot, Source, Status};
use crate::support::io::child::{Ended, Settings, copy_of};

/// A backend that is ready to trace commands, several at a time.
pub struct Tracer<'a> {
    mode: Mode<'a>,
    started: Started<'a>,
    /// Record `malloc` even in a program that has a `LockedAllocator`.
    force_malloc: bool,
    /// When to take snapshots of each recording. The perf backend has its events only afterwards.
    plan: Option<Plan>,
}

enum Started<'a> {
    Builtin(Setup<'a>),
    Kernel(KernelTracer),
}

impl<'a> Tracer<'a> {
    /// `binaries` are the executables that will be run, for the backends that attach to files.
    pub fn start(
        mode: Mode<'a>,
        binaries: &[PathBuf],
        force_malloc: bool,
        plan: Option<Plan>,
    ) -> Result<Self> {
        let binaries = if force_malloc { &[] } else { binaries };
        let started = match mode.recorder() {
            Recorder::Builtin(setup) => Started::Builtin(setup),
            Recorder::Kernel(method, sample) => {
                Started::Kernel(KernelTracer::start(method, binaries, sample)?)
            }
        };
        Ok(Self { mode, started, force_malloc, plan })
    }

    pub fn source(&self) -> Source {
        self.mode.source()
    }

    /// Runs `command` to its end, with its threads and child processes. Under `--inspect` and `--guard`
    /// a test may be run a second time, so `new_collector` makes a collector for each run.
    pub fn trace<'s>(
        &self,
        new_collector: impl Fn() -> Collector<'s>,
        mut command: Command,
        settings: Settings,
    ) -> Result<(Draft, Ended)> {
        let new_collector = || {
            let mut collector = new_collector();
            self.plan.iter().for_each(|plan| collector.follow(plan.clone(), self.mode.sight()));
            collector
        };
        if self.force_malloc {
            builtin::shim::force_malloc(&mut command);
        }
        let setup = match &self.started {
            Started::Builtin(setup) => *setup,
            Started::Kernel(kernel) => {
                let mut collector = new_collector();
                let (trace, ended) = kernel.trace(command, settings, &mut collector)?;
                return Ok((collector.finish(&trace), ended));
            }
        };
        let run = |setup: Setup, command| {
            let mut collector = new_collector();
            collector.prepare(setup, matches!(settings, Settings::Foreground))?;
            let (trace, ended) =
                builtin::record(setup, command, settings, &mut collector, Collector::attend)?;
            Ok((collector.finish(&trace), ended))
        };
        let may_run_again = matches!(setup, Setup::Inspect { .. } | Setup::Guard { .. });
        let again = may_run_again.then(|| copy_of(&command));
        let (mut draft, ended) = run(setup, command)?;
        // The shim sees only the files that are opened through libc.
        draft.leaves_files_alone &= !ended.wrote_to_disk;
        let Some(again) = again else { return Ok((draft, ended)) };
        let run_again = |setup: Setup| run(setup, again);
        match (setup, settings) {
            (Setup::Inspect { .. }, Settings::Test { .. }) => {
                add_holders_at_peak(&mut draft, &ended, run_again)?
            }
            (Setup::Guard { .. }, Settings::Test { .. }) => add_writers(&mut draft, run_again)?,
            _ => {}
        }
        Ok((draft, ended))
    }
}

/// The moment of a test's peak is known only afterwards, so the test is run again and scanned there.
fn add_holders_at_peak(
    draft: &mut Draft,
    ended: &Ended,
    run: impl FnOnce(Setup) -> Result<(Draft, Ended)>,
) -> Result<()> {
    let Some(at) = draft.own_entry(ended.pid).filter(|_| Status::of(ended) == Status::Passed) else {
        return Ok(());
    };
    let test = &mut draft.profile.tests[at];
    if test.value(Metric::Peak) == Some(0) {
        test.snapshots.push(Snapshot::empty(Moment::Peak));
    } else if let peak @ Some(_) = draft.peak_allocations[at].filter(|_| test.coverage.contents) {
        let (again, ended) = run(Setup::Inspect { peak })?;
        if let Some(from) = again.own_entry(ended.pid) {
            draft.profile.take_peak(at, again.profile, from);
        }
    }
    Ok(())
}

/// A test that damaged blocks is run again with those blocks protected, to learn which lines write to them.
fn add_writers(draft: &mut Draft, run: impl FnOnce(Setup) -> Result<(Draft, Ended)>) -> Result<()> {
    let keys = draft.profile.keys_to_protect();
    if !keys.is_empty() {
        draft.take_writers(run(Setup::Guard { protect: &keys })?.0);
    }
    Ok(())
}
