//! Maps the kernel's ids, as far as a recording has them, to the trace's threads and processes.

use std::path::Path;

use rustc_hash::FxHashMap;

use crate::collect::event::{Process, ProcessId, ThreadId, Trace};
use crate::collect::source::wire::description::{Hook, Introduction};
use crate::support::toolchain::paths::without_cargo_hash;

/// What a recording says about where an event happened.
#[derive(Clone, Copy, Debug, Default)]
pub struct Who<'a> {
    pub pid: Option<u32>,
    pub tid: Option<u32>,
    /// The kernel's name for the thread.
    pub comm: Option<&'a str>,
    pub program: Option<&'a Path>,
}

#[derive(Default)]
pub struct Tasks {
    threads: FxHashMap<u32, ThreadId>,
    /// Threads that have to be told apart by their name, with or without an id.
    named_threads: FxHashMap<(Option<u32>, String), ThreadId>,
    processes: FxHashMap<u32, ProcessId>,
    /// Processes that have to be told apart by their program or name.
    named_processes: FxHashMap<String, ProcessId>,
    /// For each process id, the image and hook that its `context` probe last reported.
    images: FxHashMap<u32, (u64, Hook)>,
    latest_process: Option<ProcessId>,
    /// Pairs of a process under the shim and the one that replaced it when its id showed a `LockedAllocator`.
    handovers: Vec<(ProcessId, ProcessId)>,
}

impl Tasks {
    pub fn find(&self, tid: u32) -> Option<ThreadId> {
        self.threads.get(&tid).copied()
    }

    fn process_by_pid(&mut self, trace: &mut Trace, pid: u32) -> ProcessId {
        let new = Process { pid: Some(pid), ..Process::default() };
        *self.processes.entry(pid).or_insert_with(|| trace.add_process(new))
    }

    fn process_by_name(&mut self, trace: &mut Trace, name: &str) -> ProcessId {
        *self.named_processes.entry(name.to_owned()).or_insert_with(|| trace.add_process(Process::default()))
    }

    /// Finds or adds the thread of a probe hit. A numbered hit without a pid is assumed to be from the latest
    /// process, since its other hits do carry the pid.
    pub fn thread(&mut self, trace: &mut Trace, who: &Who, is_numbered: bool) -> ThreadId {
        let by_pid = who.pid.map(|pid| self.process_by_pid(trace, pid));
        let known = match who.tid {
            Some(tid) => self.find(tid),
            None => self.named_threads.get(&(None, who.comm.unwrap_or_default().to_owned())).copied(),
        };
        let known =
            known.filter(|&thread| by_pid.is_none_or(|process| trace.thread(thread).process == process));
        let thread = known.unwrap_or_else(|| {
            let process = by_pid.or(self.latest_process.filter(|_| is_numbered)).unwrap_or_else(|| {
                self.process_by_name(trace, &who.program.unwrap_or(Path::new("")).to_string_lossy())
            });
            let thread = trace.add_thread(who.tid, process, None);
            match who.tid {
                Some(tid) => self.threads.insert(tid, thread),
                None => self.named_threads.insert((None, who.comm.unwrap_or_default().to_owned()), thread),
            };
            thread
        });
        let process = trace.thread(thread).process;
        self.latest_process = Some(process);
        describe(trace, thread, who);
        thread
    }

    /// Finds or adds the thread of a sample that is not a probe hit. Such recordings often span a whole
    /// machine, so all processes except test binaries are grouped by name, as flamegraph tools do.
    pub fn sampled_thread(&mut self, trace: &mut Trace, who: &Who) -> ThreadId {
        let comm = who.comm.unwrap_or_default();
        let name = |program: &Path| program.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let is_cargo_built = who.program.map(name).is_some_and(|name| without_cargo_hash(&name) != name);
        if is_cargo_built || who.tid.is_some_and(|tid| self.threads.contains_key(&tid)) && comm.contains("::")
        {
            return self.thread(trace, who, false);
        }
        let key = (who.tid, comm.to_owned());
        if let Some(&thread) = self.named_threads.get(&key) {
            return thread;
        }
        let process = self.process_by_name(trace, comm);
        let thread = trace.add_thread(who.tid, process, None);
        self.named_threads.insert(key, thread);
        describe(trace, thread, &Who { program: None, ..*who });
        thread
    }

    pub fn forked(
        &mut self,
        trace: &mut Trace,
        (pid, tid): (u32, u32),
        (parent_pid, parent_tid): (u32, u32),
    ) {
        let who = Who { pid: Some(parent_pid), tid: Some(parent_tid), ..Who::default() };
        let parent = self.thread(trace, &who, false);
        let mut process = trace.thread(parent).process;
        if pid != parent_pid {
            let fork = Process { pid: Some(pid), is_fork: true, ..trace.process(process).clone() };
            process = trace.add_process(fork);
            self.processes.insert(pid, process);
            self.images.remove(&pid);
        }
        self.threads.insert(tid, trace.add_thread(Some(tid), process, Some(parent)));
    }

    pub fn executed(&mut self, pid: u32) {
        self.processes.remove(&pid);
        self.images.remove(&pid);
        self.threads.remove(&pid);
    }

    /// Marks the processes whose `LockedAllocator` took over from the shim. A handover to another program is
    /// an `exec`.
    pub fn mark_superseded(&self, trace: &mut Trace) {
        for &(earlier, later) in &self.handovers {
            trace.process_mut(earlier).is_superseded =
                trace.process(earlier).program == trace.process(later).program;
        }
    }

    /// Applies the `context` probe's record of a thread. That reveals an `exec`, a fork or a reused id even
    /// if the tracer records none of those.
    pub fn introduced(&mut self, trace: &mut Trace, who: &Who, introduction: Introduction) {
        let Introduction { pid: own_pid, parent_tid, image, hook, is_repeated, .. } = introduction;
        let pid = who.pid.unwrap_or(own_pid);
        let Some(tid) = who.tid else { return };
        // A process in a container knows itself and its parent by other ids than the tracer does.
        let parent = parent_tid.and_then(|tid| self.find(tid.get())).filter(|_| pid == own_pid);
        let mut under_shim = None;
        if let Some(&(_, earlier_hook)) = self.images.get(&pid).filter(|&&earlier| earlier != (image, hook)) {
            let is_handover = earlier_hook != Hook::Allocator && hook == Hook::Allocator;
            under_shim = self.processes.get(&pid).copied().filter(|_| is_handover);
            self.executed(pid);
        }
        self.images.insert(pid, (image, hook));

        let process = self.process_by_pid(trace, pid);
        self.handovers.extend(under_shim.map(|earlier| (earlier, process)));
        trace.process_mut(process).is_hidden = hook == Hook::Bypassed;
        // A thread that has a name has had events, so a first introduction means that its id was reused.
        let is_reused = |thread| !is_repeated && trace.thread(thread).short_name.is_some();
        if self.find(tid).is_none_or(|thread| trace.thread(thread).process != process || is_reused(thread)) {
            let is_fork = parent.is_some_and(|parent| trace.thread(parent).process != process);
            trace.process_mut(process).is_fork |= is_fork;
            self.threads.insert(tid, trace.add_thread(Some(tid), process, parent));
        }
    }
}

fn describe(trace: &mut Trace, thread: ThreadId, who: &Who) {
    let thread = trace.thread_mut(thread);
    if who.comm.is_some() && thread.short_name.as_deref() != who.comm {
        thread.short_name = who.comm.map(str::to_owned);
    }
    let process = thread.process;
    let program = &mut trace.process_mut(process).program;
    if program.is_none() {
        *program = who.program.map(Path::to_owned);
    }
}
