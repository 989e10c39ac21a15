//! Tracing a process as it runs, with any backend.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, bail};

use super::{Collected, Collector};
use crate::io::child::{Ended, Settings};
use crate::profile::Source;
use crate::source::builtin;
use crate::symbolize::Symbols;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Backend {
    /// The in-process recorder; needs no privileges
    #[default]
    Builtin,
    /// `perf record` on the probes; needs root or sudo
    Perf,
    /// An eBPF program on the probes; needs root or sudo
    Ebpf,
}

/// A backend that is ready to trace commands, several at a time.
pub struct Tracer {
    /// Record `malloc` even in a program that has a `LockedAllocator`.
    force_malloc: bool,
}

impl Tracer {
    /// `binaries` are the executables that will be run, for backends that attach to files.
    pub fn start(backend: Backend, _binaries: &[PathBuf], force_malloc: bool) -> Result<Self> {
        if backend != Backend::Builtin {
            bail!("this backend is not built yet");
        }
        Ok(Self { force_malloc })
    }

    pub fn source(&self) -> Source {
        Source::Builtin
    }

    /// Runs `command` to its end, with its threads and child processes.
    pub fn trace(
        &self,
        mut command: Command,
        settings: Settings,
        symbols: &Symbols,
    ) -> Result<(Collected, Ended)> {
        if self.force_malloc {
            builtin::shim::force_malloc(&mut command);
        }
        let mut collector = Collector::new(symbols, None);
        let (trace, ended) = builtin::record(command, settings, &mut collector)?;
        Ok((collector.finish(&trace, self.source()), ended))
    }
}

/// Traces a running process until `duration` has passed, it ends, or the user interrupts.
pub fn attach(_backend: Option<Backend>, _pid: u32, _duration: Option<Duration>) -> Result<Collected> {
    bail!("attaching is not built yet")
}
