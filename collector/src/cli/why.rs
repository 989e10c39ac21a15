//! `alloc-flame why`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::ValueEnum;

use super::duration::parse_duration;
use super::latest_profile::ProfileOrLatest;
use super::selection::{Between, Tests, Top};
use crate::profile::Metric;
use crate::report::render::Request;
use crate::report::render::why::{self, Format};
use crate::report::select::{At, Detail, SelectedProfile};
use crate::support::io::output;

/// Show who holds the live memory, in a profile that was recorded with --inspect
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  alloc-flame why --test tests::parse --at peak
  alloc-flame why profile.json --from 30s --to 60s
  alloc-flame why profile.json --at 30s -o holders.svg")]
pub struct Args {
    #[command(flatten)]
    profile: ProfileOrLatest,
    #[command(flatten)]
    tests: Tests,
    /// peak, end, or a time such as 30s for the nearest scan that SIGUSR1 asked for [default: end]
    #[arg(long, value_name = "WHEN", value_parser = parse_moment)]
    at: Option<At>,
    #[command(flatten)]
    between: Between,
    #[command(flatten)]
    top: Top,
    /// The output format [default: by the extension of -o, else text]
    #[arg(long, value_enum, value_name = "F")]
    format: Option<Format>,
    /// Where to write the result [default: stdout]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

fn parse_moment(text: &str) -> Result<At, &'static str> {
    match text {
        "peak" => Ok(At::Peak),
        "end" => Ok(At::End),
        _ => parse_duration(text).map(At::Time).or(Err("expected peak, end, or a time such as 30s")),
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    let stored = args.profile.load()?;
    let profile = SelectedProfile::whole(&stored);
    let by_extension = || Format::from_str(args.output.as_ref()?.extension()?.to_str()?, true).ok();
    let format = args.format.or_else(by_extension).unwrap_or_default();
    let mut request = Request::new(&profile, Metric::Leaked, Detail::Trimmed);
    request.select(args.tests.wanted.as_deref())?;
    request.top = args.top.get();
    let period = args.between.period();
    period.check_order()?;
    let at = args.at.or(period.to.map(At::Time));
    output::emit(args.output.as_deref(), &why::report(&request, period.from, at, format)?)?;
    Ok(ExitCode::SUCCESS)
}
