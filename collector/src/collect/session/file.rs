//! Reading a recording that another tool made.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::collector::Collector;
use super::spool::Spool;
use super::sudo;
use crate::collect::assemble::{Draft, stackless};
use crate::collect::event::Trace;
use crate::collect::source::{bpftrace, perf_data, perf_script};
use crate::collect::symbolize::Symbols;
use crate::profile::Source;
use crate::support::elf::Elf;
use crate::support::io::input;
use crate::support::perf_commands::Subject;

/// Reads `path`, or stdin for `-`. Samples of events that match one of `globs` count as calls.
pub fn read_recording(path: &Path, globs: &[String], binary: Option<PathBuf>) -> Result<Draft> {
    if let Some(binary) = &binary {
        Elf::open(binary)?;
    }
    let mut spool = Spool::new()?;
    let (mut trace, source) = read(path, globs, binary.as_deref(), &mut spool)
        .with_context(|| format!("cannot read the recording {}", input::name(path)))?;

    let file = if input::is_stdin(path) { Path::new("/dev/stdin") } else { path };
    let written = file
        .metadata()
        .ok()
        .filter(|metadata| metadata.is_file())
        .and_then(|metadata| metadata.modified().ok());
    trace.stacks.modules.iter_mut().for_each(|module| module.recorded_by = written);

    let symbols = Symbols::default();
    let mut collector = Collector::new(source, &symbols, binary);
    spool.replay(&trace, &mut collector)?;
    let mut draft = collector.finish(&trace);
    stackless::judge(&mut draft, &trace);
    Ok(draft)
}

/// Room for a traced program's own output, ahead of the first line that shows the format.
const SNIFF_BYTES: u64 = 1 << 20;

fn read(path: &Path, globs: &[String], binary: Option<&Path>, spool: &mut Spool) -> Result<(Trace, Source)> {
    let copy = is_forbidden(path).then(|| sudo::copy(path)).transpose()?;
    let path_of_copy = copy.as_ref().map(|copy| PathBuf::from(format!("/proc/self/fd/{}", copy.as_raw_fd())));
    let path = path_of_copy.as_deref().unwrap_or(path);
    let options = perf_data::Options { globs, binary, live: None };
    if !input::is_stdin(path)
        && let Some(file) = open_perf_data(path, binary)?
    {
        return Ok((perf_data::read_file(&file, options, spool)?, Source::Perf));
    }
    let (start, mut input) = input::peek(input::open(path)?, SNIFF_BYTES)?;
    Ok(if perf_data::is_format_of(&start) {
        (perf_data::read(&mut input, options, spool)?, Source::Perf)
    } else if bpftrace::is_format_of(&start) {
        (bpftrace::read(&mut input, spool)?, Source::Bpftrace)
    } else {
        (perf_script::read(&mut input, globs, binary, spool)?, Source::Perf)
    })
}

fn is_forbidden(path: &Path) -> bool {
    // Opening a named pipe would use up its writer.
    let open = || if path.metadata()?.is_file() { File::open(path).map(drop) } else { Ok(()) };
    !input::is_stdin(path) && open().is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
}

/// The file, if it is a `perf.data` that can be read in place.
fn open_perf_data(path: &Path, binary: Option<&Path>) -> Result<Option<File>> {
    let open = || if path.metadata()?.is_file() { File::open(path).map(Some) } else { Ok(None) };
    match open() {
        Ok(Some(file)) => {
            let mut start = Vec::new();
            (&file).take(perf_data::STREAM_HEADER_BYTES).read_to_end(&mut start)?;
            Ok(perf_data::is_file_layout(&start).then_some(file))
        }
        Ok(None) if path.is_dir() => {
            bail!("it is a folder; name a file, and leave `--threads` and `--kcore` out of `perf record`")
        }
        Ok(None) => Ok(None),
        Err(error) if error.kind() == ErrorKind::NotFound => bail!(
            "there is no such file. Name a recording, pipe one in, or trace a command with `alloc-flame collect -- COMMAND`. This does so with perf:\n    {}",
            Subject::among(binary).with_backend()
        ),
        Err(error) => Err(error.into()),
    }
}
