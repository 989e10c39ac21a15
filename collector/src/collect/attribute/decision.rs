//! The rules that pick an event's owner. They read the evidence and change nothing.

use super::evidence::{Evidence, is_named_like_a_test};
use super::lookup::Executable;
use super::owner::Owner;
use crate::collect::event::{ProcessId, ThreadId, Trace};
use crate::collect::symbolize::Class;

pub enum Decision {
    /// This event is the owner's.
    Event(Owner),
    /// This event is the owner's, and so are the thread's later ones.
    Thread(Owner),
    /// libtest's work on a test's thread. It is nobody's, but shows that the test ran.
    AroundTest,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum ProcessKind {
    Program,
    TestBinary,
    /// Neither its executable nor its stacks tell, so each of its threads may be a test.
    Unknown,
}

#[derive(Clone, Copy)]
pub struct Rules<'a> {
    pub trace: &'a Trace,
    pub evidence: &'a Evidence,
}

impl Rules<'_> {
    /// The owner of an event of thread `id`, on a stack of this class.
    pub fn decide(self, id: ThreadId, class: &Class) -> Decision {
        if class.is_excluded {
            return Decision::Event(Owner::Nobody);
        }
        let process = self.trace.thread(id).process;
        match self.process_kind(process) {
            ProcessKind::Program => Decision::Event(Owner::Program(process)),
            ProcessKind::Unknown => Decision::Event(Owner::Thread(id)),
            ProcessKind::TestBinary if self.may_run_several_tests(id) => {
                Decision::Event(self.owner_by_stack(id, class))
            }
            ProcessKind::TestBinary if self.is_test(id) => on_test_thread(id, class),
            ProcessKind::TestBinary => self.on_other_thread(id, class),
        }
    }

    /// The owner that gets an entry for this thread even if the thread never shows a stack.
    pub fn owner_without_events(self, id: ThreadId) -> Option<Owner> {
        let process = self.trace.thread(id).process;
        match self.process_kind(process) {
            ProcessKind::Program => Some(Owner::Program(process)),
            ProcessKind::TestBinary if self.is_test(id) && !self.is_runner(id) => Some(Owner::Test(id, None)),
            ProcessKind::TestBinary | ProcessKind::Unknown => None,
        }
    }

    pub fn is_main_thread_of_tests(self, id: ThreadId) -> bool {
        self.process_kind(self.trace.thread(id).process) == ProcessKind::TestBinary && self.is_runner(id)
    }

    fn process_kind(self, id: ProcessId) -> ProcessKind {
        // A forked child has the stacks of the test that made it, but is not that test.
        if self.trace.process(id).is_fork {
            return ProcessKind::Program;
        }
        let evidence = self.evidence.process(id);
        let would_have_shown_tests = evidence.has_named_frames || self.trace.is_of_any_program(id);
        match evidence.executable {
            Executable::WithLibtest => ProcessKind::TestBinary,
            Executable::WithoutLibtest => ProcessKind::Program,
            Executable::Unknown if would_have_shown_tests && !evidence.looks_like_tests => {
                ProcessKind::Program
            }
            Executable::Unknown => ProcessKind::Unknown,
        }
    }

    fn is_runner(self, id: ThreadId) -> bool {
        let thread = self.trace.thread(id);
        let has_main_id = thread.tid.is_some() && thread.tid == self.trace.process(thread.process).pid;
        has_main_id || self.evidence.thread(id).has_runner_stack
    }

    fn is_test(self, id: ThreadId) -> bool {
        let evidence = self.evidence.thread(id);
        let is_started_by_runner = self.ancestors(id).next().is_some_and(|parent| self.is_runner(parent));
        // A library's constructor can start a thread from the main one too. Its stacks give it away.
        let is_started_as_test = is_started_by_runner && !evidence.runs_other_code;
        evidence.has_test_stack || is_started_as_test
    }

    /// The thread that started this one, the one that started that, and so on within the process.
    fn ancestors(self, id: ThreadId) -> impl Iterator<Item = ThreadId> {
        let thread = self.trace.thread(id);
        std::iter::successors(thread.parent, |&ancestor| self.trace.thread(ancestor).parent)
            .take_while(|&ancestor| self.trace.thread(ancestor).process == thread.process)
    }

    fn may_run_several_tests(self, id: ThreadId) -> bool {
        let stands_for_all_threads = self.trace.thread(id).tid.is_none();
        let has_shown_several = self.evidence.is_complete && self.evidence.thread(id).certain_names.len() > 1;
        stands_for_all_threads || self.is_runner(id) || has_shown_several
    }

    /// Where tests share a thread, or its id, only their stacks tell them apart.
    fn owner_by_stack(self, id: ThreadId, class: &Class) -> Owner {
        if let Some(name) = &class.test_name {
            return Owner::Test(id, Some(name.clone()));
        }
        let thread = self.trace.thread(id);
        let is_libtests_work = class.has_harness && !class.is_in_test;
        let is_runtimes_work = !class.has_own_code;
        let thread_ran_no_test = thread.tid.is_some() && self.evidence.thread(id).certain_names.is_empty();
        if is_libtests_work || is_runtimes_work || thread_ran_no_test {
            Owner::Nobody
        } else {
            Owner::Unattributed(thread.process)
        }
    }

    fn on_other_thread(self, id: ThreadId, class: &Class) -> Decision {
        if let Some(owner) = &self.evidence.thread(id).joined {
            return Decision::Event(self.unless_ended(owner.clone()));
        }
        let thread = self.trace.thread(id);
        let is_starting_up = !class.has_own_code;
        let may_yet_be_a_test = !self.evidence.is_complete && thread.parent.is_none();
        if is_starting_up && may_yet_be_a_test {
            return Decision::Event(Owner::Nobody);
        }
        let starter = self.ancestors(id).find(|&ancestor| self.is_test(ancestor));
        Decision::Thread(match starter.or_else(|| self.test_by_elimination(id)) {
            Some(test) => self.unless_ended(Owner::Test(test, None)),
            None => Owner::Unattributed(thread.process),
        })
    }

    /// A thread that outlives its test, as a pool's does, then works for others or for nobody.
    fn unless_ended(self, owner: Owner) -> Owner {
        match owner {
            Owner::Test(test, _) if self.evidence.thread(test).has_ended => {
                Owner::Unattributed(self.trace.thread(test).process)
            }
            _ => owner,
        }
    }

    /// The only test whose name the thread can have inherited, or else the only test of its process.
    fn test_by_elimination(self, id: ThreadId) -> Option<ThreadId> {
        let thread = self.trace.thread(id);
        let tests = &self.evidence.process(thread.process).tests;
        let has_its_name = |&&test: &&ThreadId| {
            thread.short_name.is_some() && self.trace.thread(test).short_name == thread.short_name
        };
        let mut namesakes = tests.iter().filter(has_its_name);
        match (namesakes.next(), namesakes.next(), &tests[..]) {
            (Some(&test), None, _) => Some(test),
            // A name like a test's that no known test has shows that this process ran another one.
            (None, _, &[only]) if !is_named_like_a_test(thread) => Some(only),
            _ => None,
        }
    }
}

fn on_test_thread(id: ThreadId, class: &Class) -> Decision {
    if class.is_in_test {
        Decision::Event(Owner::Test(id, None))
    } else if class.has_harness {
        Decision::AroundTest
    } else if class.is_whole() {
        // The call is part of the thread's own start or end.
        Decision::Event(Owner::Nobody)
    } else {
        // The test's start is among the frames that were cut off.
        Decision::Event(Owner::Test(id, None))
    }
}
