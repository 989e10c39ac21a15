//! The path of every event: attribution picks its account, and the ledger counts it there.

use super::attribution::Attribution;
use super::mappings::{self, OlderMappings};
use crate::collect::event::mapping::Mapping;
use crate::collect::event::{Call, Op, RawStack, Release, ThreadId, Trace};
use crate::collect::ledger::{AccountId, Kind, Ledger, TallyId};
use crate::collect::symbolize::Resolver;

/// All that has been counted of one recording, and whose it is.
pub struct Books<'a> {
    pub resolver: Resolver<'a>,
    pub attribution: Attribution,
    pub ledger: Ledger,
    /// They are entered when their process first calls its allocator or changes a mapping.
    pub older_mappings: Option<OlderMappings>,
}

impl<'a> Books<'a> {
    pub fn new(resolver: Resolver<'a>) -> Self {
        let mut ledger = Ledger::default();
        if resolver.can_tell_library() {
            ledger.follow_own_peaks();
        }
        Self { resolver, attribution: Attribution::default(), ledger, older_mappings: None }
    }

    /// Counts consecutive events of one thread. Only the last can be the thread's end.
    pub fn count(&mut self, trace: &Trace, thread: ThreadId, ops: &[Op]) {
        if let &[Op::Mapping { stack, mapping }] = ops {
            return self.count_mapping(trace, thread, stack, mapping);
        }
        let Self { attribution, resolver, ledger, .. } = self;
        let mut owner = |stack| owner_of(trace, attribution, resolver, thread, stack);
        ledger.apply(thread, trace.thread(thread).process, ops, &mut owner);
        if ops.last() == Some(&Op::ThreadEnd) {
            attribution.end_thread(thread).into_iter().for_each(|account| ledger.close(account));
        }
    }

    /// See [`Ledger::note_release`].
    pub fn note_release(&mut self, trace: &Trace, thread: ThreadId, release: Release) {
        self.enter_older_mappings(trace, thread);
        self.ledger.note_release(trace.thread(thread).process, release);
    }

    fn enter_older_mappings(&mut self, trace: &Trace, thread: ThreadId) {
        let process = trace.thread(thread).process;
        let Some(older) = self.older_mappings.take_if(|it| trace.process(process).pid == Some(it.pid)) else {
            return;
        };
        for reservation in older.reservations {
            self.count_mapping(trace, thread, RawStack::NONE, reservation);
        }
        // A sampled recording misses the frees that show which of the ranges were `malloc`'s.
        if trace.sample_bytes.is_none() {
            self.ledger.older.set_mappings(process, older.writable);
        }
    }

    #[inline(never)]
    fn count_mapping(&mut self, trace: &Trace, thread: ThreadId, stack: RawStack, mapping: Mapping) {
        let process = trace.thread(thread).process;
        self.enter_older_mappings(trace, thread);
        let Self { attribution, resolver, ledger, .. } = self;
        let is_own = || !resolver.is_in_allocator(trace, process, stack);
        ledger.older.change_mapping(process, mapping, is_own);
        let Some(mapping) = mappings::of_program(trace, resolver, process, stack, mapping) else { return };
        if let Some(original) = mappings::original(trace, thread) {
            ledger.inherit_mappings(process, original);
        }
        let mut owner = |stack| owner_of(trace, attribution, resolver, thread, stack);
        ledger.apply(thread, process, &[Op::Mapping { stack, mapping }], &mut owner);
    }

    /// The tally that a call of `thread` on `stack` would go to.
    pub fn tally_of(&mut self, trace: &Trace, thread: ThreadId, stack: RawStack) -> TallyId {
        self.ledger.tally_of(owner_of(trace, &mut self.attribution, &mut self.resolver, thread, stack), stack)
    }

    #[inline(always)]
    pub fn count_calls(
        &mut self,
        trace: &Trace,
        thread: ThreadId,
        calls: &mut (impl Iterator<Item = Call> + Clone),
    ) {
        if self.older_mappings.is_some() {
            self.enter_older_mappings(trace, thread);
        }
        let Self { attribution, resolver, ledger, .. } = self;
        let mut owner = |stack| owner_of(trace, attribution, resolver, thread, stack);
        ledger.apply_calls(thread, trace.thread(thread).process, calls, &mut owner);
    }

    #[inline(always)]
    pub fn count_call(&mut self, trace: &Trace, thread: ThreadId, call: Call) {
        let Self { attribution, resolver, ledger, .. } = self;
        let mut owner = |stack| owner_of(trace, attribution, resolver, thread, stack);
        ledger.apply_call(thread, trace.thread(thread).process, call, &mut owner);
    }
}

fn owner_of(
    trace: &Trace,
    attribution: &mut Attribution,
    resolver: &mut Resolver,
    thread: ThreadId,
    stack: RawStack,
) -> (AccountId, Kind) {
    let account = attribution.account_for(trace, resolver, thread, stack);
    let (is_library, is_once) = if account == AccountId::NOBODY {
        (false, false)
    } else {
        resolver.is_library_and_once(trace, stack)
    };
    (account, Kind { is_library, is_once })
}
