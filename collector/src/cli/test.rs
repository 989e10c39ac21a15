//! `alloc-flame test`.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::{Parser, ValueEnum};

use super::check::{self, Config};
use super::duration::parse_duration;
use super::selection::{Calls, Top};
use super::test_output::Output;
use super::{accept, exit, test_output};
use crate::collect::source::builtin::Setup;
use crate::collect::{Backend, Mode};
use crate::profile::{Profile, Status};
use crate::project::review::reruns::{self, Keys};
use crate::project::review::{Base, Comparison, Rules, Runner, SavedReview, acceptance, impact};
use crate::project::suite::{CargoFlags, Filter, Part, RunOptions, Suite, Workspace};
use crate::report::budget::{Budgets, Outcome, Selection, Verdict};
use crate::report::diff::{BASE, Diff, HEAD};
use crate::report::render::change::DiffReport;
use crate::report::select::{Query, SelectedProfile};
use crate::support::io::{interrupt, output, terminal};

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
    filter: Filter,
    /// How to trace
    #[arg(long, value_enum, default_value_t, value_name = "B")]
    backend: Backend,
    /// Also find unused bytes, holders and idle blocks; runs each test twice
    #[arg(long)]
    inspect: bool,
    /// Also catch heap corruption, and run a test that has some again to find the line that wrote
    #[arg(long, conflicts_with = "inspect")]
    guard: bool,
    /// Show what changed since the merge base of HEAD and this commit, uncommitted work included
    #[arg(long, value_name = "REV")]
    base: Option<String>,
    /// Run each test N times and store its range; with --base, enough of those that changed [default: 1, or 5 with
    /// --base]
    #[arg(long, value_name = "N")]
    runs: Option<NonZeroUsize>,
    #[command(flatten)]
    config: Config,
    #[command(flatten)]
    calls: Calls,
    #[command(flatten)]
    top: Top,
    /// Run only the I-th of N parts of the suite; `merge` joins their profiles
    #[arg(long, value_name = "I/N")]
    partition: Option<Part>,
    /// How many tests run at once [default: RUST_TEST_THREADS, or the number of cores]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Stop a test that runs longer than this, such as 90 or 5m
    #[arg(long, default_value = "5m", value_name = "TIME", value_parser = parse_duration)]
    timeout: Duration,
    /// Where to write the profile and reports [default: alloc-flame/ in cargo's target directory]
    #[arg(long, value_name = "DIR")]
    out_dir: Option<PathBuf>,
    /// Open the report in a browser
    #[arg(long)]
    open: bool,
    /// More filters and --test-threads, as after `cargo test --`
    #[arg(last = true, value_name = "FILTERS")]
    after_dashes: Vec<String>,
    #[command(flatten)]
    cargo: CargoFlags,
}

#[derive(Parser)]
#[command(name = "alloc-flame test --", no_binary_name = true)]
struct AfterDashes {
    #[command(flatten)]
    filter: Filter,
    /// The same as --jobs
    #[arg(long, value_name = "N")]
    test_threads: Option<NonZeroUsize>,
    /// Also print the output of the tests that pass
    #[arg(long, visible_aliases = ["nocapture", "no-capture"], overrides_with = "show_output")]
    show_output: bool,
}

pub fn run(mut args: Args) -> Result<ExitCode> {
    let AfterDashes { filter, test_threads, show_output } = AfterDashes::parse_from(&args.after_dashes);
    args.filter.extend(filter);
    let setup = match args {
        Args { inspect: true, .. } => Setup::Inspect { peak: None },
        Args { guard: true, .. } => Setup::Guard { protect: &[] },
        _ => Setup::Exact,
    };
    let mode = Mode::new(args.backend, setup)?;
    args.cargo.needs_fields = args.inspect;
    interrupt::watch()?;
    let here = std::env::current_dir()?;
    // The base's folder is modelled on the repository's real path, so the head must not be built through a
    // link.
    if let (Some(_), Some(manifest)) = (&args.base, &mut args.cargo.manifest_path)
        && let Some(folder) = manifest.parent().and_then(|folder| folder.canonicalize().ok())
        && std::path::absolute(&manifest)?.parent() != Some(&folder)
    {
        *manifest = folder.join(manifest.file_name().unwrap_or_default());
    }
    let workspace = Workspace::find(&here, &args.cargo)?;
    let out_dir = args.out_dir.unwrap_or_else(|| workspace.own_dir.clone());
    output::create_dir(&out_dir)?;
    output::check_writable(&out_dir.join(test_output::PROFILE))?;
    test_output::remove_review(&out_dir);
    super::latest_profile::note_out_dir(&workspace.own_dir, &out_dir)?;
    SavedReview::set_last_folder(&workspace.own_dir, None)?;
    let start = if here.starts_with(&workspace.root) { &here } else { &workspace.root };
    let mut budgets = Budgets::find(args.config.file.as_deref(), start)?;
    let base = args.base.map(|revision| Base::find(&revision, &workspace, &here, &args.cargo)).transpose()?;
    if let (Some(budgets), Some(base)) = (&mut budgets, &base) {
        budgets.accepted = acceptance::since(&base.commit, &workspace.root)?;
    }

    let suite = Suite::build(&workspace, &args.cargo, &workspace.own_dir.join("build"))?;
    suite.unselected(&args.cargo, &args.filter)?.iter().for_each(terminal::warn);
    let jobs = args.jobs.or(test_threads).or_else(|| suite.test_threads());
    let options = RunOptions {
        mode,
        jobs: jobs.or_else(|| std::thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get),
        timeout: args.timeout,
        force_malloc: false,
        shows_failures: true,
        shows_output: show_output,
    };
    let mut profile = suite.run_selected(&args.filter, args.partition, options)?;

    let flags = args.calls.query();
    let output = Output {
        folder: &out_dir,
        flags: &flags,
        top: args.top.get(),
        open: args.open,
        has_doctests: args.cargo.doc,
    };
    let Some(base) = base else {
        if let Some(runs) = args.runs {
            let runner = Runner::new(&suite, &args.filter, options)?;
            reruns::repeat(&mut profile, runs.get(), |keys, number| {
                terminal::say(format_args!("run {number} of {runs}"));
                runner.run(keys, &Keys::new())
            })?;
        }
        output.write(&profile)?;
        let verdict = budgets.map(|budgets| check::apply(&budgets, &flags, &profile, false)).transpose()?;
        output.write_junit(verdict.as_ref(), None)?;
        return Ok(status(&profile, verdict.as_ref()));
    };
    let record = SavedReview {
        impact: impact::since(&base.commit, &workspace, &suite, &profile)?,
        commit: base.commit.clone(),
        workspace: workspace.root.clone(),
        budgets: budgets.as_ref().map(|budgets| here.join(&budgets.path)),
        flags: flags.clone(),
        arguments: flags_to_repeat(&args.cargo, &flags, args.config.file.as_deref()),
    };
    let (selection, edits) = (Selection { budgets: budgets.as_ref(), flags: &flags }, record.edits()?);
    let comparison = Comparison {
        base: &base,
        suite: &suite,
        own_dir: &workspace.own_dir,
        filter: &args.filter,
        options,
        rules: Rules {
            runs: args.runs.map_or(reruns::DEFAULT_RUNS, NonZeroUsize::get),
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
    let [before, mut after] = selection.of_both(&sides[BASE], &sides[HEAD]);
    let trimming = Some(after.trimming.insert(Default::default()).clone());
    let (diff, verdict) =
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
    Ok(status(&sides[HEAD], verdict.as_ref()))
}

fn flags_to_repeat(cargo: &CargoFlags, calls: &Query, config: Option<&Path>) -> Vec<String> {
    let implied = CargoFlags::default().to_arguments();
    let mut flags = cargo.to_arguments();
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
    flags
}

fn status(profile: &Profile, verdict: Option<&Verdict>) -> ExitCode {
    let outcomes = profile.tests.iter().map(|test| match test.status {
        Some(status) if status.is_failure() => Outcome::Broken,
        Some(Status::Passed) if !test.coverage.calls && test.parent.is_none() => Outcome::NoVerdict,
        _ => Outcome::Kept,
    });
    let outcomes = outcomes.chain(profile.fails_guard().then_some(Outcome::Broken));
    let outcomes = outcomes.chain(profile.lacks_guard().then_some(Outcome::NoVerdict));
    exit::for_outcome(outcomes.chain(verdict.map(Verdict::outcome)).max())
}
