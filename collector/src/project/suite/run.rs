//! Running tests in parallel, one process each. That is what makes a test's threads, thread pools
//! and lazy statics its own.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::ProgressBar;

use super::case::Plan;
use super::entries::{Recorded, Recorder};
use super::nextest::{self, Turn};
use super::queue::Queue;
use super::slow_tests::SlowTests;
use super::{Case, Filter, Part, Suite, failures};
use crate::collect::symbolize::{Shelf, Symbols};
use crate::collect::{Draft, Mode, Tracer};
use crate::profile::{Partition, Profile, Quality, Test};
use crate::report::select::qualified_label;
use crate::support::io::{interrupt, terminal};
use crate::support::locked;

/// A run of up to this many test binaries keeps their debug info, since reruns of a few tests come in series.
const KEPT_BINARIES: usize = 8;
/// Each job needs a fork server of its own, and starting one costs what this many tests save.
const TESTS_PER_SERVER: usize = 3;

#[derive(Clone, Copy, Debug)]
pub struct RunOptions {
    pub mode: Mode<'static>,
    pub jobs: usize,
    pub timeout: Duration,
    /// Record `malloc` even in binaries that have a `LockedAllocator`.
    pub force_malloc: bool,
    /// Print the output of each test that fails. That is done for the run that the user asked for, and no other.
    pub shows_failures: bool,
    /// With those, print that of each test that passes.
    pub shows_output: bool,
}

impl Suite {
    /// The tests must have been listed.
    fn symbols(&self) -> &Symbols {
        let cases = self.binaries.iter().filter_map(|binary| binary.cases.get()).flatten();
        self.symbols
            .get_or_init(|| Symbols::for_suite(&self.root, self.compiled.clone(), cases.map(|it| &it.key)))
    }

    /// Lists and runs the selected tests. The profile says how they were selected.
    pub fn run_selected(&self, filter: &Filter, part: Option<Part>, options: RunOptions) -> Result<Profile> {
        let cases = self.list(filter, part)?;
        let mut profile = self.run(&cases, options)?;
        let has_all = cases.iter().all(|case| profile.position(&case.key).is_some());
        profile.recording.unfiltered = !self.is_narrowed && !filter.narrows() && has_all;
        let part = part.or_else(|| self.nextest.as_ref()?.partition());
        profile.recording.partition = part.filter(|part| part.of > 1).map(|part| Partition {
            parts: [part.number].into(),
            of: part.of,
            is_merged: false,
        });
        Ok(profile)
    }

    /// Runs some of the tests that [`Suite::list`] gave.
    pub fn run<'c>(&self, cases: &'c [Case], options: RunOptions) -> Result<Profile> {
        let mut all = Draft::default();
        all.profile.tests.extend(cases.iter().filter_map(|case| settled_entry(case, options)));
        let mut cases: Vec<&Case> = cases.iter().filter(|case| case.run().is_some()).collect();
        let mut remaining: BTreeMap<PathBuf, usize> = BTreeMap::new();
        for run in cases.iter().filter_map(|case| case.run()) {
            *remaining.entry(run.launch.program.clone()).or_default() += 1;
        }
        let paths: Vec<_> = remaining.keys().cloned().collect();
        let tracer = Tracer::start(options.mode, &paths, options.force_malloc, None)?;
        let symbols = self.symbols();
        all.profile.recording.source = tracer.source();
        all.profile.recording.build = Some(self.build.clone());
        all.profile.recording.quality = Quality::EXACT;

        // Under nextest each test has an environment of its own, so none can be forked from another's server.
        let has_many = |count: usize| count >= TESTS_PER_SERVER * options.jobs && self.nextest.is_none();
        let with_many_tests = remaining.iter().filter(|&(_, &count)| has_many(count));
        let with_many_tests = &with_many_tests.map(|(program, _)| program.clone()).collect();
        let shelves = &paths.iter().map(|program| (program.clone(), Shelf::default())).collect();
        let recorder = Recorder {
            tracer: &tracer,
            symbols,
            shelves,
            timeout: options.timeout,
            with_many_tests,
            on_behalf_of: None,
        };
        let (mut failed, mut failed_keys) = (Vec::new(), BTreeSet::new());
        let take = |case: &'c Case, recorded: Recorded| {
            if recorded.status.is_failure() || failed_keys.contains(&case.key) {
                failed_keys.insert(&case.key);
                failed.push((case, recorded));
            } else {
                all.absorb(recorded.draft);
            }
            let Some(program) = case.run().map(|run| &run.launch.program) else { return };
            let count = remaining.entry(program.clone()).or_default();
            *count = count.saturating_sub(1);
            if *count == 0 {
                recorder.shelves.get(program).into_iter().for_each(|shelf| locked(shelf).clear());
            }
            if *count == 0 && paths.len() > KEPT_BINARIES {
                symbols.forget(program);
            }
        };
        let turn =
            if options.shows_failures { Turn::First } else { Turn::Further { is_serial: options.jobs == 1 } };
        let retries = if let Some(nextest) = &self.nextest {
            nextest.record_all(&self.binaries, &cases, turn, &recorder, take)?;
            nextest::join(failed)
        } else {
            self.record_all(&mut cases, options, &recorder, take)?;
            failed.sort_by_key(|(case, _)| &case.key);
            failures::Retries::of(failed, options.jobs.min(cases.len()) > 1, &recorder)?
        };
        retries.passed.into_iter().for_each(|it| all.absorb(it));
        let mut causes = failures::Causes::new(options.timeout);
        for (case, mut recorded) in retries.failures {
            match self.nextest {
                None if options.shows_failures => causes.show(case, &mut recorded)?,
                // nextest has shown the other failures. It had stopped listening to this one.
                Some(_) if options.shows_failures && recorded.ended.timed_out => {
                    terminal::error(format_args!(
                        "nextest stopped {}, whose output was:",
                        qualified_label(&case.key)
                    ));
                    terminal::relay(&recorded.ended.output);
                }
                _ => {}
            }
            all.absorb(recorded.draft);
        }
        if self.nextest.is_some() {
            let ignored = nextest::ignored(&cases, &all.profile, turn);
            all.profile.tests.extend(ignored);
        }
        let mut profile = all.into_profile(Some(symbols));
        if !retries.first_runs.profile.tests.is_empty() {
            profile.add_failed_runs(retries.first_runs.into_profile(Some(symbols)));
        }
        Ok(profile)
    }

    /// Records the cases in parallel, the slow ones first, and shows the progress.
    fn record_all<'c>(
        &self,
        cases: &mut [&'c Case],
        options: RunOptions,
        recorder: &Recorder,
        mut take: impl FnMut(&'c Case, Recorded),
    ) -> Result<()> {
        let mut slow = SlowTests::read(&self.target_dir);
        // One at a time, tests may count on the order of their names, as under libtest.
        let slow_count = if options.jobs > 1 { slow.put_first(cases) } else { 0 };
        let (urgent, rest) = cases.split_at(slow_count);
        let queue = Queue::new(urgent, rest, |a, b| a.key.of_binary() == b.key.of_binary());
        let progress =
            if self.is_quiet { ProgressBar::hidden() } else { terminal::progress("Profiling", cases.len())? };
        in_parallel(queue, options.jobs.min(cases.len()), recorder, |case, recorded, time| {
            slow.note(&case.key, time);
            progress.set_message(case.key.name.clone());
            progress.inc(1);
            if options.shows_failures && options.shows_output && !recorded.status.is_failure() {
                progress.suspend(|| terminal::relay(&recorded.ended.output));
            }
            take(case, recorded);
        })?;
        progress.finish_and_clear();
        slow.save();
        Ok(())
    }
}

/// The entry of a test that has nothing to run.
fn settled_entry(case: &Case, options: RunOptions) -> Option<Test> {
    let Plan::Settled { status, note, output } = &case.plan else { return None };
    let notes = note.iter().cloned().collect();
    let mut test = Test { key: case.key.clone(), status: Some(*status), notes, ..Test::default() };
    if status.is_failure() {
        test.quality.complete = Some(false);
        if options.shows_failures {
            terminal::error(format_args!("{} {}", qualified_label(&case.key), status.name()));
            terminal::relay(output.as_bytes());
        }
    }
    Some(test)
}

/// Records `jobs` cases at a time. `take` is given each on this thread, with the time that it took.
fn in_parallel<'a>(
    queue: Queue<&'a Case>,
    jobs: usize,
    recorder: &Recorder,
    mut take: impl FnMut(&'a Case, Recorded, Duration),
) -> Result<()> {
    let has_failed = AtomicBool::new(false);
    let (sender, results) = mpsc::channel();
    std::thread::scope(|scope| {
        for (job, sender) in vec![sender; jobs].into_iter().enumerate() {
            let (queue, has_failed) = (&queue, &has_failed);
            scope.spawn(move || {
                let is_wanted = |_: &&Case| !has_failed.load(Relaxed) && !interrupt::requested();
                while let Some(case) = queue.take(job).filter(is_wanted) {
                    let start = Instant::now();
                    let result = recorder.case(case);
                    has_failed.fetch_or(result.is_err(), Relaxed);
                    let _ = sender.send((case, result, start.elapsed()));
                }
            });
        }
        results.into_iter().try_for_each(|(case, result, time)| {
            let recorded = result?;
            interrupt::check()?;
            recorded.into_iter().for_each(|recorded| take(case, recorded, time));
            anyhow::Ok(())
        })
    })?;
    interrupt::check()
}
