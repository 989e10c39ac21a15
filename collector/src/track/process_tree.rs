//! The command's process and its descendants, with the high-water marks of each.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::report::ProcessPeak;
use crate::support::procfs::{self, Memory, Pid, Status};

/// How many processes are listed by name.
const MAX_LISTED: usize = 100;

#[derive(Clone, Default)]
pub struct Process {
    name: String,
    /// The threads that have not begun to exit. The process's memory can be read through any of them.
    pub threads: BTreeSet<Pid>,
    /// False while the memory may still belong to another process: to us, or to the parent during a `vfork`.
    owns_memory: bool,
    pub execs: u32,
    pub peak: Option<Memory>,
    /// Whether the latest reading was taken as a thread exited.
    pub read_at_exit: bool,
}

impl Process {
    fn note(&mut self, task: Pid, status: Status, at_exit: bool) {
        if self.owns_memory {
            self.peak = Some(self.peak.unwrap_or_default().highest(status.peak));
            self.read_at_exit = at_exit;
        }
        if task == status.process {
            self.name = status.name;
        }
    }
}

#[derive(Default)]
pub struct ProcessTree {
    pub root: Pid,
    /// The root stays here until the end. A descendant is removed when its last thread exits.
    processes: BTreeMap<Pid, Process>,
    process_of: FxHashMap<Pid, Pid>,
    /// The retired processes with the highest resident peaks.
    pub heaviest: Vec<ProcessPeak>,
    /// The highest marks of any one retired descendant.
    pub descendant_peak: Memory,
    pub descendants: u64,
}

impl ProcessTree {
    pub fn new(root: Pid) -> Self {
        Self { root, processes: BTreeMap::from([(root, Process::default())]), ..Self::default() }
    }

    /// Returns the task's process, and adds the task if it is new. It may report before its parent does.
    pub fn register(&mut self, task: Pid) -> Option<Pid> {
        if let Some(&pid) = self.process_of.get(&task) {
            return Some(pid);
        }
        let pid = procfs::status(task)?.process;
        self.descendants += u64::from(!self.processes.contains_key(&pid));
        self.processes.entry(pid).or_default().threads.insert(task);
        self.process_of.insert(task, pid);
        Some(pid)
    }

    pub fn contains(&self, process: Pid) -> bool {
        self.processes.contains_key(&process)
    }

    pub fn tasks(&self) -> impl Iterator<Item = Pid> {
        self.process_of.keys().copied()
    }

    pub fn living_descendants(&self) -> impl Iterator<Item = Pid> {
        self.processes.keys().copied().filter(|&pid| pid != self.root)
    }

    fn process(&mut self, task: Pid) -> Option<&mut Process> {
        let pid = self.register(task)?;
        self.processes.get_mut(&pid)
    }

    /// Marks the memory of the task's process as its own, so that readings of it count from now on.
    pub fn count_memory_of(&mut self, task: Pid) {
        if let Some(process) = self.process(task) {
            process.owns_memory = true;
        }
    }

    /// Searches `/proc` for new threads and children, which nothing announces when there is no ptrace.
    pub fn discover(&mut self) {
        let mut unvisited: Vec<Pid> = self.processes.keys().copied().collect();
        while let Some(pid) = unvisited.pop() {
            for thread in procfs::threads(pid) {
                self.count_memory_of(thread);
                unvisited.extend(procfs::children(thread).into_iter().filter(|&child| !self.contains(child)));
            }
        }
    }

    /// Notes an `exec`, and returns whether it was the process's first.
    pub fn note_exec(&mut self, pid: Pid) -> bool {
        let is_root = pid == self.root;
        let Some(process) = self.process(pid) else { return false };
        process.execs = process.execs.saturating_add(1);
        process.owns_memory = true;
        let is_first = process.execs == 1;
        if is_first && !is_root {
            // The peak so far was that of a copy of its parent.
            process.peak = None;
        }
        // The calling thread has taken over the process's id, and the others are gone.
        for thread in std::mem::replace(&mut process.threads, BTreeSet::from([pid])) {
            if thread != pid {
                self.process_of.remove(&thread);
            }
        }
        is_first
    }

    /// The command's own process.
    pub fn own(&self) -> &Process {
        &self.processes[&self.root]
    }

    /// Reads an exiting task's high-water marks for the last time, and forgets the task.
    pub fn note_exit(&mut self, task: Pid) {
        if let Some((process, status)) = self.process(task).zip(procfs::status(task)) {
            process.note(task, status, true);
        }
        self.forget(task);
    }

    pub fn forget(&mut self, task: Pid) {
        let Some(pid) = self.process_of.remove(&task) else { return };
        let Some(process) = self.processes.get_mut(&pid) else { return };
        process.threads.remove(&task);
        if process.threads.is_empty() && pid != self.root {
            self.retire(pid);
        }
    }

    fn retire(&mut self, pid: Pid) {
        let Some(Process { name, peak: Some(peak), .. }) = self.processes.remove(&pid) else { return };
        if pid != self.root {
            self.descendant_peak = self.descendant_peak.highest(peak);
        }
        let Memory { resident_bytes: peak_resident_bytes, virtual_bytes: peak_virtual_bytes } = peak;
        self.heaviest.push(ProcessPeak { pid, name, peak_resident_bytes, peak_virtual_bytes });
        self.heaviest.sort_by_key(|process| Reverse(process.peak_resident_bytes));
        self.heaviest.truncate(MAX_LISTED);
    }

    /// Reads every process, and returns the memory of the root or the sum over all.
    pub fn sample(&mut self, with_descendants: bool) -> Option<Memory> {
        let (mut sum, mut gone) = (None::<Memory>, Vec::new());
        for (&pid, process) in self.processes.iter_mut().filter(|(_, process)| process.owns_memory) {
            let reading = process.threads.iter().find_map(|&thread| {
                let status = procfs::status(thread).filter(|status| status.process == pid);
                gone.extend(status.is_none().then_some(thread));
                Some((thread, status?))
            });
            if let Some((thread, status)) = reading {
                if with_descendants || pid == self.root {
                    sum = Some(sum.unwrap_or_default().plus(status.now));
                }
                process.note(thread, status, false);
            }
        }
        gone.into_iter().for_each(|thread| self.forget(thread));
        sum
    }

    /// Retires the processes that are left, and returns the command's own.
    pub fn finish(&mut self) -> Process {
        let own = self.own().clone();
        while let Some(&pid) = self.processes.keys().next() {
            self.retire(pid);
        }
        own
    }
}
