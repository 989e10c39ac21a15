//! `alloc-flame log`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use clap::ValueEnum;

use super::selection::Headline;
use super::suite_flags::{Judging, Recording, Scheduling};
use crate::project::review::log::{self, Reviewer, Settings};
use crate::project::review::{Base, Repository, reruns};
use crate::project::suite::{CargoFlags, Suite, Workspace};
use crate::report::budget::Selection;
use crate::report::render::log::{Format, report};
use crate::support::io::{interrupt, output};

/// Profile each commit of a range, and name the line behind each step
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  alloc-flame log v1.0..HEAD
  alloc-flame log HEAD~30..HEAD --workspace -o log.html
  alloc-flame log v1.0..HEAD --bisect bytes")]
pub struct Args {
    /// The commits to profile, such as v1.0..HEAD; only first parents are followed
    #[arg(value_name = "A..B")]
    range: String,
    /// Profile only the few commits that it takes to find the one that raised this figure
    #[arg(long, value_enum, value_name = "M", num_args = 0..=1, default_missing_value = "calls")]
    bisect: Option<Headline>,
    /// The output format [default: that of the file's extension, or text]
    #[arg(long, value_enum, value_name = "F")]
    format: Option<Format>,
    /// The file to write [default: stdout]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    scheduling: Scheduling,
    #[command(flatten)]
    recording: Recording,
    #[command(flatten)]
    judging: Judging,
    #[command(flatten)]
    cargo: CargoFlags,
}

pub fn run(mut args: Args) -> Result<ExitCode> {
    let by_extension = || Format::from_str(args.output.as_ref()?.extension()?.to_str()?, true).ok();
    let format = args.format.or_else(by_extension).unwrap_or_default();
    args.output.as_deref().filter(|&path| path != "-").map(output::check_writable).transpose()?;
    let (mode, schedule) = (args.recording.mode(&mut args.cargo)?, args.scheduling.read());
    args.cargo.is_quiet = true;
    interrupt::watch()?;
    let here = std::env::current_dir().context("cannot read the current folder")?;
    let workspace = Workspace::find(&here, &args.cargo)?;
    let commits = log::commits(&Repository::around(&workspace.root)?, &args.range)?;

    let (budgets, flags) = (args.judging.budgets(&workspace, &here)?, args.judging.calls.query());
    let runs = args.judging.runs.map_or(reruns::DEFAULT_RUNS, NonZeroUsize::get);
    let config = budgets.as_ref().map(|budgets| std::fs::read(&budgets.path)).transpose()?;
    let options = |suite: &Suite| schedule.options(mode, suite);
    let mut reviewer = Reviewer::new(Settings {
        workspace: &workspace,
        base: Base::find("HEAD", &workspace, &here, &args.cargo)?,
        filter: &schedule.filter,
        options: &options,
        runs,
        selection: Selection { budgets: budgets.as_ref(), flags: &flags },
        recording_key: format!("{mode:?} {schedule:?}"),
        judging_key: format!("{runs} {flags:?} {config:?}"),
    })?;
    let commits = match args.bisect {
        Some(figure) => log::bisect(&mut reviewer, &commits, figure.metric())?,
        None => &commits,
    };
    let entries = log::walk(&mut reviewer, commits)?;
    let gaps: Option<Vec<_>> = entries.iter().map(|entry| entry.gap()).collect();
    if let Some([.., cause]) = gaps.as_deref() {
        bail!(
            "no commit of `{}` builds with these flags; check that `alloc-flame test` works. The newest says: {cause}",
            args.range
        );
    }
    output::emit(args.output.as_deref(), &report(&entries, format, args.judging.top.get())?)?;
    Ok(ExitCode::SUCCESS)
}
