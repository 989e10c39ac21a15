//! `alloc-flame probes`.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use crate::collect::kernel::register::{self, Definition, Probes, Tracefs};
use crate::support::io::{output, terminal};
use crate::support::perf_commands::Subject;
use crate::support::text::counted;

/// List a binary's probes, or register them for `perf record`
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  alloc-flame probes list target/debug/deps/demo-87a6fc047a4a7409
  sudo \"$(command -v alloc-flame)\" probes add target/debug/deps/demo-87a6fc047a4a7409")]
pub struct Args {
    action: Action,
    /// An executable with a LockedAllocator, from probe-alloc or stats_alloc_helper
    binary: PathBuf,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Action {
    /// Show each probe's event name, file offset and semaphore
    List,
    /// Register the probes as sdt_LockedAllocator:NAME; needs root
    Add,
    /// Remove this binary's probes, and no others; needs root
    Remove,
}

fn describe(definition: &Definition) -> String {
    let semaphore =
        definition.semaphore_offset.map_or_else(|| "none".to_owned(), |offset| format!("{offset:#x}"));
    let arguments = counted(definition.arguments.len() as u64, "argument");
    let (name, offset) = (definition.perf_name(), definition.file_offset);
    format!("{name:<36} offset {offset:#x}, semaphore {semaphore}, {arguments}\n")
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (verb, definitions) = match args.action {
        Action::List => {
            let lines: String =
                Probes::required(&args.binary)?.definitions("").iter().map(describe).collect();
            output::emit(None, lines.as_bytes())?;
            return Ok(ExitCode::SUCCESS);
        }
        Action::Add => ("added", Probes::required(&args.binary)?.add(&Tracefs::open()?)?),
        Action::Remove => ("removed", register::remove(&args.binary, &Tracefs::open()?)?),
    };
    let events: BTreeSet<String> =
        definitions.iter().map(|definition| definition.perf_name() + "\n").collect();
    let count = counted(events.len() as u64, "event");
    terminal::say(format_args!("{verb} {count} for {}", args.binary.display()));
    if matches!(args.action, Action::Add) {
        let subject = Subject::among([&*args.binary]);
        terminal::say(format_args!(
            "Record them, with stacks:\n    {}\nOr let this do it all:\n    {}",
            subject.perf_record(),
            subject.with_backend()
        ));
    }
    output::emit(None, events.into_iter().collect::<String>().as_bytes())?;
    Ok(ExitCode::SUCCESS)
}
