//! Recording one test's process, and making its entries out of all that the recording holds.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use rustix::process::Pid;

use super::case::Run;
use super::harness::{CasesRun, Harness};
use super::{Case, beside, children};
use crate::collect::symbolize::{Shelf, Symbols};
use crate::collect::{Collector, Draft, Tracer, sum_of_processes, unseen_entries};
use crate::profile::{Metric, Note, NoteKind, Role, Site, Status, Test};
use crate::support::io::child::{Ended, Settings};
use crate::support::text::counted;
use crate::support::toolchain::paths::without_cargo_hash;
use crate::support::toolchain::stdlib;

const WITH_HARNESS: &str = "These figures include the calls of its harness.";
const NEVER_STARTED: &str = "Its start was never seen, and its harness did not say that it ran.";
const SHARED_PROCESS: &str = "It failed in a process of its own. These figures are from one that it shared with its \
    binary's other tests, so they lack what an earlier test set up for it.";

pub struct Recorded {
    /// The test's own entry is the last.
    pub draft: Draft,
    pub ended: Ended,
    pub status: Status,
}

impl Recorded {
    /// Whether the run crashed or had a heap error, which no later run can make up for.
    pub fn has_fault(&self) -> bool {
        self.status == Status::Crashed || self.draft.profile.tests.iter().any(|test| !test.errors.is_empty())
    }

    pub fn add_note(&mut self, note: &str) {
        self.draft.profile.tests.last_mut().into_iter().for_each(|test| test.notes.push(Note::remark(note)));
    }
}

fn name_of(path: &std::ffi::OsStr) -> String {
    let name = std::path::Path::new(path).file_name().unwrap_or_default();
    without_cargo_hash(&name.to_string_lossy()).to_owned()
}

fn status(run: &Run, ended: &Ended) -> Status {
    match Status::of(ended) {
        Status::Passed if run.must_fail => Status::Failed,
        Status::Failed | Status::Crashed if run.must_fail => Status::Passed,
        status => status,
    }
}

/// Whether a test that changes files aborted because a destructor panicked. That is how a test ends whose
/// temporary folder another test has removed, so it is a failure and not a crash.
fn failed_to_clean_up(test: &Test, draft: &Draft, ended: &Ended) -> bool {
    let has = |site: &Site, is_wanted: fn(&str) -> bool| {
        let stacks = &draft.profile.stacks;
        stacks.frame_ids(site.stack).into_iter().any(|id| is_wanted(&stacks.frame(id).function))
    };
    ended.exit.signal() == Some(libc::SIGABRT)
        && !draft.leaves_files_alone
        && test
            .sites
            .iter()
            .any(|site| has(site, stdlib::calls_panic_hook) && has(site, stdlib::drops_a_value))
}

/// Takes the test's entry out of the recording, and returns it with those that ran beside it.
fn take_entries(run: &Run, draft: &mut Draft, ended: &Ended) -> (Option<Test>, Vec<Test>) {
    let (program, runner) = (name_of(run.launch.program.as_os_str()), run.launch.runner.first());
    let pids = std::mem::take(&mut draft.pids).into_iter();
    let mut all: Vec<_> = pids.zip(std::mem::take(&mut draft.profile.tests)).collect();
    let is_of = |entry: &Test, name: &str| entry.key.binary.as_deref() == Some(name);
    // A runner may start the binary as its child, and in another namespace.
    let pid = match runner {
        Some(_) => all.iter().find(|(_, entry)| is_of(entry, &program)).and_then(|(pid, _)| *pid),
        None => Some(ended.pid),
    };
    if runner.is_some() {
        let start = all.iter().position(|(_, entry)| is_of(entry, &program)).unwrap_or(0);
        all.drain(..start);
        all.retain(|(of, entry)| *of != Some(ended.pid) || is_of(entry, &program));
    }
    let is_wanted =
        |role: Role| if run.harness == Harness::Libtest { role == Role::Test } else { role.is_process() };
    let test = match all.iter().position(|(of, entry)| pid.is_some() && *of == pid && is_wanted(entry.role)) {
        Some(index) => Some(all.remove(index).1),
        // A doctest with `test_harness` has libtest's tests in it.
        None if run.body.is_some() => sum_of_processes(
            all.extract_if(.., |(of, entry)| *of == pid && entry.role == Role::Test).map(|it| it.1).collect(),
        ),
        None => None,
    };
    let mut unseen = unseen_entries(&std::mem::take(&mut draft.unseen));
    unseen.retain(|entry| runner.is_none_or(|runner| !is_of(entry, &name_of(runner))));
    (test, all.into_iter().map(|(_, entry)| entry).chain(unseen).collect())
}

/// Why the recording has no entry for the test, as far as that is known.
fn cause_of_absence(run: &Run, draft: &Draft, ended: &Ended, beside: &[Test]) -> Option<String> {
    let program = name_of(run.launch.program.as_os_str());
    let is_failure = Status::of(ended).is_failure();
    let Some(runner) = run.launch.runner_text() else {
        return (draft.saw_a_process && is_failure)
            .then(|| "The process ended before the test started.".to_owned());
    };
    let unseen = beside.iter().find(|entry| entry.key.binary.as_ref() == Some(&program));
    let cause = match unseen.filter(|entry| !entry.notes.is_empty()) {
        Some(entry) => Note::join(&entry.notes),
        None if is_failure => "The process ended before the test started.".to_owned(),
        None => "The recorder cannot follow it into an emulator, a container or another machine.".to_owned(),
    };
    Some(format!("It ran through the project's runner `{runner}`. {cause}"))
}

pub struct Recorder<'a> {
    pub tracer: &'a Tracer<'a>,
    pub symbols: &'a Symbols,
    /// One for each program.
    pub shelves: &'a BTreeMap<PathBuf, Shelf>,
    pub timeout: Duration,
    /// The programs that have enough tests to run for a fork server to pay off.
    pub with_many_tests: &'a BTreeSet<PathBuf>,
    /// A process that stands for the test. The test is stopped if that is.
    pub on_behalf_of: Option<Pid>,
}

impl Recorder<'_> {
    /// `None` if the case has nothing to run.
    pub fn case(&self, case: &Case) -> Result<Option<Recorded>> {
        let (Some(run), &Self { tracer, symbols, timeout, on_behalf_of, .. }) = (case.run(), self) else {
            return Ok(None);
        };
        let path = &run.launch.program;
        let is_one_of_many = run.launch.runner.is_empty() && self.with_many_tests.contains(path);
        let collector = || {
            let mut collector = match self.shelves.get(path) {
                Some(shelf) => Collector::for_test(tracer.source(), symbols, shelf),
                None => Collector::new(tracer.source(), symbols, None),
            };
            if run.harness.shows_its_case() {
                collector.keep_to_case_of(path);
            }
            collector
        };
        let (mut draft, ended) = tracer.trace(
            collector,
            run.command(),
            Settings::Test { timeout, is_one_of_many, on_behalf_of },
        )?;

        let (found, mut beside) = take_entries(run, &mut draft, &ended);
        let mut test = match found {
            Some(test) => beside::with_other_processes(test, &case.key.name, path, &mut beside),
            None => {
                let mut test = Test::default();
                test.make_unknown(cause_of_absence(run, &draft, &ended, &beside).map(Note::remark));
                test
            }
        };
        beside::account_for(&mut test, path, &beside);
        test.notes.retain(|note| note.kind != NoteKind::UncertainName);
        if run.harness == Harness::Custom && test.coverage.calls {
            test.notes.push(Note::remark(WITH_HARNESS));
        }
        let mut status = match status(run, &ended) {
            Status::Crashed if failed_to_clean_up(&test, &draft, &ended) => Status::Failed,
            status => status,
        };
        match run.harness.cases_run(&ended.output) {
            _ if status != Status::Passed => {}
            CasesRun::Untold if test.value(Metric::Calls) == Some(0) => test.make_unknown([Note::remark(NEVER_STARTED)]),
            CasesRun::One | CasesRun::Untold => {}
            CasesRun::Ignored => (test, beside, status) = (Test::default(), Vec::new(), Status::Ignored),
            CasesRun::Other(count) => test.make_unknown([Note::remark(format!(
                "Asked for this one, its harness ran {}; it must select by `--exact NAME`, and each name must be unique and the same in every run.",
                counted(count as u64, "case")
            ))]),
        }
        (test.key, test.role, test.status, test.body) =
            (case.key.clone(), Role::Test, Some(status), run.body);

        // What is no entry of its own still answers to the test for its errors.
        for other in beside.iter_mut().filter(|other| children::command_of(other, path).is_none()) {
            test.errors.append(&mut other.errors);
        }
        let mut entries = children::entries(&test, path, beside);
        entries.push(test);
        entries.iter_mut().for_each(|entry| entry.changes_files = !draft.leaves_files_alone);
        draft.profile.recording.quality.cut_stacks = entries.iter().map(|it| it.quality.cut_stacks).sum();
        draft.profile.tests = entries;
        Ok(Some(Recorded { draft, ended, status }))
    }

    /// Runs all that is selected of a libtest binary in one process. The entries are those of `cases` that passed.
    pub fn together(&self, run: &Run, cases: &[&Case]) -> Result<Draft> {
        let (path, mut command) = (&run.launch.program, run.launch.command());
        // In turn, so that a lazy static goes to the same test in every run.
        command.args(&*run.filter).env("RUST_TEST_THREADS", "1");
        let (mut draft, ended) = self.tracer.trace(
            || Collector::new(self.tracer.source(), self.symbols, None),
            command,
            Settings::Test { timeout: self.timeout, is_one_of_many: false, on_behalf_of: None },
        )?;
        let output = String::from_utf8_lossy(&ended.output);
        let has_passed = |name: &str| match output.rsplit_once("\nfailures:\n") {
            _ if ended.exit.success() => output.contains("test result: ok."),
            Some((_, list)) => {
                list.contains("test result: FAILED.") && !list.lines().any(|line| line.trim() == name)
            }
            None => false,
        };
        let mut all = std::mem::take(&mut draft.profile.tests);
        // A heap error stands even if its own test is not among those whose entries are kept.
        let is_kept =
            |entry: &Test| entry.role == Role::Test && cases.iter().any(|it| it.key.name == entry.key.name);
        let mut other_errors = Vec::from_iter(
            all.iter_mut().filter(|it| !is_kept(it)).flat_map(|it| std::mem::take(&mut it.errors)),
        );
        let has_commands = all.iter().any(|entry| children::command_of(entry, path).is_some());
        for mut test in all.into_iter().filter(|entry| entry.role == Role::Test) {
            let is_it = |case: &&&Case| case.key.name == test.key.name && has_passed(&case.key.name);
            let Some(case) = cases.iter().find(is_it) else { continue };
            let ran_again = draft.profile.tests.iter().any(|earlier| earlier.key == case.key);
            if ran_again || test.key.binary != Some(name_of(path.as_os_str())) {
                continue;
            }
            (test.key, test.status) = (case.key.clone(), Some(Status::Passed));
            test.notes.push(Note::remark(SHARED_PROCESS));
            test.errors.append(&mut other_errors);
            test.changes_files = !draft.leaves_files_alone;
            if has_commands {
                test.quality.complete = Some(false);
                test.notes.push(Note::remark(
                    "Binaries of the workspace ran too, and nothing ties them to a test.",
                ));
            }
            draft.profile.tests.push(test);
        }
        draft.unseen.clear();
        let cut_stacks = draft.profile.tests.iter().map(|it| it.quality.cut_stacks).sum();
        draft.profile.recording.quality.cut_stacks = cut_stacks;
        Ok(draft)
    }
}
