//! `alloc-flame render`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};

use super::selection::{Calls, Figure, Regions, Tests, Top};
use crate::profile;
use crate::report::render::{self, Format, Request};
use crate::report::select::{Caveat, Detail};
use crate::support::io::{input, terminal};
use crate::support::text::counted;

/// Turn a profile into a flamegraph, a report or an export
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  alloc-flame render target/alloc-flame/profile.json --format text --top 10
  alloc-flame render profile.json --test tests::parse --metric bytes -o parse.svg
  alloc-flame collect | alloc-flame render --out-dir graphs")]
pub struct Args {
    /// The profile to read, or - for stdin [default: stdin]
    profile: Option<PathBuf>,
    #[command(flatten)]
    tests: Tests,
    #[command(flatten)]
    calls: Calls,
    #[command(flatten)]
    top: Top,
    #[command(flatten)]
    figure: Figure,
    /// The output format [default: by the extension of -o, else svg]
    #[arg(long, value_enum, value_name = "F")]
    format: Option<Format>,
    /// Show every frame: the harness, std's internals and the allocator
    #[arg(long, conflicts_with = "regions_only")]
    full: bool,
    #[command(flatten)]
    regions: Regions,
    /// Where to write the result [default: stdout]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Write one file per test into this folder
    #[arg(long, value_name = "DIR", conflicts_with = "output")]
    out_dir: Option<PathBuf>,
}

/// Prints the caveats that matter most, for a format whose readers would not show them.
fn warn_of_doubts(request: &Request) {
    let recording = &request.profile.stored.recording;
    if recording.quality.complete == Some(false) || recording.sample_bytes.is_some() {
        terminal::warn(Caveat::phrases(&request.profile.caveats()).join("; "));
    }
    if let unscoped @ 1.. = request.tests.iter().filter(|test| test.lacks_scope()).count() {
        terminal::warn(format_args!("{} left out: {}", counted(unscoped as u64, "test"), Caveat::NoScope));
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    ensure!(
        args.profile.is_some() || input::stdin_is_redirected(),
        "no profile given; name one, such as target/alloc-flame/profile.json, or pipe in `alloc-flame collect`"
    );
    let (mut profile, metric) =
        (profile::load(&args.profile.unwrap_or_else(|| "-".into()))?, args.figure.metric());
    let query = args.calls.query();
    let profile = query.apply_within(&mut profile, args.figure.period(), metric)?;
    let by_extension = || Format::from_extension(args.output.as_ref()?.extension()?.to_str()?);
    let format = args.format.or_else(by_extension).unwrap_or(Format::Svg);

    if format != Format::Json {
        query.check_scope(profile.stored)?;
    }
    if !matches!(format, Format::Json | Format::Text) {
        profile.query_warnings().for_each(terminal::warn);
    }
    let detail =
        args.regions.detail(profile.stored, if args.full { Detail::Full } else { Detail::Trimmed })?;
    let mut request = Request::new(&profile, metric, detail);
    request.select(args.tests.wanted.as_deref())?;
    (request.top, request.scope) = (args.top.get(), query.scope);
    request.keep_heaviest(request.top.unwrap_or(usize::MAX));
    if format != Format::Json {
        request.check_metric()?;
    }
    if matches!(format, Format::Folded | Format::Pprof) {
        warn_of_doubts(&request);
    }

    if let Some(folder) = args.out_dir {
        let files = render::write_per_test(request, format, &folder)?;
        terminal::say(format_args!("wrote {} to {}", counted(files.len() as u64, "file"), folder.display()));
    } else {
        render::emit(&request, format, args.output.as_deref())?;
    }
    Ok(ExitCode::SUCCESS)
}
