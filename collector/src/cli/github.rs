//! `alloc-flame github`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;

use crate::project::github::{self, Event, Options};
use crate::project::review::Repository;
use crate::support::io::{output, terminal};

const EXAMPLES: &str = "\
Examples:
  alloc-flame test --base \"$(alloc-flame github base)\" --out-dir reports
  alloc-flame github report reports --graphs-url \"$ARTIFACT_URL\"";

/// The steps of the GitHub Action
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    step: Step,
}

#[derive(clap::Subcommand)]
enum Step {
    /// Print the commit to compare with, if there is one, after fetching it into a shallow checkout
    #[command(after_help = EXAMPLES)]
    Base,
    /// Publish the result of `test --base`: job summary, annotations and, with GITHUB_TOKEN, a comment
    #[command(after_help = EXAMPLES)]
    Report {
        /// The --out-dir of `test --base`
        #[arg(value_name = "DIR")]
        folder: PathBuf,
        /// Where the folder was uploaded to
        #[arg(long, value_name = "URL")]
        graphs_url: Option<String>,
        /// Each name has a comment of its own
        #[arg(long, default_value = "alloc-flame")]
        name: String,
        /// Write no comment
        #[arg(long)]
        no_comment: bool,
    },
}

pub fn run(args: Args) -> Result<ExitCode> {
    match args.step {
        Step::Base => {
            let base = Event::of_this_run()?.base(&Repository::around(Path::new("."))?)?;
            match base {
                Some(base) => output::emit(None, format!("{base}\n").as_bytes())?,
                None => terminal::say("this push has no earlier commit to compare with"),
            }
        }
        Step::Report { folder, graphs_url, name, no_comment } => {
            let graphs_url = graphs_url.as_deref().filter(|url| !url.is_empty());
            github::publish(&folder, &Options { name: &name, graphs_url, comment: !no_comment })?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
