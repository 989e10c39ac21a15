//! Recording a process that is already running.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::collector::Collector;
use super::kernel_tracer::{KernelTracer, PAUSE};
use super::mode::{Backend, Mode, Recorder};
use super::schedule::Plan;
use crate::collect::analysis::history::Sight;
use crate::collect::assemble::Draft;
use crate::collect::event::Trace;
use crate::collect::event::sample::Interval;
use crate::collect::kernel::{Method, Privilege, RunningProcess, Scope};
use crate::collect::source::probe::{Hits, WINDOW_ONLY, Window};
use crate::collect::symbolize::Symbols;
use crate::profile::Source;
use crate::support::elf::Elf;
use crate::support::io::{clock, interrupt, terminal};
use crate::support::procfs::{self, AddressSpace};
use crate::support::text::counted;

const OLDER_BLOCKS_UNSEEN: &str = "--sample does not see the frees of blocks from before the attach, so while a cache replaces those, only the process's size bounds its growth; look past that time with --from";

/// The backend for a process when the user names none. Its own probes show more than the shim can, such as its
/// regions, so they are used wherever that takes no more privileges.
pub fn backend_for(pid: u32) -> Result<Backend> {
    let running = RunningProcess::find(pid)?;
    let is_static =
        running.executable().is_some_and(|path| Elf::open(&path).is_ok_and(|elf| elf.is_static()));
    let needs_root_anyway = || Privilege::is_own() || AddressSpace::open(running.pid).is_err();
    // Another user's executable cannot be read here, but the helper can read it under sudo.
    let may_have_probes =
        || running.executable().is_none() && !Privilege::is_own() || running.probed_files().is_ok();
    let uses_probes =
        cfg!(not(target_arch = "x86_64")) || is_static || may_have_probes() && needs_root_anyway();
    Ok(if uses_probes { Backend::Ebpf } else { Backend::Builtin })
}

/// One recording of a running process.
struct Visit<'a> {
    running: &'a RunningProcess,
    symbols: &'a Symbols,
    duration: Option<Duration>,
    plan: Plan,
    sample: Option<Interval>,
}

/// Records until `duration` has passed, the process ends, or the user interrupts.
/// `on_start` is called once it is known that the process can be recorded.
pub fn attach(
    mode: Mode,
    pid: u32,
    duration: Option<Duration>,
    plan: Plan,
    on_start: impl FnOnce() -> Result<()>,
) -> Result<Draft> {
    let running = &RunningProcess::find(pid)?;
    let symbols = &running.workspace().map_or_else(Symbols::default, |root| Symbols::for_workspace(&root));
    let sample = mode.sample();
    let visit = Visit { running, symbols, duration, plan, sample };
    let (mut collector, mut trace, end) = match mode.recorder() {
        Recorder::Builtin(_) => {
            visit.through_shim(on_start).with_context(|| format!("cannot attach to process {pid}"))?
        }
        Recorder::Kernel(method, _) => visit.through_probes(mode.source(), method, on_start)?,
    };
    collector.detach(&trace, end);
    trace.warnings.extend(caveats(sample));
    let mut draft = collector.finish(&trace);
    if draft.profile.tests.is_empty() {
        let what =
            if sample.is_some() { "allocated too little for a sample" } else { "did not call its allocator" };
        draft
            .profile
            .recording
            .warnings
            .insert(format!("process {} {what} while it was traced", running.pid));
    }
    Ok(draft)
}

fn caveats(sample: Option<Interval>) -> impl Iterator<Item = String> {
    [WINDOW_ONLY].into_iter().chain(sample.map(|_| OLDER_BLOCKS_UNSEEN)).map(String::from)
}

impl<'a> Visit<'a> {
    /// The recording's time starts now.
    fn begin(&self, collector: &mut Collector) -> Instant {
        collector.follow(self.plan.clone(), Sight::SomeBlocks);
        terminal::say(format_args!("Tracing process {}; Ctrl-C ends the recording.", self.running.pid));
        Instant::now()
    }

    fn time_left(&self, started: Instant) -> Duration {
        let left = self.duration.map_or(Duration::MAX, |duration| duration.saturating_sub(started.elapsed()));
        if interrupt::requested() { Duration::ZERO } else { left }
    }

    #[cfg(target_arch = "x86_64")]
    fn through_shim(
        &self,
        on_start: impl FnOnce() -> Result<()>,
    ) -> Result<(Collector<'a>, Trace, Duration)> {
        let target = crate::collect::source::builtin::attach::Target::new(self.running.pid)?;
        // An exact recording makes the process wait for the collector, so the slowest work is done beforehand.
        target.own_files().for_each(|file| self.symbols.held(&file.path, &file.elf).prepare());
        let (mut collector, started) =
            (Collector::new(Source::Builtin, self.symbols, None), std::cell::OnceCell::new());
        collector.attach_to(self.running.pid);
        on_start()?;
        let begin = |collector: &mut Collector, trace: &mut Trace| {
            trace.warnings.extend(caveats(self.sample));
            started.get_or_init(|| self.begin(collector));
        };
        let precision = self.plan.every.into_iter().chain(self.duration).min().unwrap_or(Duration::MAX) / 10;
        let is_over = || started.get().is_some_and(|&started| self.time_left(started).is_zero());
        let (trace, end) =
            target.record(self.sample, precision, &mut collector, Collector::attend, begin, is_over)?;
        Ok((collector, trace, end))
    }

    #[cfg(not(target_arch = "x86_64"))]
    fn through_shim(&self, _: impl FnOnce() -> Result<()>) -> Result<(Collector<'a>, Trace, Duration)> {
        anyhow::bail!(
            "the builtin backend attaches only on x86-64; add a LockedAllocator, and use `--backend ebpf`"
        )
    }

    fn through_probes(
        &self,
        source: Source,
        method: Method,
        on_start: impl FnOnce() -> Result<()>,
    ) -> Result<(Collector<'a>, Trace, Duration)> {
        let running = self.running;
        let mut collector = Collector::new(source, self.symbols, running.executable());
        let tracer = KernelTracer::new(method, Scope::Process(running.pid), Vec::new(), self.sample)?;
        on_start()?;
        let session = tracer.helper.follow(running.pid)?;
        let window = Window::from_now();
        collector.attach_to(running.pid);
        let started = self.begin(&mut collector);
        if let others @ 1.. = running.other_instances() {
            terminal::warn(format_args!(
                "the probes also slow down, but do not record, {} of the same executable",
                counted(others as u64, "other instance")
            ));
        }
        let poll = || {
            std::thread::sleep(self.time_left(started).min(PAUSE));
            Ok((self.time_left(started).is_zero() || !running.is_alive()).then(clock::now))
        };
        let mut hits = Hits::attached_late();
        hits.trace.warnings.extend(caveats(self.sample));
        let (mut trace, end) = tracer.record(session, (hits, window), &mut collector, poll)?;
        let programs = trace.processes.iter_mut().filter_map(|process| process.program.as_mut());
        for path in programs.chain(trace.stacks.modules.iter_mut().map(|module| &mut module.path)) {
            if let Some(name) = path.to_str().and_then(|path| path.strip_suffix(procfs::DELETED_SUFFIX)) {
                *path = name.into();
            }
        }
        Ok((collector, trace, end))
    }
}
