//! What to record, and with which backend. Only the mixes that work can be expressed.

use anyhow::{Result, bail};

use crate::collect::analysis::history::Sight;
use crate::collect::event::sample::Interval;
use crate::collect::kernel::Method;
use crate::collect::source::builtin::Setup;
use crate::profile::Source;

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

#[derive(Clone, Copy, Debug)]
pub enum Mode<'a> {
    Builtin(Setup<'a>),
    Ebpf { sample: Option<Interval> },
    Perf,
}

impl<'a> Mode<'a> {
    /// Fails, with the fix, if the backend cannot do what `setup` asks for.
    pub fn new(backend: Backend, setup: Setup<'a>) -> Result<Self> {
        Ok(match (backend, setup) {
            (Backend::Builtin, _) => Self::Builtin(setup),
            (Backend::Ebpf, Setup::Exact) => Self::Ebpf { sample: None },
            (Backend::Ebpf, Setup::Sample(interval)) => Self::Ebpf { sample: Some(interval) },
            (Backend::Perf, Setup::Exact) => Self::Perf,
            (Backend::Perf, Setup::Sample(_)) => {
                bail!("the perf backend cannot sample; leave out --backend, or use `--backend ebpf`")
            }
            (_, Setup::Inspect { .. }) => bail!("--inspect needs the builtin backend; leave out --backend"),
            (_, Setup::Guard { .. }) => bail!("--guard needs the builtin backend; leave out --backend"),
        })
    }

    pub fn source(self) -> Source {
        match self {
            Self::Builtin(_) => Source::Builtin,
            Self::Ebpf { .. } => Source::Ebpf,
            Self::Perf => Source::Perf,
        }
    }

    /// Sampling sees only some blocks, `--inspect` and `--guard` take memory of their own, and no probe reports
    /// a thread's stack.
    pub(super) fn sight(self) -> Sight {
        match self {
            Self::Builtin(Setup::Exact) => Sight::HeapAndStacks,
            Self::Ebpf { sample: None } | Self::Perf => Sight::WholeHeap,
            _ => Sight::SomeBlocks,
        }
    }

    pub(super) fn sample(self) -> Option<Interval> {
        match self {
            Self::Builtin(Setup::Sample(interval)) => Some(interval),
            Self::Ebpf { sample } => sample,
            Self::Builtin(_) | Self::Perf => None,
        }
    }

    pub(super) fn recorder(self) -> Recorder<'a> {
        match self {
            Self::Builtin(setup) => Recorder::Builtin(setup),
            // This variable lets the tests take the path of older kernels.
            Self::Ebpf { sample } if std::env::var_os("__ALLOC_FLAME_SINGLE_UPROBES").is_some() => {
                Recorder::Kernel(Method::EbpfPerSite, sample)
            }
            Self::Ebpf { sample } => Recorder::Kernel(Method::Ebpf, sample),
            Self::Perf => Recorder::Kernel(Method::Perf, None),
        }
    }
}

/// Which part of the collector records in a mode, and with what settings.
pub(super) enum Recorder<'a> {
    Builtin(Setup<'a>),
    Kernel(Method, Option<Interval>),
}
