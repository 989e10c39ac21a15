//! Which of a recording's processes still run, and which ids they have in the collector's PID namespace.

use std::ffi::OsStr;

use rustc_hash::FxHashMap;

use crate::collect::event::{Process, ProcessId, Trace};
use crate::support::procfs::{self, Pid};

#[derive(Clone, Copy)]
enum State {
    Running {
        pid: Pid,
        start_time: u64,
    },
    /// The time of the first snapshot that found it gone.
    Ended(u64),
}

impl State {
    /// The process's id, if it runs at this instant. The start time tells it from a later one with the same id.
    fn pid_now(self) -> Option<Pid> {
        let Self::Running { pid, start_time } = self else { return None };
        (procfs::start_time(pid) == Some(start_time)).then_some(pid)
    }
}

pub struct RunningProcesses {
    /// The process that all recorded ones descend from.
    root: Pid,
    states: Vec<State>,
}

impl Default for RunningProcesses {
    fn default() -> Self {
        Self::below(std::process::id())
    }
}

/// Whether `pid` runs the recorded program. `None` if that cannot be told, as for another user's process.
fn runs_its_program(pid: Pid, process: &Process) -> Option<bool> {
    let name = |name: &OsStr| name.to_string_lossy().trim_end_matches(procfs::DELETED_SUFFIX).to_owned();
    let now = procfs::executable(pid).read_link().ok()?;
    Some(name(now.file_name()?) == name(process.program.as_ref()?.file_name()?))
}

impl RunningProcesses {
    pub fn below(root: Pid) -> Self {
        Self { root, states: Vec::new() }
    }

    /// A process in a container reports the id that it has there. This maps such ids to the ids that the
    /// root's descendants have in our namespace.
    fn family(&self) -> FxHashMap<Pid, Vec<Pid>> {
        let mut family: FxHashMap<Pid, Vec<Pid>> = FxHashMap::default();
        for pid in procfs::descendants(self.root).into_iter().chain([self.root]) {
            family.entry(procfs::innermost_pid(pid).unwrap_or(pid)).or_default().push(pid);
        }
        family
    }

    /// The id of a process that is known to be running, unless it runs under an emulator or cannot be told
    /// from another.
    pub fn pid_of(&self, process: &Process) -> Option<Pid> {
        let (own, family) = (process.pid?, self.family());
        let namesakes = family.get(&own).map_or(std::slice::from_ref(&own), Vec::as_slice);
        let mut found = namesakes.iter().filter(|&&pid| runs_its_program(pid, process) == Some(true));
        found.next().copied().filter(|_| found.next().is_none())
    }

    fn find(process: &Process, family: &FxHashMap<Pid, Vec<Pid>>) -> Option<State> {
        let own = process.pid?;
        let namesakes = family.get(&own).map_or(&[][..], Vec::as_slice);
        let is_it = |&pid: &Pid| runs_its_program(pid, process) == Some(true);
        // A daemon is no longer a descendant, so the id that it reported is tried too.
        let pid = match namesakes {
            &[only] => only,
            _ => namesakes.iter().copied().chain([own]).find(is_it)?,
        };
        Some(State::Running { pid, start_time: procfs::start_time(pid)? })
    }

    /// The processes that run, each with its id unless it has become another program. `None` if none runs.
    pub fn running(&mut self, trace: &Trace, time: u64) -> Option<Vec<(ProcessId, Option<Pid>)>> {
        if self.states.len() < trace.processes.len() {
            let (family, new) = (self.family(), &trace.processes[self.states.len()..]);
            self.states.extend(new.iter().map(|it| Self::find(it, &family).unwrap_or(State::Ended(time))));
        }
        let mut running: Vec<(ProcessId, Option<Pid>)> = Vec::new();
        let mut taken = Vec::new();
        // An `exec` keeps the id, so only the newest entry with an id can still be running.
        for (at, state) in self.states.iter_mut().enumerate().rev() {
            let State::Running { .. } = state else { continue };
            let Some(pid) = state.pid_now().filter(|pid| !taken.contains(pid)) else {
                *state = State::Ended(time);
                continue;
            };
            taken.push(pid);
            let is_same = runs_its_program(pid, &trace.processes[at]) != Some(false);
            running.push((ProcessId(at as u32), is_same.then_some(pid)));
        }
        Some(running).filter(|running| !running.is_empty())
    }

    /// Whether a process that a snapshot has seen has ended by now.
    pub fn is_gone(&self, process: ProcessId) -> bool {
        self.states.get(process.0 as usize).is_some_and(|state| state.pid_now().is_none())
    }

    pub fn end_of(&self, process: ProcessId) -> Option<u64> {
        match self.states.get(process.0 as usize)? {
            State::Running { .. } => None,
            &State::Ended(time) => Some(time),
        }
    }
}
