//! Retries tests that fail in a process of their own but may pass under `cargo test`, where tests share one.
//!
//! Each retry comes closer to `cargo test`: first with no other test running, then with the binary's other
//! tests in one process, and last without the recorder, which yields no figures but names the cause.
//!
//! A retry never erases evidence. A crash or a heap error stands, the figures of the run that failed are kept,
//! and a test counts as passed only if our way of running it can explain the failure.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use super::case::Run;
use super::entries::{Recorded, Recorder};
use super::harness::Harness;
use super::{Case, untraced};
use crate::collect::Draft;
use crate::profile::Status;
use crate::report::select::qualified_label;
use crate::support::elf::Elf;
use crate::support::io::{interrupt, terminal};

const PASSED_ALONE: &str = "It failed beside other tests and passed when run again alone.";
const PASSES_AT_TIMES: &str = "It is flaky: it passed when run again in the same way. It may depend on chance, or on \
    what an earlier run left on disk.";
const PASSES_UNRECORDED: &str = "It passed without the recorder. It may depend on its speed, on its environment \
    (LD_PRELOAD, RUST_BACKTRACE=0), or on chance.";
const PASSES_WHOLE: &str = "Its harness passed when it ran every case in one process. So this case needs another \
    to run first, or the harness cannot run it by `--exact NAME`.";
const NAMES_TARGET_FOLDER: &str = "Its binary names target/debug or target/release, and alloc-flame builds in a \
    folder of its own. If it runs a program from there, use env!(\"CARGO_BIN_EXE_name\"), or run `cargo build` first.";

pub type Failure<'a> = (&'a Case, Recorded);

fn labels<'a>(keys: impl Iterator<Item = &'a crate::profile::TestKey>) -> Option<String> {
    keys.map(qualified_label).reduce(|list, label| format!("{list}, {label}"))
}

/// The tests that failed at first, sorted by what came of running them again.
#[derive(Default)]
pub struct Retries<'a> {
    /// The tests that still count as failed.
    pub failures: Vec<Failure<'a>>,
    /// The recordings in which the others passed.
    pub passed: Vec<Draft>,
    /// The first runs of those that passed.
    pub first_runs: Draft,
}

/// A crash or heap error stands, and a test that is flaky by itself would pass for the wrong reason.
fn may_be_excused(recorded: &Recorded) -> bool {
    !recorded.has_fault() && !recorded.draft.profile.tests.iter().any(|test| test.flaky)
}

fn mark_flaky(recorded: &mut Recorded) {
    recorded.add_note(PASSES_AT_TIMES);
    recorded.draft.profile.tests.iter_mut().for_each(|test| test.flaky = true);
}

/// Runs a failed test by itself, and returns the recording if it passes. A run with a crash or a heap error
/// takes the place of `first`.
fn pass_alone(case: &Case, first: &mut Recorded, recorder: &Recorder) -> Result<Option<Recorded>> {
    let again = recorder.case(case)?;
    interrupt::check()?;
    Ok(match again {
        Some(again) if again.status.is_failure() && again.has_fault() => {
            *first = again;
            None
        }
        again => again.filter(|again| again.status == Status::Passed),
    })
}

impl<'a> Retries<'a> {
    /// `was_crowded` says that the first runs were side by side with other tests.
    pub fn of(failures: Vec<Failure<'a>>, was_crowded: bool, recorder: &Recorder) -> Result<Self> {
        let mut retries = Self { failures, ..Self::default() };
        retries.run_alone(was_crowded, recorder)?;
        retries.run_together(recorder)?;
        Ok(retries)
    }

    /// Reruns each failure with no other test running. Tests often take turns at a file or a port through a
    /// lock in a static, which works only within one process.
    fn run_alone(&mut self, was_crowded: bool, recorder: &Recorder) -> Result<()> {
        let mut keys = Vec::new();
        for (case, mut first) in std::mem::take(&mut self.failures) {
            let is_worth_it = may_be_excused(&first) && (was_crowded || first.status != Status::TimedOut);
            match if is_worth_it { pass_alone(case, &mut first, recorder)? } else { None } {
                Some(mut again) if was_crowded => {
                    again.add_note(PASSED_ALONE);
                    self.passed.push(again.draft);
                    self.first_runs.absorb(first.draft);
                    keys.push(&case.key);
                    continue;
                }
                Some(_) => mark_flaky(&mut first),
                None => {}
            }
            self.failures.push((case, first));
        }
        if let Some(labels) = labels(keys.into_iter()) {
            terminal::warn(format_args!(
                "failed side by side, and passed when run again alone: {labels}. Each test has its own process, \
                 so a lock or counter in a static does not keep them apart; --jobs 1 does"
            ));
        }
        Ok(())
    }

    /// The libtest binaries that may pass when run whole, each with its tests that failed.
    fn binaries_to_run_whole(&self) -> Vec<(&'a Run, Vec<&'a Case>)> {
        let mut by_program: BTreeMap<_, (&Run, Vec<&Case>)> = BTreeMap::new();
        for &(case, _) in self.failures.iter().filter(|(_, recorded)| may_be_excused(recorded)) {
            if let Some(run) = case.run().filter(|run| run.harness == Harness::Libtest) {
                by_program.entry(&run.launch.program).or_insert((run, Vec::new())).1.push(case);
            }
        }
        // A binary with a test that timed out is skipped, since that test would hang the whole run.
        for (case, _) in self.failures.iter().filter(|(_, recorded)| recorded.status == Status::TimedOut) {
            case.run().and_then(|run| by_program.remove(&run.launch.program));
        }
        by_program.into_values().collect()
    }

    /// Runs each libtest binary with failures once as a whole. A process of its own is the cause only if a
    /// test that passes there fails again by itself afterwards.
    fn run_together(&mut self, recorder: &Recorder) -> Result<()> {
        let mut keys = Vec::new();
        for (run, cases) in self.binaries_to_run_whole() {
            let mut draft = recorder.together(run, &cases)?;
            interrupt::check()?;
            for (case, mut first) in std::mem::take(&mut self.failures) {
                if draft.profile.tests.iter().any(|test| test.key == case.key) {
                    if pass_alone(case, &mut first, recorder)?.is_some() {
                        mark_flaky(&mut first);
                    } else if may_be_excused(&first) {
                        self.first_runs.absorb(first.draft);
                        keys.push(&case.key);
                        continue;
                    }
                    draft.profile.tests.retain(|test| test.key != case.key);
                }
                self.failures.push((case, first));
            }
            self.passed.extend((!draft.profile.tests.is_empty()).then_some(draft));
        }
        if let Some(labels) = labels(keys.into_iter()) {
            terminal::warn(format_args!(
                "failed in a process of its own, and passed when the whole binary ran in one: {labels}. Such a test \
                 needs another to run first, reads the command line, or needs its output captured"
            ));
        }
        Ok(())
    }
}

/// Looks for a cause of a failure that lies outside the test itself.
pub struct Causes {
    timeout: Duration,
    /// Caches, for each program, whether it passes when all its cases run in one process.
    passes_whole: BTreeMap<PathBuf, bool>,
}

impl Causes {
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, passes_whole: BTreeMap::new() }
    }

    fn passes_unrecorded(&self, run: &Run, arguments: &[String]) -> Result<bool> {
        let mut command = run.harness.command(&run.launch);
        run.launch.allow_backtraces(command.args(arguments));
        let ended = untraced::run(command, self.timeout).ok().flatten();
        interrupt::check()?;
        Ok(ended.is_some_and(|ended| ended.exit.success() != run.must_fail))
    }

    /// Whether a harness other than libtest passes when run whole. [`Retries`] has already tried
    /// libtest.
    fn passes_whole(&mut self, run: &Run) -> Result<bool> {
        if run.harness == Harness::Libtest || run.arguments.is_empty() {
            return Ok(false);
        } else if let Some(&known) = self.passes_whole.get(&run.launch.program) {
            return Ok(known);
        }
        let passes = self.passes_unrecorded(run, &run.filter)?;
        self.passes_whole.insert(run.launch.program.clone(), passes);
        Ok(passes)
    }

    fn of(&mut self, run: &Run) -> Result<Option<&'static str>> {
        let names_target_folder = || {
            let folders = ["target/debug", "target/release"];
            Elf::open(&run.launch.program)
                .is_ok_and(|elf| folders.iter().any(|it| elf.section_holds(".rodata", it)))
        };
        Ok(if self.passes_unrecorded(run, &run.arguments)? {
            Some(PASSES_UNRECORDED)
        } else if self.passes_whole(run)? {
            Some(PASSES_WHOLE)
        } else {
            names_target_folder().then_some(NAMES_TARGET_FOLDER)
        })
    }

    /// Prints a failure with the test's output, and any such cause.
    pub fn show(&mut self, case: &Case, recorded: &mut Recorded) -> Result<()> {
        let how = if recorded.ended.timed_out {
            format!("no end after {:?}; see --timeout", self.timeout)
        } else if recorded.ended.exit.success() {
            "it should have panicked".to_owned()
        } else {
            recorded.ended.exit.to_string()
        };
        let label = qualified_label(&case.key);
        terminal::error(format_args!("{label} {} ({how})", recorded.status.name()));
        terminal::relay(&recorded.ended.output);
        if recorded.draft.profile.tests.iter().any(|test| test.flaky) {
            terminal::warn(format_args!("{label} failed. {PASSES_AT_TIMES}"));
        } else if let Some(run) = case.run().filter(|_| !recorded.ended.timed_out)
            && let Some(cause) = self.of(run)?
        {
            recorded.add_note(cause);
            terminal::warn(format_args!("{label} failed. {cause}"));
        }
        Ok(())
    }
}
