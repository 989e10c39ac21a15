//! Tracing a process as it runs, with any backend.

mod guarded;
mod kernel_tracer;

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::history::Sight;
use super::{Collected, Collector, Plan, heap};
use crate::collect::event::sample::Interval;
use crate::collect::kernel::Method;
use crate::collect::source::builtin;
use crate::collect::symbolize::Symbols;
use crate::profile::{ProtectKey, Source};
use crate::support::io::child::{Ended, Settings};
use kernel_tracer::KernelTracer;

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

impl Backend {
    pub fn check_modes(self, inspects: bool, guards: bool) -> Result<()> {
        for (flag, is_on) in [("--inspect", inspects), ("--guard", guards)] {
            ensure!(!is_on || self == Self::Builtin, "{flag} needs the builtin backend; leave out --backend");
        }
        Ok(())
    }

    pub fn check_sampling(self) -> Result<()> {
        ensure!(
            self != Self::Perf,
            "the perf backend cannot sample; leave out --backend, or use `--backend ebpf`"
        );
        Ok(())
    }

    fn method(self) -> Option<Method> {
        match self {
            Self::Builtin => None,
            Self::Perf => Some(Method::Perf),
            // This lets the tests take the path of older kernels.
            Self::Ebpf if std::env::var_os("__ALLOC_FLAME_SINGLE_UPROBES").is_some() => {
                Some(Method::EbpfPerSite)
            }
            Self::Ebpf => Some(Method::Ebpf),
        }
    }
}

/// A backend that is ready to trace commands, several at a time.
pub struct Tracer {
    /// Record `malloc` even in a program that has a `LockedAllocator`.
    force_malloc: bool,
    inspects: bool,
    /// Under `--guard`, the blocks to protect.
    guard: Option<Vec<ProtectKey>>,
    plan: Option<Plan>,
    sample: Option<Interval>,
    /// `None` for the builtin backend.
    kernel: Option<KernelTracer>,
}

impl Tracer {
    /// `binaries` are the executables that will be run, for backends that attach to files.
    /// The perf backend cannot sample, and a sampling tracer cannot inspect or guard.
    pub fn start(
        backend: Backend,
        binaries: &[PathBuf],
        force_malloc: bool,
        sample: Option<Interval>,
    ) -> Result<Self> {
        let binaries = if force_malloc { &[] } else { binaries };
        let kernel =
            backend.method().map(|method| KernelTracer::start(method, binaries, sample)).transpose()?;
        Ok(Self { force_malloc, inspects: false, guard: None, plan: None, sample, kernel })
    }

    /// Only the builtin backend can inspect.
    pub fn inspecting(self, inspects: bool) -> Self {
        Self { inspects, ..self }
    }

    /// Likewise, and not both at once.
    pub fn guarding(self, guard: Option<Vec<ProtectKey>>) -> Self {
        Self { guard, ..self }
    }

    /// Has each recording looked at while it goes on. The perf backend has its events only afterwards.
    pub fn watching(self, plan: Plan) -> Self {
        Self { plan: Some(plan), ..self }
    }

    pub fn source(&self) -> Source {
        self.kernel.as_ref().map_or(Source::Builtin, KernelTracer::source)
    }

    /// Runs `command` to its end, with its threads and child processes.
    pub fn trace(
        &self,
        command: Command,
        settings: Settings,
        symbols: &Symbols,
    ) -> Result<(Collected, Ended)> {
        self.trace_into(|| Collector::new(symbols, None), command, settings)
    }

    /// An inspected test is run twice, with a collector for each run.
    pub fn trace_into<'a>(
        &self,
        new_collector: impl Fn() -> Collector<'a>,
        mut command: Command,
        settings: Settings,
    ) -> Result<(Collected, Ended)> {
        // The other modes' own memory would pass for the allocator's, and so would blocks that are not sampled.
        let sight = if self.inspects || self.guard.is_some() || self.sample.is_some() {
            Sight::Part
        } else {
            Sight::EveryBlock
        };
        let new_collector = || {
            let mut collector = new_collector();
            self.plan.iter().for_each(|plan| collector.watch(plan.clone(), self.source(), sight));
            collector
        };
        if self.force_malloc {
            builtin::shim::force_malloc(&mut command);
        }
        if self.inspects {
            return heap::inspect(new_collector, command, settings);
        }
        if let Some(protected) = &self.guard {
            return guarded::guard(new_collector, command, settings, protected);
        }
        let mut collector = new_collector();
        let (trace, ended) = match (&self.kernel, self.sample) {
            (Some(kernel), _) => kernel.trace(command, settings, &mut collector)?,
            (None, Some(interval)) => builtin::record_sampling(command, settings, &mut collector, interval)?,
            (None, None) => builtin::record(command, settings, &mut collector)?,
        };
        Ok((collector.finish(&trace, self.source()), ended))
    }
}

/// Traces a running process until `duration` has passed, it ends, or the user interrupts.
/// `on_start` is called once the probes are attached.
pub fn attach(
    backend: Option<Backend>,
    pid: u32,
    duration: Option<Duration>,
    sample: Option<Interval>,
    plan: Plan,
    on_start: impl FnOnce() -> Result<()>,
) -> Result<Collected> {
    let Some(method) = backend.unwrap_or(Backend::Ebpf).method() else {
        bail!(
            "the builtin backend can only trace a command that it starts; use `--backend ebpf` or `perf` with --pid"
        );
    };
    kernel_tracer::attach(method, pid, duration, sample, plan, on_start)
}
