//! Recording with perf or eBPF, through the privileged helper that attaches the probes.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};

use super::collector::Collector;
use crate::collect::event::Trace;
use crate::collect::event::sample::Interval;
use crate::collect::kernel::{Helper, Method, ProbedFile, Scope, Session};
use crate::collect::source::builtin::shim;
use crate::collect::source::probe::{Hits, Window};
use crate::collect::source::{ebpf, other_version, perf_data};
use crate::profile::Hook;
use crate::support::io::child::{Child, Ended, Settings};
use crate::support::io::interrupt;

/// How often to ask whether the traced process has ended.
pub const PAUSE: Duration = Duration::from_millis(10);

pub struct KernelTracer {
    pub helper: Helper,
    method: Method,
    /// The programs whose own probes are attached. Any other is seen through the shim's.
    programs: Vec<ProbedFile>,
    /// Under `--sample`, the interval, which is a power of two.
    sample_bytes: Option<u64>,
}

/// The file that a shell would run for `name`. If none is on the `PATH`, `name` is taken as a path.
fn locate(name: &OsStr) -> PathBuf {
    let folders = std::env::var_os("PATH").filter(|_| !name.as_encoded_bytes().contains(&b'/'));
    let on_path = folders.and_then(|folders| {
        std::env::split_paths(&folders).map(|folder| folder.join(name)).find(|path| path.is_file())
    });
    std::path::absolute(on_path.as_deref().unwrap_or(name.as_ref())).unwrap_or_default()
}

impl KernelTracer {
    pub fn new(
        method: Method,
        scope: Scope,
        programs: Vec<ProbedFile>,
        sample: Option<Interval>,
    ) -> Result<Self> {
        let sample_bytes = sample.and_then(|asked| Interval::of_sites(asked.sites())).map(Interval::bytes);
        let advice = match scope {
            Scope::Commands(_) => "`--backend builtin` needs no privileges and gives the same numbers",
            Scope::Process(_) => {
                "`--backend builtin` needs no probes, and only the right to ptrace, which root has; it takes any dynamically linked program"
            }
        };
        let name = if method == Method::Perf { "perf" } else { "ebpf" };
        let helper = Helper::start(method, scope, sample_bytes)
            .map_err(|error| anyhow!("the {name} backend cannot run: {error:#}\n{advice}"))?;
        Ok(Self { helper, method, programs, sample_bytes })
    }

    /// Attaches to the shim, and to each of `candidates` that is an executable with probes.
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

    fn is_attached(&self, path: &Path) -> bool {
        self.programs.iter().any(|program| program.is_at(path))
    }

    /// Reads the session while another thread calls `poll`, until that has a result.
    pub fn record<T: Send>(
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

    /// The shim stops recording when a `LockedAllocator` starts, even if nobody listens to that one's probes.
    /// The figures of such a process are unknown.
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
