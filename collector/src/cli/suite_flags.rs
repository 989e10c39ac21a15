//! The flags that the commands which run a project's tests have in common.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use clap::Parser;

use super::check::Config;
use super::duration::parse_duration;
use super::selection::{Calls, Top};
use crate::collect::source::builtin::Setup;
use crate::collect::{Backend, Mode};
use crate::project::suite::{CargoFlags, Filter, RunOptions, Suite, Workspace};
use crate::report::budget::Budgets;

/// What is recorded of each test.
#[derive(clap::Args)]
pub struct Recording {
    /// How to trace
    #[arg(long, value_enum, default_value_t, value_name = "B")]
    backend: Backend,
    /// Also find unused bytes, holders and idle blocks; runs each test twice
    #[arg(long)]
    inspect: bool,
    /// Also catch heap corruption, and run a test that has some again to find the line that wrote
    #[arg(long, conflicts_with = "inspect")]
    guard: bool,
}

impl Recording {
    /// Also asks `cargo` for the debug info that the mode needs.
    pub fn mode(&self, cargo: &mut CargoFlags) -> Result<Mode<'static>> {
        cargo.needs_fields = self.inspect;
        let setup = match self {
            Self { inspect: true, .. } => Setup::Inspect { peak: None },
            Self { guard: true, .. } => Setup::Guard { protect: &[] },
            _ => Setup::Exact,
        };
        Mode::new(self.backend, setup)
    }
}

/// How the figures are judged and shown.
#[derive(clap::Args)]
pub struct Judging {
    /// Run each test N times and store its range; in a comparison, enough of those that changed [default: 1, or 5
    /// in a comparison]
    #[arg(long, value_name = "N")]
    pub runs: Option<NonZeroUsize>,
    #[command(flatten)]
    pub config: Config,
    #[command(flatten)]
    pub calls: Calls,
    #[command(flatten)]
    pub top: Top,
}

impl Judging {
    /// `here` is the current folder.
    pub fn budgets(&self, workspace: &Workspace, here: &Path) -> Result<Option<Budgets>> {
        let start = if here.starts_with(&workspace.root) { here } else { &workspace.root };
        Budgets::find(self.config.file.as_deref(), start)
    }
}

/// What the reports compare with, and where they go.
#[derive(clap::Args)]
pub struct Reports {
    /// Show what changed since the merge base of HEAD and this commit, uncommitted work included
    #[arg(long, value_name = "REV")]
    pub base: Option<String>,
    /// Where to write the profile and reports [default: alloc-flame/ in cargo's target directory]
    #[arg(long, value_name = "DIR")]
    pub out_dir: Option<PathBuf>,
    /// Open the report in a browser
    #[arg(long)]
    pub open: bool,
}

/// Which tests alloc-flame runs, and how many at once.
#[derive(clap::Args)]
pub struct Scheduling {
    #[command(flatten)]
    filter: Filter,
    /// How many tests run at once [default: RUST_TEST_THREADS, or the number of cores]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Stop a test that runs longer than this, such as 90 or 5m
    #[arg(long, default_value = "5m", value_name = "TIME", value_parser = parse_duration)]
    timeout: Duration,
    /// More filters and --test-threads, as after `cargo test --`
    #[arg(last = true, value_name = "FILTERS")]
    after_dashes: Vec<String>,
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

/// The flags of [`Scheduling`], joined with those after `--`.
#[derive(Debug)]
pub struct Schedule {
    pub filter: Filter,
    jobs: Option<NonZeroUsize>,
    timeout: Duration,
    shows_output: bool,
}

impl Scheduling {
    pub fn read(mut self) -> Schedule {
        let AfterDashes { filter, test_threads, show_output } = AfterDashes::parse_from(&self.after_dashes);
        self.filter.extend(filter);
        let Self { filter, jobs, timeout, .. } = self;
        Schedule { filter, jobs: jobs.or(test_threads), timeout, shows_output: show_output }
    }
}

impl Schedule {
    /// Leaves it to nextest which tests run, and for how long.
    pub fn of_nextest() -> Self {
        Self { filter: Filter::every_test(), jobs: None, timeout: Duration::MAX, shows_output: false }
    }

    pub fn options(&self, mode: Mode<'static>, suite: &Suite) -> RunOptions {
        let jobs = self.jobs.or_else(|| suite.test_threads());
        RunOptions {
            mode,
            jobs: jobs.or_else(|| std::thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get),
            timeout: self.timeout,
            force_malloc: false,
            shows_failures: true,
            shows_output: self.shows_output,
        }
    }
}
