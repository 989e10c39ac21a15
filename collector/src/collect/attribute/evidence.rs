//! What executables, stacks and thread names have shown about each thread and process.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::lookup::{Executable, Lookup};
use super::owner::Owner;
use crate::collect::event::{Process, ProcessId, Thread, ThreadId, Trace};
use crate::collect::symbolize::Class;
use crate::support::toolchain::paths::without_cargo_hash;

#[derive(Default)]
pub struct ThreadEvidence {
    pub has_test_stack: bool,
    /// It has a stack that only libtest's main thread can have.
    pub has_runner_stack: bool,
    /// A whole stack had code of the program's and nothing of libtest's.
    pub runs_other_code: bool,
    /// libtest started a process from it, and so runs the test there.
    pub delegates_test: bool,
    /// Names from the frames just inside the test's start.
    pub names: BTreeSet<Arc<str>>,
    /// Those of `names` that are a test's for certain.
    pub certain_names: BTreeSet<Arc<str>>,
    /// The owner that the thread was found to work for, if it is no test itself. Later evidence does not
    /// change that.
    pub joined: Option<Owner>,
    pub has_ended: bool,
    /// How many of the threads that have joined it have not ended.
    pub running_helpers: u32,
    /// Some of those threads were still running when this one ended.
    pub is_outlived: bool,
}

pub struct ProcessEvidence {
    /// Whether the executable has libtest. If the file does not show that, a frame of libtest's does.
    pub executable: Executable,
    /// Some frame had a name, so the absence of libtest's means something.
    pub has_named_frames: bool,
    /// Its threads are named, or its binary is, as a test binary's are.
    pub looks_like_tests: bool,
    /// The threads that have shown a test's stack.
    pub tests: Vec<ThreadId>,
}

#[derive(Default)]
pub struct Evidence {
    threads: FxHashMap<ThreadId, ThreadEvidence>,
    processes: FxHashMap<ProcessId, ProcessEvidence>,
    /// What is known of a thread that has shown no stack.
    unseen: ThreadEvidence,
    /// Every stack was observed before the first decision, so none is still to come.
    pub is_complete: bool,
}

impl Evidence {
    /// Looks at the process's executable, unless that is done. Call it before anything else about the process.
    pub fn examine(&mut self, trace: &Trace, lookup: &mut impl Lookup, id: ProcessId) {
        self.processes.entry(id).or_insert_with(|| ProcessEvidence {
            executable: lookup.executable(trace, id),
            has_named_frames: false,
            looks_like_tests: has_cargo_hash(trace.process(id)),
            tests: Vec::new(),
        });
    }

    /// Takes note of what a stack shows about its thread and process.
    pub fn observe(&mut self, trace: &Trace, id: ThreadId, class: &Class) {
        let thread = self.threads.entry(id).or_default();
        let is_whole_with_own_code = class.is_whole() && class.has_own_code;
        thread.has_runner_stack |= class.is_runner;
        thread.delegates_test |= class.delegates_test;
        thread.runs_other_code |= is_whole_with_own_code && !class.has_harness;
        thread.names.extend(class.test_name.clone());
        thread.certain_names.extend(class.test_name.clone().filter(|_| class.is_name_certain));

        // Only libtest's main thread and its test threads ever have its frames. A cut stack may be either's.
        let cannot_be_runner = class.is_whole() && !thread.has_runner_stack;
        let is_around_test = class.has_harness && cannot_be_runner;
        let is_test_stack = class.is_in_test || is_around_test;
        let is_new_test = is_test_stack && !thread.has_test_stack;
        thread.has_test_stack |= is_test_stack;

        let process = self.processes.get_mut(&trace.thread(id).process).expect("the process was examined");
        if class.has_harness && process.executable == Executable::Unknown {
            process.executable = Executable::WithLibtest;
        }
        process.has_named_frames |= class.has_names;
        process.looks_like_tests |= is_named_like_a_test(trace.thread(id));
        if is_new_test {
            process.tests.push(id);
        }
    }

    pub fn join(&mut self, id: ThreadId, owner: Owner) {
        if let Owner::Test(test, _) = owner
            && !self.thread(id).has_ended
        {
            self.threads.entry(test).or_default().running_helpers += 1;
        }
        self.threads.entry(id).or_default().joined = Some(owner);
    }

    pub fn end(&mut self, id: ThreadId) {
        let thread = self.threads.entry(id).or_default();
        if std::mem::replace(&mut thread.has_ended, true) {
            return;
        }
        thread.is_outlived = thread.running_helpers > 0;
        if let Some(Owner::Test(test, _)) = thread.joined {
            self.threads.entry(test).or_default().running_helpers -= 1;
        }
    }

    pub fn thread(&self, id: ThreadId) -> &ThreadEvidence {
        self.threads.get(&id).unwrap_or(&self.unseen)
    }

    pub fn process(&self, id: ProcessId) -> &ProcessEvidence {
        &self.processes[&id]
    }
}

pub fn is_named_like_a_test(thread: &Thread) -> bool {
    thread.short_name.as_ref().is_some_and(|name| name.contains("::"))
}

fn has_cargo_hash(process: &Process) -> bool {
    let name =
        process.program.as_ref().and_then(|path| path.file_name()).unwrap_or_default().to_string_lossy();
    without_cargo_hash(&name) != name
}
