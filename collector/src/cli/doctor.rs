//! `alloc-flame doctor`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use crate::collect::doctor::{self, Finding};
use crate::support::io::output;
use crate::support::text::printable_lines;

/// Check what this machine can trace and what a binary offers, with a fix for each problem
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  alloc-flame doctor
  alloc-flame doctor target/release/server

It exits with 0 whatever it finds, since most problems affect only one backend.")]
pub struct Args {
    /// Executables whose probes and debug info to check as well
    #[arg(value_name = "BINARY")]
    binaries: Vec<PathBuf>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let section = |title: &str, findings: Vec<Finding>| {
        findings.iter().fold(format!("{title}\n"), |text, finding| text + &finding.to_string())
    };
    let check = |path: &PathBuf| Ok(section(&path.to_string_lossy(), doctor::check_binary(path)?));
    let mut sections = args.binaries.iter().map(check).collect::<Result<Vec<_>>>()?;
    sections.insert(0, section("This machine", doctor::check_machine()?));
    output::emit(None, (printable_lines(sections.join("\n").trim_end()) + "\n").as_bytes())?;
    Ok(ExitCode::SUCCESS)
}
