//! A recording made of function names, with no binary behind it.

use std::path::PathBuf;

use crate::collect::attribute::lookup::{Executable, Lookup};
use crate::collect::attribute::{Attribution, Named, name_accounts};
use crate::collect::event::{Code, Printed, Process, ProcessId, RawStack, ThreadId, Trace};
use crate::collect::ledger::AccountId;
use crate::collect::symbolize::{Class, Resolver, Symbols};
use crate::profile::Hook;
use crate::support::elf::TestEntry;

const THREAD_START: &str = "std::sys::thread::unix::Thread::new::thread_start";

/// Stands for the name of an event that no entry shows.
pub const HIDDEN: &str = "-";
pub const UNATTRIBUTED: &str = "(unattributed)";

/// Function names, outermost first.
#[derive(Clone)]
pub struct Stack(Vec<String>);

impl Stack {
    /// Without its outer frames.
    pub fn cut(function: &str) -> Self {
        Self(vec![function.to_owned()])
    }

    pub fn unreadable() -> Self {
        Self(Vec::new())
    }

    pub fn thread_start() -> Self {
        Self::cut(THREAD_START)
    }

    pub fn worker() -> Self {
        Self::thread_start().calling("demo::work")
    }

    pub fn runner() -> Self {
        Self::cut("std::rt::lang_start").calling("test::test_main")
    }

    pub fn around_test() -> Self {
        Self::thread_start().calling("test::run_test")
    }

    pub fn test(name: &str) -> Self {
        Self::around_test().running(name)
    }

    pub fn running(self, test: &str) -> Self {
        self.calling("test::__rust_begin_short_backtrace").calling(&format!("demo::{test}::{{{{closure}}}}"))
    }

    pub fn calling(mut self, function: &str) -> Self {
        self.0.push(function.to_owned());
        self
    }
}

pub struct Recording {
    pub trace: Trace,
    /// What the file of every process shows.
    pub executable: Executable,
    pub tests: Vec<TestEntry>,
    /// Whether every stack is observed first, as for a file, or each at its event, as for a live run.
    pub is_read_twice: bool,
    pub main: ThreadId,
    events: Vec<(ThreadId, RawStack)>,
}

impl Recording {
    pub fn of(program: &str, executable: Executable) -> Self {
        let (trace, tests, events) = Default::default();
        let mut recording = Self { trace, executable, tests, is_read_twice: true, main: ThreadId(0), events };
        recording.process(program, None);
        recording
    }

    pub fn of_tests() -> Self {
        Self::of("demo-0123456789abcdef", Executable::WithLibtest)
    }

    pub fn live(self) -> Self {
        Self { is_read_twice: false, ..self }
    }

    /// Thread ids count up from 100.
    fn next_tid(&self) -> Option<u32> {
        Some(100 + self.trace.threads.len() as u32)
    }

    /// Adds a process, and returns its main thread.
    pub fn process(&mut self, program: &str, parent: Option<ThreadId>) -> ThreadId {
        let (pid, program) = (self.next_tid(), Some(PathBuf::from(program)));
        let process = Process { pid, program, hook: Some(Hook::Allocator), ..Process::default() };
        let process = self.trace.add_process(process);
        self.trace.add_thread(pid, process, parent)
    }

    pub fn process_of(&mut self, thread: ThreadId) -> &mut Process {
        self.trace.process_mut(self.trace.thread(thread).process)
    }

    /// Adds a thread to its parent's process or to the first. The kernel keeps 15 bytes of its name.
    pub fn thread(&mut self, name: &str, parent: Option<ThreadId>) -> ThreadId {
        let process = self.trace.thread(parent.unwrap_or(self.main)).process;
        let id = self.trace.add_thread(self.next_tid(), process, parent);
        let kept = String::from_utf8_lossy(&name.as_bytes()[..name.len().min(15)]);
        self.trace.thread_mut(id).short_name = Some(kept.into_owned());
        id
    }

    /// Adds a test's thread, with no record of who started it, and one event inside the test.
    pub fn test(&mut self, name: &str) -> ThreadId {
        let id = self.thread(name, None);
        self.event(id, Stack::test(name));
        id
    }

    pub fn event(&mut self, thread: ThreadId, Stack(functions): Stack) {
        let stacks = &mut self.trace.stacks;
        let stack = functions.into_iter().fold(RawStack::NONE, |caller, symbol| {
            let printed = vec![Printed { symbol, ..Printed::default() }];
            let code = stacks.code(Code { printed, ..Code::default() });
            stacks.push(caller, code)
        });
        self.events.push((thread, stack));
    }

    pub fn attribute(&self) -> Outcome {
        let (trace, symbols) = (&self.trace, Symbols::default());
        let lookup = &mut WithoutFiles { resolver: Resolver::new(&symbols, None), recording: self };
        let mut attribution = Attribution::default();
        if self.is_read_twice {
            self.events.iter().for_each(|&(thread, stack)| attribution.observe(trace, lookup, thread, stack));
            attribution.end_observation();
        }
        let account = |&(thread, stack): &_| attribution.account_for(trace, lookup, thread, stack);
        let accounts = self.events.iter().map(account).collect();
        attribution.add_silent_programs(trace, lookup);
        Outcome { named: name_accounts(&attribution, trace, lookup), accounts, attribution }
    }
}

pub struct Outcome {
    pub attribution: Attribution,
    pub named: Vec<Named>,
    /// By event.
    pub accounts: Vec<AccountId>,
}

impl Outcome {
    /// For each event, the name of the entry that it counts in.
    pub fn owners(&self) -> Vec<&str> {
        let entry = |&account: &AccountId| self.named.iter().find(|named| named.account == account);
        self.accounts.iter().map(|account| entry(account).map_or(HIDDEN, |named| &named.key.name)).collect()
    }

    pub fn entries(&self) -> Vec<&str> {
        self.named.iter().map(|named| &*named.key.name).collect()
    }
}

struct WithoutFiles<'a> {
    resolver: Resolver<'a>,
    recording: &'a Recording,
}

impl Lookup for WithoutFiles<'_> {
    fn class(&mut self, trace: &Trace, stack: RawStack) -> &Class {
        self.resolver.class(trace, stack)
    }

    fn executable(&mut self, _: &Trace, _: ProcessId) -> Executable {
        self.recording.executable
    }

    fn with_tests<R>(&mut self, _: &Trace, _: ProcessId, read: impl FnOnce(&[TestEntry]) -> R) -> R {
        read(&self.recording.tests)
    }
}
