//! Tracing through the kernel's probes: commands, and processes that are already running.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};

use crate::collect::estimated::OLDER_BLOCKS_UNSEEN;
use crate::collect::event::Trace;
use crate::collect::event::sample::Interval;
use crate::collect::history::Sight;
use crate::collect::kernel::{Helper, Method, ProbedFile, RunningProcess, Scope, Session};
use crate::collect::source::builtin::shim;
use crate::collect::source::probe::{Hits, WINDOW_ONLY, Window};
use crate::collect::source::{ebpf, other_version, perf_data};
use crate::collect::symbolize::Symbols;
use crate::collect::{Collected, Collector, Plan};
use crate::profile::{Hook, Source};
use crate::support::io::child::{Child, Ended, Settings};
use crate::support::io::{clock, interrupt, terminal};
use crate::support::procfs;
use crate::support::text::counted;

const PAUSE: Duration = Duration::from_millis(10);

pub struct KernelTracer {
    helper: Helper,
    method: Method,
    /// The programs whose own probes are attached. Any other is seen through the shim's.
    programs: Vec<ProbedFile>,
    /// Under `--sample`, the interval, which is a power of two.
    sample_bytes: Option<u64>,
}

/// The file that `name` runs, or else names.
fn locate(name: &OsStr) -> PathBuf {
    let folders = std::env::var_os("PATH").filter(|_| !name.as_encoded_bytes().contains(&b'/'));
    let on_path = folders.and_then(|folders| {
        std::env::split_paths(&folders).map(|folder| folder.join(name)).find(|path| path.is_file())
    });
    std::path::absolute(on_path.as_deref().unwrap_or(name.as_ref())).unwrap_or_default()
}

impl KernelTracer {
    fn new(
        method: Method,
        scope: Scope,
        programs: Vec<ProbedFile>,
        sample: Option<Interval>,
    ) -> Result<Self> {
        let sample_bytes = sample.and_then(|asked| Interval::of_sites(asked.sites())).map(Interval::bytes);
        let advice = match scope {
            Scope::Commands(_) => "`--backend builtin` needs no privileges and gives the same numbers",
            Scope::Process(_) => {
                "`alloc-flame collect --backend builtin -- COMMAND` traces any new process, without privileges"
            }
        };
        let name = if method == Method::Perf { "perf" } else { "ebpf" };
        let helper = Helper::start(method, scope, sample_bytes)
            .map_err(|error| anyhow!("the {name} backend cannot run: {error:#}\n{advice}"))?;
        Ok(Self { helper, method, programs, sample_bytes })
    }

    /// Those of `candidates` that are no executables with probes are passed over.
    pub fn start(method: Method, candidates: &[PathBuf], sample: Option<Interval>) -> Result<Self> {
        let (mut paths, mut programs) = (vec![shim::path()?.into_os_string()], Vec::<ProbedFile>::new());
        for path in candidates.iter().map(|name| locate(name.as_os_str())) {
            if !programs.iter().any(|program| program.is_at(&path))
                && let Ok(Some(sites)) = ProbedFile::of(&path)
            {
                // If the program could not tell the shim to stand aside, both would report each call.
                ensure!(sites.knows_this_shim, other_version(path.display()));
                paths.push(sites.path().into());
                programs.push(sites);
            }
        }
        Self::new(method, Scope::Commands(paths), programs, sample)
    }

    pub fn source(&self) -> Source {
        if self.method == Method::Perf { Source::Perf } else { Source::Ebpf }
    }

    fn is_attached(&self, path: &Path) -> bool {
        self.programs.iter().any(|program| program.is_at(path))
    }

    /// Reads the session while another thread calls `poll`, until that has a result.
    fn record<T: Send>(
        &self,
        mut session: Session,
        (mut hits, window): (Hits, Window),
        collector: &mut Collector,
        mut poll: impl FnMut() -> Result<Option<T>> + Send,
    ) -> Result<(Trace, T)> {
        (hits.trace.records_frees, hits.trace.has_sizes) = (true, true);
        hits.trace.sample_bytes = self.sample_bytes;
        let (id, has_failed) = (session.id, AtomicBool::new(false));
        let (trace, outcome) = std::thread::scope(|scope| {
            let waiter = scope.spawn(|| {
                let mut polls =
                    std::iter::repeat_with(|| poll().transpose()).take_while(|_| !has_failed.load(Relaxed));
                let outcome = polls.find_map(|outcome| outcome);
                window.close();
                self.helper.end(id);
                outcome
            });
            let trace = if self.method == Method::Perf {
                let options = perf_data::Options { live: Some(&window), ..perf_data::Options::default() };
                perf_data::read(&mut session, options, collector)
            } else {
                ebpf::read(&mut session, hits, collector)
            };
            has_failed.store(trace.is_err(), Relaxed);
            drop(session);
            (trace, waiter.join().ok().flatten())
        });
        let mut trace = trace.context("the recording broke off")?;
        (trace.records_frees, trace.has_sizes) = (true, true);
        trace.probes.extend(["alloc", "dealloc", "realloc"].map(String::from));
        if trace.lost_events != Some(0) || trace.is_damaged {
            let advice = "the kernel's buffer overflowed; set ALLOC_FLAME_BUFFER_KIB higher, or use `--backend builtin`";
            trace.warnings.insert(advice.into());
        }
        Ok((trace, outcome.context("cannot wait for the traced process")??))
    }

    pub fn trace(
        &self,
        mut command: Command,
        settings: Settings,
        collector: &mut Collector,
    ) -> Result<(Trace, Ended)> {
        shim::preload(&mut command, &shim::path()?, None);
        // What a script or cargo will run is not known, so no `LockedAllocator` may take over there.
        let is_attached = |word| self.is_attached(&locate(word));
        let is_malloc_only = !is_attached(command.get_program()) && !command.get_args().any(is_attached);
        if is_malloc_only {
            shim::force_malloc(&mut command);
        }
        let session = self.helper.follow(rustix::thread::gettid().as_raw_pid().cast_unsigned())?;
        interrupt::check()?;
        let mut child = Child::spawn(command, settings).inspect_err(|_| self.helper.end(session.id))?;
        let mut hits = Hits::default();
        hits.trace.sees_whole_processes = true;
        let (mut trace, ended) =
            self.record(session, (hits, Window::always()), collector, || child.wait(PAUSE))?;
        trace.sees_whole_processes = true;
        if !is_malloc_only {
            self.hide_unattached(&mut trace);
        }
        Ok((trace, ended))
    }

    /// The shim stands aside for any `LockedAllocator`, also for one whose probes nobody listens to.
    fn hide_unattached(&self, trace: &mut Trace) {
        let under_shim = trace.processes.iter().filter(|process| process.hook == Some(Hook::Malloc));
        let mut programs: BTreeSet<PathBuf> =
            under_shim.filter_map(|process| process.program.clone()).collect();
        programs.retain(|path| {
            !self.is_attached(path) && ProbedFile::of(path).is_ok_and(|sites| sites.is_some())
        });
        for process in &mut trace.processes {
            process.is_hidden |= process.program.as_ref().is_some_and(|path| programs.contains(path));
        }
        trace.warnings.extend(programs.iter().map(|path| {
            format!(
                "a child process ran {}, whose probes were not attached; trace it by itself, or use `--backend builtin`",
                path.display()
            )
        }));
    }
}

pub fn attach(
    method: Method,
    pid: u32,
    duration: Option<Duration>,
    sample: Option<Interval>,
    plan: Plan,
    on_start: impl FnOnce() -> Result<()>,
) -> Result<Collected> {
    let running = RunningProcess::find(pid)?;
    let symbols = running.workspace().map_or_else(Symbols::default, |root| Symbols::for_workspace(&root));
    let mut collector = Collector::new(&symbols, running.executable());
    let tracer = KernelTracer::new(method, Scope::Process(running.pid), Vec::new(), sample)?;
    on_start()?;
    let session = tracer.helper.follow(running.pid)?;
    let (window, started) = (Window::from_now(), Instant::now());
    collector.attach_to(running.pid);
    collector.watch(plan, tracer.source(), Sight::Part);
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
    // The process is back at full speed before any more debug info is read.
    let source = tracer.source();
    drop(tracer);
    trace.warnings.insert(WINDOW_ONLY.into());
    let programs = trace.processes.iter_mut().filter_map(|process| process.program.as_mut());
    for path in programs.chain(trace.stacks.modules.iter_mut().map(|module| &mut module.path)) {
        if let Some(name) = path.to_str().and_then(|path| path.strip_suffix(procfs::DELETED_SUFFIX)) {
            *path = name.into();
        }
    }
    let mut collected = collector.finish(&trace, source);
    if collected.profile.tests.is_empty() {
        let what =
            if sample.is_some() { "allocated too little for a sample" } else { "did not call its allocator" };
        let warning = format!("process {} {what} while it was traced", running.pid);
        collected.profile.recording.warnings.insert(warning);
    }
    Ok(collected)
}
