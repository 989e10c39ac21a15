//! Attaches the BPF programs, and forwards the records in the ring buffer to their sessions.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use rustc_hash::FxHashMap;
use rustix::process::{Resource, Rlimit, setrlimit};

use super::programs::{Programs, SessionState};
use super::ring::Ring;
use super::sys::{self, ProgramKind};
use crate::collect::kernel::probed_file::{FileId, ProbedFile};
use crate::collect::kernel::protocol::{MAX_DATA_BYTES, Replies, Reply};
use crate::collect::kernel::running::RunningProcess;
use crate::collect::kernel::uprobe;
use crate::collect::source::ebpf::{Record, RecordBytes};
use crate::collect::source::probe::Probe;
use crate::support::io::clock;
use crate::support::procfs;

/// Room for 300,000 operations, which is most of a second of one thread that does nothing else.
const RING_BYTES: u32 = 32 << 20;
/// How often a session gets a summary. The collector blocks on records, so summaries also keep its time
/// going.
const SUMMARY_EVERY: Duration = Duration::from_millis(20);
/// Closing a link waits for an RCU grace period, so links are closed in parallel.
const MAX_CLOSING_THREADS: usize = 32;

struct Session {
    root: u64,
    unsent: Vec<u8>,
    next_summary: Duration,
}

pub struct Bpf {
    files: Vec<ProbedFile>,
    running: Option<RunningProcess>,
    programs: Programs,
    ring: Ring,
    links: Vec<OwnedFd>,
    sessions: FxHashMap<u32, Session>,
    replies: Arc<Replies>,
}

fn summary(state: &SessionState, time: Duration) -> RecordBytes {
    Record::summary(state.lost_operations, state.lost_descriptions, time).into_bytes()
}

fn attach_per_file(programs: &Programs, files: &[ProbedFile]) -> Result<Vec<OwnedFd>> {
    let program = sys::load(ProgramKind::UprobeMulti, &programs.on_hit(None))?;
    files.iter().map(|file| Ok(sys::attach_to_sites(&program, &file.probes)?)).collect()
}

fn attach_per_site(programs: &Programs, files: &[ProbedFile]) -> Result<Vec<OwnedFd>> {
    let load = |&probe: &Probe| sys::load(ProgramKind::Uprobe, &programs.on_hit(Some(probe)));
    let loaded = Probe::ALL.iter().map(load).collect::<Result<Vec<_>>>()?;
    let mut events = Vec::new();
    for probes in files.iter().map(|file| &file.probes) {
        for (probe, site) in &probes.sites {
            let event = uprobe::open(&probes.path, site.file_offset, site.semaphore_offset)?;
            sys::attach_to_event(&loaded[*probe as usize], &event)
                .context("cannot attach the BPF program")?;
            events.push(event);
        }
    }
    Ok(events)
}

impl Bpf {
    pub fn start(
        files: Vec<ProbedFile>,
        running: Option<RunningProcess>,
        is_per_site: bool,
        ring_bytes: Option<u32>,
        replies: Arc<Replies>,
    ) -> Result<Self> {
        // Before Linux 5.11, maps count as locked memory.
        let _ = setrlimit(Resource::Memlock, Rlimit { current: None, maximum: None });

        let namespace = procfs::pid_namespace(running.as_ref().map(|running| running.pid));
        let namespace = FileId::at(&namespace).context("cannot read the pid namespace")?;
        let ring_bytes = ring_bytes.unwrap_or(RING_BYTES).max(rustix::param::page_size() as u32);
        let programs = Programs::new(ring_bytes, namespace, running.is_some()).context(
            "the kernel refused a BPF ring buffer; that takes Linux 5.8 and CAP_SYS_ADMIN (in a container, --privileged)",
        )?;
        let ring = Ring::map(&programs.ring, ring_bytes).context("cannot map the BPF ring buffer")?;

        let per_file = if is_per_site { None } else { attach_per_file(&programs, &files).ok() };
        let mut links = per_file.map_or_else(|| attach_per_site(&programs, &files), Ok)?;
        for (name, code) in
            [(c"sched_process_exit", programs.on_exit()), (c"sched_process_fork", programs.on_fork())]
        {
            let link = sys::attach_to_tracepoint(&sys::load(ProgramKind::RawTracepoint, &code)?, name);
            links.push(link.context("cannot follow new threads and processes")?);
        }
        Ok(Self { files, running, programs, ring, links, sessions: FxHashMap::default(), replies })
    }

    pub fn follow(&mut self, session: u32, root: u32) -> Result<()> {
        let root = self.running.as_ref().map_or(root, RunningProcess::inner_pid).into();
        self.sessions.insert(session, Session { root, unsent: Vec::new(), next_summary: Duration::ZERO });
        self.programs.roots.insert(root, session.into())?;
        if self.running.is_some() {
            self.programs.sessions.insert(session.into(), SessionState::default())?;
            uprobe::request_descriptions(&self.files)?;
        }
        self.programs
            .sessions
            .insert(session.into(), SessionState { takes_operations: 1, ..SessionState::default() })?;
        Ok(self.replies.send(session, &Reply::Ready)?)
    }

    /// Sends each session the records that are in the ring now.
    pub fn drain(&mut self) -> Result<()> {
        let (now, end) = (clock::now(), self.ring.end());
        while let Some(record) = self.ring.next(end) {
            let id = Record::from_bytes(record).session;
            let Some(Session { unsent, .. }) = self.sessions.get_mut(&id) else { continue };
            if unsent.len() + size_of_val(&record) > MAX_DATA_BYTES {
                self.replies.data(id, unsent)?;
                unsent.clear();
            }
            unsent.extend_from_slice(&record);
        }
        for (&id, Session { unsent, next_summary, .. }) in &mut self.sessions {
            self.replies.data(id, unsent)?;
            unsent.clear();
            if now >= *next_summary
                && let Ok(state) = self.programs.sessions.get(id.into())
            {
                *next_summary = now + SUMMARY_EVERY;
                self.replies.data(id, &summary(&state, now))?;
            }
        }
        Ok(())
    }

    pub fn end(&mut self, session: u32) -> Result<()> {
        let (state, now) = (self.programs.sessions.remove(session.into())?, clock::now());
        self.drain()?;
        if let Some(Session { root, .. }) = self.sessions.remove(&session) {
            self.programs.roots.remove(root)?;
        }
        self.replies.data(session, &summary(&state, now))?;
        Ok(self.replies.send(session, &Reply::Ended)?)
    }
}

impl Drop for Bpf {
    fn drop(&mut self) {
        let share = self.links.len().div_ceil(MAX_CLOSING_THREADS);
        std::thread::scope(|scope| {
            while !self.links.is_empty() {
                let links = self.links.split_off(self.links.len().saturating_sub(share));
                let _ = std::thread::Builder::new().spawn_scoped(scope, || drop(links));
            }
        });
    }
}
