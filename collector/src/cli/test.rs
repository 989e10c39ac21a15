//! `alloc-flame test`.

use std::num::NonZeroUsize;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::ValueEnum;

use super::suite_flags::{Judging, Recording, Reports, Schedule, Scheduling};
use super::test_output::Output;
use super::{accept, check, exit, test_output};
use crate::profile::{Profile, Status};
use crate::project::review::reruns::{self, Keys};
use crate::project::review::{Base, Comparison, Rules, Runner, SavedReview, acceptance, impact};
use crate::project::suite::{CargoFlags, Part, RunOptions, Suite, Workspace, nextest_config};
use crate::report::budget::{Outcome, Selection, Verdict};
use crate::report::diff::{BASE, Diff, HEAD};
use crate::report::render::change::DiffReport;
use crate::report::select::{Query, SelectedProfile};
use crate::support::io::{interrupt, output, terminal};
use crate::support::spare;

/// Build a crate's tests and profile each one; needs no edits and no root
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  alloc-flame test
  alloc-flame test parser --release --open
  alloc-flame test --base main
  alloc-flame test --doc
  alloc-flame test --workspace --partition 1/4 --out-dir part-1")]
pub struct Args {
    #[command(flatten)]
    scheduling: Scheduling,
    /// Run only the I-th of N parts of the suite; `merge` joins their profiles
    #[arg(long, value_name = "I/N")]
    partition: Option<Part>,
    #[command(flatten)]
    recording: Recording,
    #[command(flatten)]
    reports: Reports,
    #[command(flatten)]
    judging: Judging,
    #[command(flatten)]
    cargo: CargoFlags,
}

/// What `test` and `nextest` are asked to do.
pub struct Job {
    pub schedule: Schedule,
    pub partition: Option<Part>,
    pub recording: Recording,
    pub reports: Reports,
    pub judging: Judging,
    pub cargo: CargoFlags,
}

pub fn run(Args { scheduling, partition, recording, reports, judging, cargo }: Args) -> Result<ExitCode> {
    profile(Job { schedule: scheduling.read(), partition, recording, reports, judging, cargo })
}

pub fn profile(job: Job) -> Result<ExitCode> {
    let Job { schedule, partition, recording, reports, judging, mut cargo } = job;
    let (mode, filter) = (recording.mode(&mut cargo)?, &schedule.filter);
    interrupt::watch()?;
    let here = std::env::current_dir()?;
    // The base's folder is modelled on the repository's real path, so the head must not be built through a
    // link.
    if let (Some(_), Some(manifest)) = (&reports.base, &mut cargo.manifest_path)
        && let Some(folder) = manifest.parent().and_then(|folder| folder.canonicalize().ok())
        && std::path::absolute(&manifest)?.parent() != Some(&folder)
    {
        *manifest = folder.join(manifest.file_name().unwrap_or_default());
    }
    let workspace = Workspace::find(&here, &cargo)?;
    let out_dir = reports.out_dir.unwrap_or_else(|| workspace.own_dir.clone());
    output::create_dir(&out_dir)?;
    output::check_writable(&out_dir.join(test_output::PROFILE))?;
    test_output::remove_review(&out_dir);
    super::latest_profile::note_out_dir(&workspace.own_dir, &out_dir)?;
    SavedReview::set_last_folder(&workspace.own_dir, None)?;
    let mut budgets = judging.budgets(&workspace, &here)?;
    let base = reports.base.map(|revision| Base::find(&revision, &workspace, &here, &cargo)).transpose()?;
    if let (Some(budgets), Some(base)) = (&mut budgets, &base) {
        budgets.accepted = acceptance::since(&base.commit, &workspace.root)?;
    }

    let suite = Suite::build(&workspace, &cargo, &workspace.own_dir.join("build"))?;
    suite.unselected(&cargo, filter)?.iter().for_each(terminal::warn);
    if let Some(config) = nextest_config(&workspace.root).filter(|_| cargo.nextest.is_none() && !cargo.doc) {
        let config = config.strip_prefix(&here).unwrap_or(&config).display();
        terminal::say(format_args!("note: `test` does not read {config}; `alloc-flame nextest` follows it"));
    }
    if base.is_some() {
        spare::map_large_blocks();
    }
    let options = schedule.options(mode, &suite);
    let mut profile = suite.run_selected(filter, partition, options)?;

    let flags = judging.calls.query();
    let output = Output {
        folder: &out_dir,
        flags: &flags,
        top: judging.top.get(),
        open: reports.open,
        has_doctests: cargo.doc,
    };
    let Some(base) = base else {
        if let Some(runs) = judging.runs {
            let runner = Runner::new(
                &suite,
                filter,
                RunOptions { shows_failures: cargo.nextest.is_none(), ..options },
            )?;
            reruns::repeat(&mut profile, runs.get(), |keys, number| {
                terminal::say(format_args!("run {number} of {runs}"));
                runner.run(keys, &Keys::new())
            })?;
        }
        output.write(&profile)?;
        let verdict = budgets.map(|budgets| check::apply(&budgets, &flags, &profile, false)).transpose()?;
        output.write_junit(verdict.as_ref(), None)?;
        let status = status(&suite, &profile, verdict.as_ref());
        // Freeing a large suite's figures takes tenths of a second, and the process is about to end.
        std::mem::forget(profile);
        return Ok(status);
    };
    let record = SavedReview {
        impact: impact::since(&base.commit, &workspace, &suite, &profile)?,
        commit: base.commit.clone(),
        workspace: workspace.root.clone(),
        budgets: budgets.as_ref().map(|budgets| here.join(&budgets.path)),
        flags: flags.clone(),
        uses_nextest: cargo.nextest.is_some(),
        arguments: flags_to_repeat(&cargo, &flags, judging.config.file.as_deref()),
    };
    let (selection, edits) = (Selection { budgets: budgets.as_ref(), flags: &flags }, record.edits()?);
    let comparison = Comparison {
        base: &base,
        suite: &suite,
        own_dir: &workspace.own_dir,
        filter,
        options,
        rules: Rules {
            runs: judging.runs.map_or(reruns::DEFAULT_RUNS, NonZeroUsize::get),
            selection,
            edits: &edits,
        },
    };
    let mut sides = [Profile::default(), profile];
    if let Err(error) = comparison.run(&mut sides) {
        // The head's profile is worth keeping even if the base does not build.
        return interrupt::check()
            .and_then(|()| output.write_profile(test_output::PROFILE, &sides[HEAD]))
            .and(Err(error));
    }
    suite.forget_debug_info();
    spare::trim_heaps();
    let [before, mut after] = selection.of_both(&sides[BASE], &sides[HEAD]);
    let trimming = Some(after.trimming.insert(Default::default()).clone());
    let ((diff, verdict), _) =
        output.write_files(&SelectedProfile { trimming, ..flags.apply(&sides[HEAD]) }, || {
            let diff = Diff::new(&before, &after, &edits);
            let verdict = budgets.as_ref().map(|budgets| budgets.review(&diff));
            output.write_diff(DiffReport { diff: &diff, verdict: verdict.as_ref() })?;
            Ok((diff, verdict))
        })?;
    record.write(&out_dir)?;
    SavedReview::set_last_folder(&workspace.own_dir, Some(&here.join(&out_dir)))?;
    let advice = verdict.as_ref().and_then(|verdict| accept::advice(verdict, &here, &out_dir));
    output.write_junit(verdict.as_ref(), advice.as_deref())?;
    output.conclude_review(DiffReport { diff: &diff, verdict: verdict.as_ref() }, advice.as_deref())?;
    Ok(status(&suite, &sides[HEAD], verdict.as_ref()))
}

fn flags_to_repeat(cargo: &CargoFlags, calls: &Query, config: Option<&Path>) -> Vec<String> {
    let spell = if cargo.nextest.is_some() { CargoFlags::for_nextest } else { CargoFlags::to_arguments };
    let (mut flags, implied) = (spell(cargo), spell(&CargoFlags::default()));
    flags.retain(|flag| !implied.contains(flag));
    flags.extend(cargo.needs_fields.then(|| "--inspect".to_owned()));
    for (name, path) in [("manifest-path", cargo.manifest_path.as_deref()), ("config", config)] {
        flags.extend(path.map(|path| format!("--{name}={}", path.display())));
    }
    flags.extend(
        calls.scope.and_then(|it| it.to_possible_value()).map(|it| format!("--scope={}", it.get_name())),
    );
    for (name, globs) in [("focus", &calls.focus), ("ignore", &calls.ignore)] {
        flags.extend(globs.iter().flatten().map(|glob| format!("--{name}={glob}")));
    }
    flags.extend(cargo.nextest.iter().flatten().cloned());
    flags
}

fn status(suite: &Suite, profile: &Profile, verdict: Option<&Verdict>) -> ExitCode {
    let outcomes = profile.tests.iter().map(|test| match test.status {
        Some(status) if status.is_failure() => Outcome::Broken,
        Some(Status::Passed) if !test.coverage.calls && test.parent.is_none() => Outcome::NoVerdict,
        _ => Outcome::Kept,
    });
    let has_failed = profile.fails_guard() || suite.has_failed_under_nextest();
    let outcomes = outcomes.chain(has_failed.then_some(Outcome::Broken));
    let outcomes = outcomes.chain(profile.lacks_guard().then_some(Outcome::NoVerdict));
    exit::for_outcome(outcomes.chain(verdict.map(Verdict::outcome)).max())
}
