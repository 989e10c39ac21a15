//! `alloc-flame advise`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};

use super::latest_profile::ProfileOrLatest;
use super::selection::{Calls, Headline, Tests, Top};
use crate::profile::Metric;
use crate::project::review::Repository;
use crate::project::suite::{CargoFlags, Workspace};
use crate::report::advice::Advisor;
use crate::report::render::Request;
use crate::report::render::advice::{self, Format};
use crate::report::select::Detail;
use crate::support::io::output;

/// Say which allocations are avoidable, what to do, and how much that saves
#[derive(clap::Args)]
#[command(mut_arg("scope", |flag| flag.help("Which calls count [default: library, if the profile has any]")))]
#[command(after_help = "\
Examples:
  alloc-flame test --inspect && alloc-flame advise
  alloc-flame advise --metric peak --top 3
  alloc-flame advise profile.json --focus 'src/parser/*' --format json")]
pub struct Args {
    #[command(flatten)]
    profile: ProfileOrLatest,
    /// The saving to rank by [default: whichever is the largest share of its whole]
    #[arg(long, value_enum, value_name = "M")]
    metric: Option<Headline>,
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

/// The path from the root of the repository around the current folder to its cargo workspace, if there are both.
fn workspace_in_repository() -> Option<PathBuf> {
    let root = Workspace::find(".".as_ref(), &CargoFlags::default()).ok()?.root.canonicalize().ok()?;
    root.strip_prefix(Repository::around(&root).ok()?.root).ok().map(PathBuf::from)
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (stored, mut query) = (args.profile.load()?, args.calls.query());
    query.scope.get_or_insert_with(|| advice::default_scope(&stored));
    query.check_scope(&stored)?;
    let profile = query.apply(&stored);
    let mut request = Request::new(&profile, Metric::Calls, Detail::Trimmed);
    request.select(args.tests.wanted.as_deref())?;
    request.top = args.top.get();
    let ran = request.ran();
    ensure!(
        ran.is_empty() || ran.iter().any(|test| Advisor::can_judge(test.coverage)),
        "advice needs every call, with its size, and every free, and this profile lacks them; record with `alloc-flame test`, or with `alloc-flame collect` and without --sample"
    );
    let ranks_by = args.metric.map(Headline::metric);
    let workspace =
        (args.format == Format::Sarif).then(workspace_in_repository).flatten().unwrap_or_default();
    output::emit(None, &advice::report(&request, ranks_by, args.format, &workspace)?)?;
    Ok(ExitCode::SUCCESS)
}
