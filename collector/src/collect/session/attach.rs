//! Recording a process that is already running.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::collector::Collector;
use super::kernel_tracer::{KernelTracer, PAUSE};
use super::mode::{Mode, Recorder};
use super::schedule::Plan;
use crate::collect::analysis::history::Sight;
use crate::collect::assemble::Draft;
use crate::collect::kernel::{RunningProcess, Scope};
use crate::collect::source::probe::{Hits, WINDOW_ONLY, Window};
use crate::collect::symbolize::Symbols;
use crate::support::io::{clock, interrupt, terminal};
use crate::support::procfs;
use crate::support::text::counted;

const OLDER_BLOCKS_UNSEEN: &str = "--sample does not see the frees of blocks from before the attach, so while a cache replaces those, only the process's size bounds its growth; look past that time with --from";

/// Records until `duration` has passed, the process ends, or the user interrupts.
/// `on_start` is called once the probes are attached.
pub fn attach(
    mode: Mode,
    pid: u32,
    duration: Option<Duration>,
    plan: Plan,
    on_start: impl FnOnce() -> Result<()>,
) -> Result<Draft> {
    let Recorder::Kernel(method, sample) = mode.recorder() else {
        bail!(
            "the builtin backend can only trace a command that it starts; use `--backend ebpf` or `perf` with --pid"
        );
    };
    let running = RunningProcess::find(pid)?;
    let symbols = running.workspace().map_or_else(Symbols::default, |root| Symbols::for_workspace(&root));
    let mut collector = Collector::new(mode.source(), &symbols, running.executable());
    let tracer = KernelTracer::new(method, Scope::Process(running.pid), Vec::new(), sample)?;
    on_start()?;
    let session = tracer.helper.follow(running.pid)?;
    let (window, started) = (Window::from_now(), Instant::now());
    collector.attach_to(running.pid);
    collector.follow(plan, Sight::SomeBlocks);
    terminal::say(format_args!("Tracing process {}; Ctrl-C ends the recording.", running.pid));
    if let others @ 1.. = running.other_instances() {
        terminal::warn(format_args!(
            "the probes also slow down, but do not record, {} of the same executable",
            counted(others as u64, "other instance")
        ));
    }
    let poll = || {
        let left = duration.map_or(PAUSE, |duration| duration.saturating_sub(started.elapsed()));
        std::thread::sleep(left.min(PAUSE));
        Ok((left.is_zero() || interrupt::requested() || !running.is_alive()).then(clock::now))
    };
    let mut hits = Hits::attached_late();
    hits.trace.warnings.insert(WINDOW_ONLY.into());
    hits.trace.warnings.extend(sample.map(|_| OLDER_BLOCKS_UNSEEN.into()));
    let (mut trace, end) = tracer.record(session, (hits, window), &mut collector, poll)?;
    collector.detach(&trace, end);
    // This takes the probes off, so the process is back at full speed before any more debug info is read.
    drop(tracer);
    // The perf backend makes a trace of its own, which lacks the warning above.
    trace.warnings.insert(WINDOW_ONLY.into());
    let programs = trace.processes.iter_mut().filter_map(|process| process.program.as_mut());
    for path in programs.chain(trace.stacks.modules.iter_mut().map(|module| &mut module.path)) {
        if let Some(name) = path.to_str().and_then(|path| path.strip_suffix(procfs::DELETED_SUFFIX)) {
            *path = name.into();
        }
    }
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
