//! Running tests in parallel, one process each. That is what makes a test's threads, thread pools
//! and lazy statics its own.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};

use super::{Case, Filter, Part, Suite, beside, children};
use crate::collect::symbolize::Symbols;
use crate::collect::{Backend, Collected, Role, Tracer, doubts_name, unseen_entries};
use crate::profile::{Partition, Profile, Quality, Status, Test};
use crate::report::select::qualified_label;
use crate::support::io::child::{Ended, Settings};
use crate::support::io::{interrupt, terminal};

#[derive(Clone, Copy, Debug)]
pub struct RunOptions {
    pub backend: Backend,
    pub jobs: usize,
    pub timeout: Duration,
    /// Record `malloc` even in binaries that have a `LockedAllocator`.
    pub force_malloc: bool,
    /// Print the output of each test that fails.
    pub shows_failures: bool,
}

impl Suite {
    /// Lists and runs the selected tests. The profile says how they were selected.
    pub fn run_selected(&self, filter: &Filter, part: Option<Part>, options: RunOptions) -> Result<Profile> {
        let mut profile = self.run(&self.list(filter, part)?, options)?;
        profile.recording.unfiltered = !self.is_narrowed && !filter.narrows();
        profile.recording.partition = part
            .filter(|part| part.of > 1)
            .map(|part| Partition { parts: [part.number].into(), of: part.of });
        Ok(profile)
    }

    /// Runs some of the tests that [`Suite::list`] gave.
    pub fn run(&self, cases: &[Case], options: RunOptions) -> Result<Profile> {
        let paths: Vec<_> = self.binaries.iter().map(|binary| binary.path().to_owned()).collect();
        let tracer = Tracer::start(options.backend, &paths, options.force_malloc)?;
        let symbols = Symbols::for_workspace(&self.root);
        let mut all = Collected::default();
        all.profile.recording.source = tracer.source();
        all.profile.recording.build = Some(self.build.clone());
        all.profile.recording.quality = Quality::EXACT;

        let (ignored, cases): (Vec<&Case>, Vec<&Case>) = cases.iter().partition(|case| case.is_ignored);
        let ignored = ignored.into_iter().map(|case| Test {
            key: case.key.clone(),
            status: Some(Status::Ignored),
            ..Test::default()
        });
        all.profile.tests.extend(ignored);
        let mut remaining = vec![0_usize; paths.len()];
        cases.iter().for_each(|case| remaining[case.binary] += 1);

        let progress = ProgressBar::new(cases.len() as u64);
        progress.set_style(
            ProgressStyle::with_template("Profiling [{bar:30}] {pos}/{len} {wide_msg}")?
                .progress_chars("=> "),
        );
        let (next, has_failed) = (AtomicUsize::new(0), AtomicBool::new(false));
        let (sender, results) = mpsc::channel();
        std::thread::scope(|scope| {
            for sender in vec![sender; options.jobs.min(cases.len())] {
                let (cases, next, has_failed, tracer, symbols) =
                    (&cases, &next, &has_failed, &tracer, &symbols);
                scope.spawn(move || {
                    let is_wanted = |_: &&&Case| !has_failed.load(Relaxed) && !interrupt::requested();
                    while let Some(&case) = cases.get(next.fetch_add(1, Relaxed)).filter(is_wanted) {
                        let result = self.run_case(case, options, tracer, symbols);
                        has_failed.fetch_or(result.is_err(), Relaxed);
                        let _ = sender.send((case, result));
                    }
                });
            }
            results.into_iter().try_for_each(|(case, result)| {
                let (collected, ended) = result?;
                interrupt::check()?;
                if Status::of(&ended).is_failure() && options.shows_failures {
                    progress.suspend(|| show_failure(case, &ended, options.timeout));
                }
                progress.set_message(case.key.name.clone());
                progress.inc(1);
                all.absorb(collected);
                remaining[case.binary] -= 1;
                if remaining[case.binary] == 0 {
                    symbols.forget(&paths[case.binary]);
                }
                anyhow::Ok(())
            })
        })?;
        progress.finish_and_clear();
        interrupt::check()?;
        Ok(all.into_profile())
    }

    fn run_case(
        &self,
        case: &Case,
        options: RunOptions,
        tracer: &Tracer,
        symbols: &Symbols,
    ) -> Result<(Collected, Ended)> {
        let binary = &self.binaries[case.binary];
        let mut command = binary.launch.command();
        if binary.is_libtest {
            // Capturing output allocates, and so does counting the cores.
            command.args(["--exact", &case.key.name, "--nocapture", "--include-ignored", "--test-threads=1"]);
        }
        let (mut collected, ended) =
            tracer.trace(command, Settings::Test { timeout: options.timeout }, symbols)?;

        let wanted = (if binary.is_libtest { Role::Test } else { Role::Program }, Some(ended.pid));
        let mut others = std::mem::take(&mut collected.profile.tests);
        let mut roles = std::mem::take(&mut collected.roles);
        let found = roles.iter().position(|&role| role == wanted);
        let mut test = found.map_or_else(Test::default, |index| {
            roles.remove(index);
            others.remove(index)
        });
        if found.is_none() {
            let never_started = collected.saw_a_process && Status::of(&ended).is_failure();
            test.make_unknown(never_started.then(|| "The process ended before the test started.".to_owned()));
        }
        let mut beside: Vec<_> = roles.into_iter().map(|(role, _)| role).zip(others).collect();
        let unseen = std::mem::take(&mut collected.unseen);
        beside.extend(unseen_entries(&unseen).into_iter().map(|entry| (Role::Program, entry)));
        beside::account_for(&mut test, &case.key.name, binary.path(), &beside);
        (test.key, test.status) = (case.key.clone(), Some(Status::of(&ended)));
        test.notes.retain(|note| !doubts_name(note));
        let mut entries = children::entries(&test, binary.path(), beside);
        entries.push(test);
        collected.profile.recording.quality.cut_stacks = entries.iter().map(|it| it.quality.cut_stacks).sum();
        collected.profile.tests = entries;
        Ok((collected, ended))
    }
}

fn show_failure(case: &Case, ended: &Ended, timeout: Duration) {
    let how = if ended.timed_out {
        format!("no end after {timeout:?}; see --timeout")
    } else {
        ended.exit.to_string()
    };
    terminal::error(format_args!("{} {} ({how})", qualified_label(&case.key), Status::of(ended).name()));
    terminal::relay(&ended.output);
}
