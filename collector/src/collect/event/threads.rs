//! The threads and processes of a recording.

use std::collections::BTreeMap;
use std::path::PathBuf;

use probe_alloc::wire::description::Watch;

use super::Trace;
use crate::profile::Hook;

/// Indexes [`Trace::threads`]. Unlike the kernel's ids, it is never used again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ThreadId(pub u32);

/// Indexes [`Trace::processes`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProcessId(pub u32);

#[derive(Clone, Debug)]
pub struct Thread {
    /// `None` where the source does not tell threads apart.
    pub tid: Option<u32>,
    pub process: ProcessId,
    /// The thread that started it. For the first thread of a forked child, that is in another process.
    pub parent: Option<ThreadId>,
    /// The kernel's name: at most 15 bytes, and inherited by a thread that sets none.
    pub short_name: Option<String>,
    pub full_name: Option<String>,
    pub lost_events: u64,
    pub duplicate_events: u64,
}

/// One run of one program. An `exec` starts another.
#[derive(Clone, Debug, Default)]
pub struct Process {
    pub pid: Option<u32>,
    pub program: Option<PathBuf>,
    pub hook: Option<Hook>,
    /// It was forked and has run no `exec`, so its stacks look like its parent's.
    pub is_fork: bool,
    /// The shim was put into it, or into the process that it is a fork of, while that was running.
    pub is_attached: bool,
    /// It has an allocator of its own, which the recorder cannot watch.
    pub is_hidden: bool,
    /// Some of its code can call `malloc` without going through the shim.
    pub has_escaping_calls: bool,
    /// What holds for any of its files.
    pub watched: Watched,
    /// The executable is under `None`. Each library that may hold an allocator is under its path.
    pub watched_by_file: BTreeMap<Option<PathBuf>, Watched>,
    /// It reports the memory that it maps for itself.
    pub watches_mappings: bool,
    /// Some of those reports have no stack, so they may be about an allocator's memory.
    pub has_stackless_mappings: bool,
    /// It ran on after the recording had ended.
    pub outlives_recording: bool,
    /// A `LockedAllocator` took over from the shim, and a new process entry has the real events.
    pub is_superseded: bool,
    /// For such a new entry: the first entry of the same running program.
    pub first_entry: Option<ProcessId>,
}

/// What the shim watches besides `malloc`, of an allocator that is part of the executable or of a library.
#[derive(Clone, Copy, Debug, Default)]
pub struct Watched {
    /// A C allocator, such as jemalloc.
    pub c_allocator: bool,
    /// Rust's global allocator, where that is not inlined.
    pub rust_calls: bool,
    /// Rust's global allocator is watched only to learn the exact sizes of allocations.
    pub rust_sizes: bool,
    /// The global allocator has served a call itself, or has changed it before passing it on.
    pub keeps_calls: bool,
    /// The allocator's functions could not be patched.
    pub has_failed: bool,
    /// A heap was destroyed, and the frees of its blocks may be missing.
    pub has_unseen_frees: bool,
    /// The program's own `operator new` or `operator delete` has served a call itself.
    pub new_keeps_calls: bool,
}

impl Process {
    /// Takes a fact that the shim has reported about the executable, or about the library at that path.
    pub fn note_watch(&mut self, fact: Watch, library: Option<PathBuf>) {
        for watched in [&mut self.watched, self.watched_by_file.entry(library).or_default()] {
            match fact {
                Watch::CAllocator => watched.c_allocator = true,
                Watch::RustCalls => watched.rust_calls = true,
                Watch::RustSizes => watched.rust_sizes = true,
                Watch::KeepsCalls => watched.keeps_calls = true,
                Watch::Failed => watched.has_failed = true,
                Watch::FreesUnseen => watched.has_unseen_frees = true,
                Watch::NewKeepsCalls => watched.new_keeps_calls = true,
                Watch::Library => {}
            }
        }
    }
}

impl Trace {
    pub fn add_process(&mut self, process: Process) -> ProcessId {
        self.processes.push(process);
        ProcessId(self.processes.len() as u32 - 1)
    }

    pub fn add_thread(&mut self, tid: Option<u32>, process: ProcessId, parent: Option<ThreadId>) -> ThreadId {
        let (short_name, full_name) = (None, None);
        self.threads.push(Thread {
            tid,
            process,
            parent,
            short_name,
            full_name,
            lost_events: 0,
            duplicate_events: 0,
        });
        ThreadId(self.threads.len() as u32 - 1)
    }

    /// Whether the process was recorded from its start or through ptrace, or sampled without probes. It may then be any
    /// program, so its threads are not taken for tests merely because their stacks cannot be read.
    pub fn is_of_any_program(&self, process: ProcessId) -> bool {
        self.sees_whole_processes || self.process(process).is_attached || self.process(process).hook.is_none()
    }

    /// Names the address space that a process runs in. An entry that supersedes another has the same one.
    pub fn memory_of(&self, process: ProcessId) -> ProcessId {
        self.process(process).first_entry.unwrap_or(process)
    }

    pub fn thread(&self, id: ThreadId) -> &Thread {
        &self.threads[id.0 as usize]
    }

    pub fn thread_mut(&mut self, id: ThreadId) -> &mut Thread {
        &mut self.threads[id.0 as usize]
    }

    pub fn process(&self, id: ProcessId) -> &Process {
        &self.processes[id.0 as usize]
    }

    pub fn process_mut(&mut self, id: ProcessId) -> &mut Process {
        &mut self.processes[id.0 as usize]
    }
}
