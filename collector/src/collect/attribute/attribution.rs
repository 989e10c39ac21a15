//! One recording's attribution: it gathers evidence, applies the rules, and opens the accounts.

use std::path::Path;

use super::case::OnlyCase;
use super::decision::{Decision, Rules};
use super::evidence::Evidence;
use super::lookup::Lookup;
use super::owner::{Accounts, NOBODY, Owner};
use crate::collect::event::{RawStack, ThreadId, Trace};
use crate::collect::ledger::AccountId;

#[derive(Default)]
pub struct Attribution {
    pub(super) accounts: Accounts,
    pub(super) evidence: Evidence,
    only_case: Option<OnlyCase>,
}

impl Attribution {
    /// Says that `program` is a harness that runs one case, and that its own calls are nobody's.
    pub fn keep_to_case_of(&mut self, program: &Path) {
        self.only_case = program.file_name().map(|name| OnlyCase::new(name.to_owned()));
    }

    /// Takes note of what a stack shows, before any event of the recording is counted.
    pub fn observe(&mut self, trace: &Trace, lookup: &mut impl Lookup, id: ThreadId, stack: RawStack) {
        self.evidence.examine(trace, lookup, trace.thread(id).process);
        self.evidence.observe(trace, id, lookup.class(trace, stack));
    }

    /// Says that every stack has been observed.
    pub fn end_observation(&mut self) {
        self.evidence.is_complete = true;
    }

    /// The account that an event on `stack` goes to.
    #[inline(never)]
    pub fn account_for(
        &mut self,
        trace: &Trace,
        lookup: &mut impl Lookup,
        id: ThreadId,
        stack: RawStack,
    ) -> AccountId {
        self.evidence.examine(trace, lookup, trace.thread(id).process);
        if !self.evidence.is_complete {
            // The runner's stacks need no symbols, which saves most of the work on a small test.
            if self.rules(trace).is_main_thread_of_tests(id) {
                return NOBODY;
            }
            self.evidence.observe(trace, id, lookup.class(trace, stack));
        }
        match self.rules(trace).decide(id, lookup.class(trace, stack)) {
            Decision::Event(whole @ Owner::Program(_)) => {
                let owner =
                    self.only_case.as_mut().map(|case| case.owner(trace, id, lookup.class(trace, stack)));
                // A case with no allocations has an entry too.
                let whole = self.accounts.open(whole);
                owner.map_or(whole, |owner| self.accounts.open(owner))
            }
            Decision::Event(owner) => self.accounts.open(owner),
            Decision::Thread(owner) => {
                self.evidence.join(id, owner.clone());
                self.accounts.open(owner)
            }
            Decision::AroundTest => {
                // A test with no allocations has an entry too.
                self.accounts.open(Owner::Test(id, None));
                NOBODY
            }
        }
    }

    /// Gives an account to each program that was traced and never allocated, and to each test whose
    /// thread is known and showed no stack.
    pub fn add_silent_programs(&mut self, trace: &Trace, lookup: &mut impl Lookup) {
        if !trace.sees_whole_processes {
            return;
        }
        for (id, thread) in (0..).map(ThreadId).zip(&trace.threads) {
            let process = trace.process(thread.process);
            if process.is_fork || process.hook.is_none() {
                continue;
            }
            self.evidence.examine(trace, lookup, thread.process);
            if let Some(owner) = self.rules(trace).owner_without_events(id) {
                self.accounts.open(owner);
            }
        }
    }

    /// Notes that a thread has ended. If it was a test's, this returns that account, which is to be closed.
    pub fn end_thread(&mut self, thread: ThreadId) -> Option<AccountId> {
        self.evidence.end(thread);
        self.accounts.get(&Owner::Test(thread, None))
    }

    /// The account that the thread's events go to, if it has one.
    pub fn account_of(&self, trace: &Trace, thread: ThreadId) -> Option<AccountId> {
        let own =
            [Owner::Test(thread, None), Owner::Thread(thread), Owner::Program(trace.thread(thread).process)];
        own.iter().chain(&self.evidence.thread(thread).joined).find_map(|owner| self.accounts.get(owner))
    }

    fn rules<'a>(&'a self, trace: &'a Trace) -> Rules<'a> {
        Rules { trace, evidence: &self.evidence }
    }
}
