//! `alloc-flame check`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};

use crate::profile;
use crate::report::budget::{Budgets, FILE_NAME, Outcome, Verdict};
use crate::report::render::change;
use crate::support::io::{output, terminal};

/// Hold a profile against the limits in alloc-flame.toml
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  alloc-flame check target/alloc-flame/profile.json
  alloc-flame check profile.json --config ci/budgets.toml

A budget file:
  [default]
  max.peak = \"64 KiB\"

  [[test]]
  name = \"parser::*\"
  max.calls = 1000")]
pub struct Args {
    /// The profile to check, or - for stdin
    profile: PathBuf,
    #[command(flatten)]
    config: Config,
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

/// The exit status that an outcome asks for.
pub fn status(outcome: Option<Outcome>) -> ExitCode {
    match outcome {
        None | Some(Outcome::Kept) => ExitCode::SUCCESS,
        Some(Outcome::Broken) => ExitCode::from(super::FAILED),
        Some(Outcome::NoVerdict) => ExitCode::from(super::UNABLE),
    }
}

/// Prints a report. A reader that stops early, such as `head`, must not turn a broken budget into success.
pub fn print(bytes: &[u8]) -> Result<()> {
    let is_closed = |error: &std::io::Error| error.kind() == std::io::ErrorKind::BrokenPipe;
    output::emit(None, bytes)
        .or_else(|error| if error.downcast_ref().is_some_and(is_closed) { Ok(()) } else { Err(error) })
}

/// Applies the absolute limits, and prints the verdict.
pub fn apply(budgets: &Budgets, profile: &profile::Profile) -> Result<Verdict> {
    let verdict = budgets.check(profile);
    verdict.warnings.iter().for_each(terminal::warn);
    print(change::budgets(&verdict).as_bytes())?;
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
    let profile = profile::load(&args.profile)?;
    crate::report::select::profile_caveats(&profile).iter().for_each(terminal::warn);
    Ok(status(Some(apply(&budgets, &profile)?.outcome())))
}
