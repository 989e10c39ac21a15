//! The path of every event: attribution picks its account, and the ledger counts it there.

use super::attribution::Attribution;
use crate::collect::event::{Call, Op, ThreadId, Trace};
use crate::collect::ledger::Ledger;
use crate::collect::symbolize::Resolver;

/// All that has been counted of one recording, and whose it is.
pub struct Books<'a> {
    pub resolver: Resolver<'a>,
    pub attribution: Attribution,
    pub ledger: Ledger,
}

impl<'a> Books<'a> {
    pub fn new(resolver: Resolver<'a>) -> Self {
        Self { resolver, attribution: Attribution::default(), ledger: Ledger::default() }
    }

    /// Counts consecutive events of one thread. Only the last can be the thread's end.
    pub fn count(&mut self, trace: &Trace, thread: ThreadId, ops: &[Op]) {
        let Self { attribution, resolver, ledger } = self;
        let mut owner = |stack| attribution.account_for(trace, resolver, thread, stack);
        ledger.apply(thread, trace.thread(thread).process, ops, &mut owner);
        if ops.last() == Some(&Op::ThreadEnd) {
            attribution.end_thread(thread).into_iter().for_each(|account| ledger.close(account));
        }
    }

    #[inline(always)]
    pub fn count_calls(
        &mut self,
        trace: &Trace,
        thread: ThreadId,
        calls: &mut (impl Iterator<Item = Call> + Clone),
    ) {
        let Self { attribution, resolver, ledger } = self;
        let mut owner = |stack| attribution.account_for(trace, resolver, thread, stack);
        ledger.apply_calls(thread, trace.thread(thread).process, calls, &mut owner);
    }

    #[inline(always)]
    pub fn count_call(&mut self, trace: &Trace, thread: ThreadId, call: Call) {
        let Self { attribution, resolver, ledger } = self;
        let mut owner = |stack| attribution.account_for(trace, resolver, thread, stack);
        ledger.apply_call(thread, trace.thread(thread).process, call, &mut owner);
    }
}
