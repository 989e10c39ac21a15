//! `alloc-flame check`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};

use super::exit;
use super::latest_profile::ProfileOrLatest;
use super::selection::{Calls, Tests};
use crate::profile;
use crate::report::budget::{Budgets, FILE_NAME, Selection, Verdict};
use crate::report::render::change;
use crate::report::select::{self, Query};
use crate::support::io::{output, terminal};

/// Hold a profile against the limits in alloc-flame.toml
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  alloc-flame check
  alloc-flame check profile.json --config ci/budgets.toml

A budget file:
  [default]
  max.peak = \"64 KiB\"

  [[test]]
  name = \"parser::*\"
  max.calls = 1000")]
pub struct Args {
    #[command(flatten)]
    profile: ProfileOrLatest,
    #[command(flatten)]
    config: Config,
    #[command(flatten)]
    tests: Tests,
    #[command(flatten)]
    calls: Calls,
}

#[derive(clap::Args)]
pub struct Config {
    /// The budgets [default: the nearest alloc-flame.toml, up to the repository's root]
    #[arg(long = "config", value_name = "FILE")]
    pub file: Option<PathBuf>,
}

impl Config {
    pub fn budgets(&self) -> Result<Option<Budgets>> {
        Budgets::find(
            self.file.as_deref(),
            &std::env::current_dir().context("cannot read the current folder")?,
        )
    }
}

/// Applies the absolute limits, and prints the verdict. Only the run of one partition may leave out the others.
pub fn apply(
    budgets: &Budgets,
    flags: &Query,
    profile: &profile::Profile,
    needs_all_parts: bool,
) -> Result<Verdict> {
    let selected = Selection { budgets: Some(budgets), flags }.of(profile);
    let mut verdict = budgets.check(&selected);
    if needs_all_parts {
        verdict.doubt_missing_partitions(&profile.recording);
    }
    selected.query_warnings().for_each(terminal::warn);
    verdict.warnings.iter().for_each(terminal::warn);
    output::emit(None, change::budgets(&verdict).as_bytes())?;
    if budgets.limits_growth(profile) {
        terminal::say(
            "note: `growth` budgets need a base; use `alloc-flame test --base REV` or `alloc-flame diff`",
        );
    }
    Ok(verdict)
}

pub fn run(args: Args) -> Result<ExitCode> {
    let budgets = args.config.budgets()?.with_context(|| {
        format!("no {FILE_NAME} in this folder or above it; write one (`alloc-flame check --help` has an example) or give --config")
    })?;
    let mut profile = args.profile.load()?;
    if let Some(wanted) = &args.tests.wanted {
        let picked = select::select(&profile, wanted)?;
        profile.tests = picked.into_iter().map(|at| std::mem::take(&mut profile.tests[at])).collect();
        profile.recording.unfiltered = false;
    }
    select::profile_caveats(&profile).iter().for_each(terminal::warn);
    Ok(exit::for_outcome(Some(
        apply(&budgets, &args.calls.query(), &profile, args.tests.wanted.is_none())?.outcome(),
    )))
}
