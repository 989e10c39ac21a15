//! Reading a recording that another tool made.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{Collected, Collector, Spool};
use crate::elf::Elf;
use crate::io::input;
use crate::profile::Source;
use crate::source::perf_script;
use crate::symbolize::Symbols;

/// Reads `path`, or stdin for `-`. Samples of events that match one of `globs` count as calls.
pub fn read_recording(path: &Path, globs: &[String], binary: Option<PathBuf>) -> Result<Collected> {
    if let Some(binary) = &binary {
        Elf::open(binary)?;
    }
    let mut spool = Spool::new()?;
    let read =
        |spool: &mut Spool| perf_script::read(&mut input::open(path)?, globs, binary.as_deref(), spool);
    let mut trace =
        read(&mut spool).with_context(|| format!("cannot read the recording {}", input::name(path)))?;

    let file = if input::is_stdin(path) { Path::new("/dev/stdin") } else { path };
    let written = file
        .metadata()
        .ok()
        .filter(|metadata| metadata.is_file())
        .and_then(|metadata| metadata.modified().ok());
    trace.stacks.modules.iter_mut().for_each(|module| module.recorded_by = written);

    let symbols = Symbols::default();
    let mut collector = Collector::new(&symbols, binary);
    spool.replay(&trace, &mut collector)?;
    Ok(collector.finish(&trace, Source::Perf))
}
