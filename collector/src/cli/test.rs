//! `alloc-flame test`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::Parser;

use super::{FAILED, UNABLE, parse_duration, report};
use crate::collect::Backend;
use crate::io::{interrupt, output};
use crate::profile::Status;
use crate::suite::{CargoFlags, Filter, Part, RunOptions, Suite, Workspace};

/// Build a crate's tests and profile each one; needs no edits and no root
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  alloc-flame test
  alloc-flame test parser --release --open
  alloc-flame test --workspace --partition 1/4 --out-dir part-1")]
pub struct Args {
    #[command(flatten)]
    filter: Filter,
    /// How to trace
    #[arg(long, value_enum, default_value_t, value_name = "B")]
    backend: Backend,
    /// Run only the I-th of N parts of the suite; `merge` joins their profiles
    #[arg(long, value_name = "I/N")]
    partition: Option<Part>,
    /// How many tests run at once [default: the number of cores]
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
    /// More filters, as after `cargo test --`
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
}

pub fn run(mut args: Args) -> Result<ExitCode> {
    args.filter.extend(AfterDashes::parse_from(&args.after_dashes).filter);
    interrupt::watch()?;
    let workspace = Workspace::find(&std::env::current_dir()?, &args.cargo)?;
    let out_dir = args.out_dir.unwrap_or_else(|| workspace.own_dir.clone());
    output::create_dir(&out_dir)?;
    output::check_writable(&out_dir.join(report::PROFILE))?;

    let suite = Suite::build(&workspace, &args.cargo, &workspace.own_dir.join("build"))?;
    let options = RunOptions {
        backend: args.backend,
        jobs: args.jobs.or_else(|| std::thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get),
        timeout: args.timeout,
        force_malloc: false,
        shows_failures: true,
    };
    let profile = suite.run_selected(&args.filter, args.partition, options)?;
    report::write(&profile, &out_dir, args.open)?;

    let tests = || profile.tests.iter();
    Ok(if tests().any(|test| test.status.is_some_and(Status::is_failure)) {
        ExitCode::from(FAILED)
    } else if tests().any(|test| test.status == Some(Status::Passed) && !test.coverage.calls) {
        ExitCode::from(UNABLE)
    } else {
        ExitCode::SUCCESS
    })
}
