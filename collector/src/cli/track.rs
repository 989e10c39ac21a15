//! `alloc-flame track`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::report::render::json;
use crate::support::io::{output, terminal};
use crate::track::{self, Job};

/// Run any program, and report its peak resident and virtual memory
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  alloc-flame track -- target/release/indexer corpus/
  alloc-flame track --json memory.json --plot memory.svg -- python3 load.py
  alloc-flame track --children -- make -j8

The exit status is the command's, or 128 plus the signal that ended it; 2 if it could not be run.")]
pub struct Args {
    /// Write the peaks and the series as JSON; - for stdout
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write the series as an SVG plot; - for stdout
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    /// Include the processes that the command starts
    #[arg(long)]
    children: bool,
    /// Milliseconds between samples
    #[arg(long, value_name = "MS", default_value_t = 10, value_parser = clap::value_parser!(u64).range(1..=3_600_000))]
    interval: u64,
    /// Only sample, for a command that uses sudo, a debugger or LeakSanitizer
    #[arg(long)]
    no_ptrace: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    ensure!(
        args.json.is_none() || args.json != args.plot,
        "--json and --plot name the same file; give each its own"
    );
    let outputs = || args.json.iter().chain(&args.plot);
    for path in outputs() {
        ensure!(!path.is_dir(), "cannot write {}: it is a folder; name a file", path.display());
        output::check_writable(path)?;
    }
    let (program, arguments) = args.command.split_first().context("no command given")?;
    let report = track::run(&Job {
        program: program.clone(),
        arguments: arguments.to_vec(),
        interval: Duration::from_millis(args.interval),
        children: args.children,
        ptrace: !args.no_ptrace,
        divert_stdout: outputs().any(|path| path == Path::new("-")),
    })?;

    terminal::say(report.summary());
    let json = json::pretty(&report)?;
    let written = [(&args.json, json), (&args.plot, track::plot(&report))]
        .map(|(path, bytes)| path.as_deref().map_or(Ok(()), |path| output::emit(Some(path), &bytes)));
    // If the command failed, its exit status matters more than our failure to write a report.
    match written.into_iter().collect::<Result<()>>() {
        Err(error) if report.exit_status == 0 => return Err(error),
        Err(error) => terminal::error(format_args!("{error:#}")),
        Ok(()) => {}
    }
    Ok(ExitCode::from(report.exit_status))
}
