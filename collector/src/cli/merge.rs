//! `alloc-flame merge`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use crate::profile;
use crate::support::io::{input, output, terminal};

/// Join the profiles of a partitioned suite into one
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  alloc-flame merge part-1/profile.json part-2/profile.json -o profile.json")]
pub struct Args {
    /// Profiles that hold different tests
    #[arg(value_name = "PROFILE", required = true)]
    profiles: Vec<PathBuf>,
    /// Where to write the result [default: stdout]
    #[arg(short, long, value_name = "PROFILE")]
    output: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let merged =
        profile::merge(args.profiles.iter().map(|path| Ok((input::name(path), profile::load(path)?))))?;
    if let Some(partition) = &merged.recording.partition {
        terminal::warn(format_args!(
            "the result holds only {} of the suite's {} partitions",
            partition.parts.len(),
            partition.of
        ));
    }
    output::emit(args.output.as_deref(), &profile::to_bytes(&merged)?)?;
    Ok(ExitCode::SUCCESS)
}
