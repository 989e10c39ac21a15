//! Whose event is it? A test is its thread, and another thread joins a test only on evidence: a
//! fork record, an inherited name that is unique, or the test being the only one in its process.

mod naming;

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::FxHashMap;

pub use naming::{Named, name_accounts};

use crate::collect::event::{ProcessId, RawStack, ThreadId, Trace};
use crate::collect::ledger::AccountId;
use crate::collect::symbolize::{Class, Resolver};
use crate::support::text::symbol::without_cargo_hash;

/// The account of what libtest does, and of all else that no entry shows.
pub const NOBODY: AccountId = AccountId(0);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Owner {
    Nobody,
    /// A test's thread. It has a name only where one thread runs several tests, or seems to.
    Test(ThreadId, Option<Arc<str>>),
    /// A thread whose stacks cannot be read, so that it may or may not be a test.
    Thread(ThreadId),
    /// A process that is no test binary.
    Program(ProcessId),
    Unattributed(ProcessId),
}

/// What a thread's stacks have shown.
#[derive(Default)]
struct ThreadEvidence {
    is_test: bool,
    is_runner: bool,
    /// A whole stack had code of the program's and nothing of libtest's.
    runs_other_code: bool,
    /// Names from the frames just inside the test's start.
    names: BTreeSet<Arc<str>>,
    certain_names: BTreeSet<Arc<str>>,
    /// The account that it was found to belong to, if it is no test itself.
    joined: Option<AccountId>,
}

#[derive(Default)]
struct ProcessEvidence {
    is_checked: bool,
    is_libtest: bool,
    /// Its binary was read and has no libtest.
    is_program: bool,
    has_names: bool,
    /// Its threads are named, or its binary is, as a test binary's are.
    looks_like_tests: bool,
    tests: Vec<ThreadId>,
}

pub struct Attribution {
    /// By account.
    owners: Vec<Owner>,
    accounts: FxHashMap<Owner, AccountId>,
    threads: FxHashMap<ThreadId, ThreadEvidence>,
    processes: FxHashMap<ProcessId, ProcessEvidence>,
    /// Every stack was observed before the first question, so no evidence is still to come.
    pub has_all_evidence: bool,
}

impl Default for Attribution {
    fn default() -> Self {
        let (accounts, threads, processes) = Default::default();
        Self { owners: vec![Owner::Nobody], accounts, threads, processes, has_all_evidence: false }
    }
}

impl Attribution {
    fn account(&mut self, owner: Owner) -> AccountId {
        *self.accounts.entry(owner).or_insert_with_key(|owner| {
            self.owners.push(owner.clone());
            AccountId(self.owners.len() as u32 - 1)
        })
    }

    fn process(&mut self, trace: &Trace, resolver: &mut Resolver, id: ProcessId) -> &mut ProcessEvidence {
        let evidence = self.processes.entry(id).or_default();
        if !std::mem::replace(&mut evidence.is_checked, true) {
            let name = trace
                .process(id)
                .program
                .as_ref()
                .and_then(|path| path.file_name())
                .unwrap_or_default()
                .to_string_lossy();
            evidence.looks_like_tests = without_cargo_hash(&name) != name;
            if let Some(binary) = resolver.program(trace, id) {
                evidence.is_libtest = binary.is_libtest();
                evidence.is_program = !evidence.is_libtest && binary.elf.has_symbols();
            }
        }
        evidence
    }

    /// Takes note of what a stack shows about its thread and process.
    pub fn observe(&mut self, trace: &Trace, resolver: &mut Resolver, id: ThreadId, stack: RawStack) {
        let thread = trace.thread(id);
        let class = resolver.class(trace, stack).clone();
        let evidence = self.threads.entry(id).or_default();
        evidence.is_runner |= class.is_runner;
        evidence.runs_other_code |= class.is_whole() && class.has_own_code && !class.has_harness;
        evidence.names.extend(class.test_name.clone());
        evidence.certain_names.extend(class.test_name.clone().filter(|_| class.is_name_certain));
        // Only libtest's main thread and its test threads ever have its frames.
        let is_test = class.is_in_test
            || class.has_harness && !class.is_runner && !evidence.is_runner && class.is_whole();
        let is_new_test = is_test && !std::mem::replace(&mut evidence.is_test, true);

        let process = self.process(trace, resolver, thread.process);
        process.is_libtest |= class.has_harness && !process.is_program;
        process.has_names |= class.has_names;
        process.looks_like_tests |= thread.short_name.as_ref().is_some_and(|name| name.contains("::"));
        if is_new_test {
            process.tests.push(id);
        }
    }

    fn is_runner(&self, trace: &Trace, id: ThreadId) -> bool {
        let thread = trace.thread(id);
        let has_main_id = thread.tid.is_some() && thread.tid == trace.process(thread.process).pid;
        has_main_id || self.threads.get(&id).is_some_and(|evidence| evidence.is_runner)
    }

    fn is_test(&self, trace: &Trace, id: ThreadId) -> bool {
        let parent = trace
            .thread(id)
            .parent
            .filter(|&parent| trace.thread(parent).process == trace.thread(id).process);
        let evidence = self.threads.get(&id);
        // A library's constructor can start a thread from the main one too. Its stacks give it away.
        let is_started_by_runner = parent.is_some_and(|parent| self.is_runner(trace, parent));
        evidence.is_some_and(|evidence| evidence.is_test)
            || is_started_by_runner && evidence.is_none_or(|evidence| !evidence.runs_other_code)
    }

    /// The account that an event on `stack` goes to.
    #[inline(never)]
    pub fn account_for(
        &mut self,
        trace: &Trace,
        resolver: &mut Resolver,
        id: ThreadId,
        stack: RawStack,
    ) -> AccountId {
        let process_id = trace.thread(id).process;
        let is_fork = trace.process(process_id).is_fork;
        // The runner's stacks need no symbols, which saves most of the work on a small test.
        let is_libtest = self.process(trace, resolver, process_id).is_libtest;
        if !self.has_all_evidence {
            if is_libtest && !is_fork && self.is_runner(trace, id) {
                return NOBODY;
            }
            self.observe(trace, resolver, id, stack);
        }
        let class = resolver.class(trace, stack).clone();
        if class.is_excluded {
            return NOBODY;
        }
        let process = self.process(trace, resolver, process_id);
        if is_fork
            || process.is_program
            || !process.is_libtest
                && (process.has_names || trace.is_of_any_program(process_id))
                && !process.looks_like_tests
        {
            self.account(Owner::Program(process_id))
        } else if process.is_libtest {
            self.account_in_test_binary(trace, id, &class)
        } else {
            self.account(Owner::Thread(id))
        }
    }

    fn account_in_test_binary(&mut self, trace: &Trace, id: ThreadId, class: &Class) -> AccountId {
        let thread = trace.thread(id);
        let certain_names = self.threads.get(&id).map_or(0, |evidence| evidence.certain_names.len());
        if thread.tid.is_none() || self.is_runner(trace, id) || certain_names > 1 && self.has_all_evidence {
            // Several tests may share this thread, or its id, so only their stacks tell them apart.
            return match &class.test_name {
                Some(name) => self.account(Owner::Test(id, Some(Arc::clone(name)))),
                None if class.has_harness && !class.is_in_test
                    || !class.has_own_code
                    || thread.tid.is_some() && certain_names == 0 =>
                {
                    NOBODY
                }
                None => self.account(Owner::Unattributed(thread.process)),
            };
        }
        if self.is_test(trace, id) {
            let is_outside = !class.is_in_test && (class.is_whole() || class.has_harness);
            if is_outside && !class.has_harness {
                return NOBODY;
            }
            // Made even if nothing is ever charged to it: a test with no allocations has an entry.
            let account = self.account(Owner::Test(id, None));
            return if is_outside { NOBODY } else { account };
        }
        if let Some(account) = self.threads.get(&id).and_then(|evidence| evidence.joined) {
            return account;
        }
        if !self.has_all_evidence && thread.parent.is_none() && !class.has_own_code {
            // It is only starting up, and may yet turn out to be a test.
            return NOBODY;
        }
        let owner = self
            .test_joined_by(trace, id)
            .map_or(Owner::Unattributed(thread.process), |test| Owner::Test(test, None));
        let account = self.account(owner);
        self.threads.entry(id).or_default().joined = Some(account);
        account
    }

    fn test_joined_by(&self, trace: &Trace, id: ThreadId) -> Option<ThreadId> {
        let thread = trace.thread(id);
        let ancestors = std::iter::successors(thread.parent, |&ancestor| trace.thread(ancestor).parent);
        let mut ancestors =
            ancestors.take_while(|&ancestor| trace.thread(ancestor).process == thread.process);
        if let Some(test) = ancestors.find(|&ancestor| self.is_test(trace, ancestor)) {
            return Some(test);
        }
        let tests = &self.processes.get(&thread.process)?.tests;
        let has_its_name = |&&test: &&ThreadId| {
            thread.short_name.is_some() && trace.thread(test).short_name == thread.short_name
        };
        let mut namesakes = tests.iter().filter(has_its_name);
        // A name like a test's that no known test has shows that this process ran another one.
        let is_of_unseen_test = thread.short_name.as_ref().is_some_and(|name| name.contains("::"));
        match (namesakes.next(), namesakes.next(), &tests[..]) {
            (Some(&test), None, _) => Some(test),
            (None, _, &[only]) if !is_of_unseen_test => Some(only),
            _ => None,
        }
    }

    /// Gives an account to each program that was traced and never allocated, and to each test whose
    /// thread is known and showed no stack.
    pub fn add_silent_programs(&mut self, trace: &Trace, resolver: &mut Resolver) {
        for (id, thread) in (0..).map(ThreadId).zip(&trace.threads).filter(|_| trace.sees_whole_processes) {
            let process = trace.process(thread.process);
            if process.is_fork || process.hook.is_none() {
                continue;
            }
            let evidence = self.process(trace, resolver, thread.process);
            if !evidence.is_libtest && !evidence.looks_like_tests || evidence.is_program {
                self.account(Owner::Program(thread.process));
            } else if evidence.is_libtest && self.is_test(trace, id) && !self.is_runner(trace, id) {
                self.account(Owner::Test(id, None));
            }
        }
    }

    /// The account whose `leaked` is settled when this thread ends.
    pub fn account_ending_with(&self, thread: ThreadId) -> Option<AccountId> {
        self.accounts.get(&Owner::Test(thread, None)).copied()
    }

    /// The account that the thread's events go to, as far as one does.
    pub fn account_of(&self, trace: &Trace, thread: ThreadId) -> Option<AccountId> {
        let own =
            [Owner::Test(thread, None), Owner::Thread(thread), Owner::Program(trace.thread(thread).process)];
        own.iter().find_map(|owner| self.accounts.get(owner).copied()).or(self.threads.get(&thread)?.joined)
    }
}
