//! `alloc-flame sites`.

use std::process::ExitCode;

use anyhow::Result;

use super::latest_profile::ProfileOrLatest;
use super::selection::{Calls, Figure, Regions, Tests, Top};
use crate::report::render::Request;
use crate::report::render::sites::{self, Format, Options};
use crate::report::select::{Detail, Grouping};
use crate::support::io::output;

/// Rank the lines that allocate, across all tests
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  alloc-flame sites --scope library --top 10
  alloc-flame sites --scope library --by call --weigh-equally
  alloc-flame sites profile.json --callers src/parser.rs:88
  alloc-flame sites profile.json --metric growth --from 1m
  alloc-flame sites profile.json --by crate --metric bytes --format json")]
pub struct Args {
    #[command(flatten)]
    profile: ProfileOrLatest,
    /// What counts as one site
    #[arg(long, value_enum, default_value_t, conflicts_with = "regions_only")]
    by: Grouping,
    /// Rank the sites that lead to this line
    #[arg(long, value_name = "FILE:LINE", value_parser = parse_line, conflicts_with = "regions_only")]
    callers: Option<(String, u32)>,
    /// Rank by the mean of a site's shares of the tests, so that no stress test decides the order
    #[arg(long)]
    weigh_equally: bool,
    #[command(flatten)]
    regions: Regions,
    #[command(flatten)]
    figure: Figure,
    /// The output format
    #[arg(long, value_enum, default_value_t, value_name = "F")]
    format: Format,
    #[command(flatten)]
    tests: Tests,
    #[command(flatten)]
    calls: Calls,
    #[command(flatten)]
    top: Top,
}

fn parse_line(text: &str) -> Result<(String, u32), &'static str> {
    let parsed = text.rsplit_once(':').and_then(|(file, line)| Some((file, line.parse().ok()?)));
    parsed
        .map(|(file, line)| (file.trim_start_matches("./").to_owned(), line))
        .ok_or("write a file and a line, such as src/lib.rs:12")
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (mut profile, query, metric) = (args.profile.load()?, args.calls.query(), args.figure.metric());
    let profile = query.apply_within(&mut profile, args.figure.period(), metric)?;
    query.check_scope(profile.stored)?;
    let mut request = Request::new(&profile, metric, args.regions.detail(profile.stored, Detail::Trimmed)?);
    request.select(args.tests.wanted.as_deref())?;
    request.check_metric()?;
    request.top = args.top.get();
    let callers_of = args.callers.as_ref().map(|(file, line)| (file.as_str(), *line));
    output::emit(
        None,
        &sites::report(
            &request,
            Options {
                grouping: args.by,
                callers_of,
                weighs_tests_equally: args.weigh_equally,
                format: args.format,
            },
        )?,
    )?;
    Ok(ExitCode::SUCCESS)
}
