//! `alloc-flame diff`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};

use super::check::Config;
use super::exit;
use super::selection::{Calls, Tests, Top};
use crate::profile::{self, Metric};
use crate::report::budget::{Outcome, Selection};
use crate::report::diff::{Diff, Edits};
use crate::report::render::Request;
use crate::report::render::change::{self, DiffReport, Format};
use crate::report::select::{Detail, SelectedProfile};
use crate::support::io::{input, output, terminal};

/// Compare two profiles, and name the lines that changed
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  alloc-flame diff main.json target/alloc-flame/profile.json
  alloc-flame diff before.json after.json --format markdown
  alloc-flame diff before.json after.json --test tests::parse --metric bytes -o parse.svg

Without budgets a diff only informs, and exits 0. To compare with a commit, use `alloc-flame test --base REV`.")]
pub struct Args {
    /// The profile from before the change, or - for stdin
    base: PathBuf,
    /// The profile from after the change, or - for stdin
    head: PathBuf,
    /// The output format [default: by the extension of -o, else text]
    #[arg(long, value_enum, value_name = "F")]
    format: Option<Format>,
    #[command(flatten)]
    config: Config,
    #[command(flatten)]
    tests: Tests,
    #[command(flatten)]
    calls: Calls,
    #[command(flatten)]
    top: Top,
    /// For svg: what widths stand for [default: the first metric that changed]. lag, drag and void are compared only if named
    #[arg(long, value_enum, value_name = "M")]
    metric: Option<Metric>,
    /// Where to write the result [default: stdout]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let by_extension = || Format::from_extension(args.output.as_ref()?.extension()?.to_str()?);
    let format = args.format.or_else(by_extension).unwrap_or_default();
    ensure!(
        !args.metric.is_some_and(Metric::needs_history),
        "a diff cannot compare moments of two runs; use `alloc-flame sites --metric growth` on each, or `--metric leaked`"
    );
    ensure!(
        format == Format::Svg || args.metric.is_none_or(Metric::needs_inspection),
        "--metric chooses what a graph shows; add --format svg, or leave it out"
    );
    ensure!(
        matches!(format, Format::Text | Format::Json) || args.top.get().is_none(),
        "--top shortens text or JSON; use one of those formats, or leave it out"
    );
    ensure!(
        !(input::is_stdin(&args.base) && input::is_stdin(&args.head)),
        "only one profile can come from stdin; name a file for the other"
    );
    let budgets = args.config.budgets()?;
    let (base, head) = (profile::load(&args.base)?, profile::load(&args.head)?);
    if let Some(metric) = args.metric.filter(|metric| metric.needs_inspection()) {
        for (profile, path) in [(&base, &args.base), (&head, &args.head)] {
            let whole = SelectedProfile::whole(profile);
            Request::new(&whole, metric, Detail::Trimmed)
                .check_metric()
                .with_context(|| format!("cannot compare {}", input::name(path)))?;
        }
    }
    let flags = args.calls.query();
    if format != Format::Json {
        for (profile, path) in [(&base, &args.base), (&head, &args.head)] {
            flags.check_scope(profile).with_context(|| format!("cannot compare {}", input::name(path)))?;
        }
    }
    let [base, head] = Selection { budgets: budgets.as_ref(), flags: &flags }.of_both(&base, &head);
    let mut diff = Diff::with_timed_metric(&base, &head, &Edits::default(), args.metric);
    if let Some(wanted) = &args.tests.wanted {
        diff.select(wanted)?;
    }
    let mut verdict = budgets.map(|budgets| budgets.review(&diff));
    let partial =
        [&head, &base].map(|side| &side.stored.recording).into_iter().find(|it| it.partition.is_some());
    verdict
        .iter_mut()
        .zip(partial)
        .for_each(|(verdict, recording)| verdict.doubt_missing_partitions(recording));

    let report = DiffReport { diff: &diff, verdict: verdict.as_ref() };
    let only = diff.tests.first().filter(|_| args.tests.wanted.is_some() && diff.tests.len() == 1);
    let bytes = match format {
        Format::Svg => change::graph(&diff, only, args.metric)?,
        _ => report.render(format, args.top.get())?,
    };
    let file = args.output.filter(|path| path != Path::new("-"));
    file.as_ref().map_or_else(|| output::emit(None, &bytes), |path| output::write_file(path, &bytes))?;
    // Wherever the report went, the log should say why the exit status is not 0.
    if let Some(verdict) = verdict.as_ref().filter(|_| format != Format::Text || file.is_some()) {
        verdict.warnings.iter().for_each(terminal::warn);
        if verdict.outcome() != Outcome::Kept {
            terminal::say(change::budgets(verdict).trim_end());
        }
    }
    Ok(exit::for_outcome(verdict.map(|verdict| verdict.outcome())))
}
