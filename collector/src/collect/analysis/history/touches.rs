//! Finds the pages that a running process has touched in its mappings with `MAP_NORESERVE`.
//!
//! Such a mapping counts by its touched pages, and the program reports those only before it gives memory back.
//! A snapshot needs them now, so it reads them from outside and passes them to the ledger as the program would.

use std::ops::Range;

use crate::collect::attribute::Books;
use crate::collect::event::mapping::{Change, Mapping};
use crate::collect::event::{Op, ProcessId, RawStack, ThreadId, Trace};
use crate::support::procfs::{AddressSpace, Pid, page_bytes};

pub fn count(trace: &Trace, books: &mut Books, process: ProcessId, pid: Pid) -> Option<()> {
    let untouched = Vec::from_iter(books.ledger.untouched_in(process));
    let space = untouched.first().and_then(|_| AddressSpace::open(pid).ok())?;
    let thread = ThreadId(trace.threads.iter().position(|thread| thread.process == process)? as u32);
    let mut runs: Vec<Range<u64>> = Vec::new();
    for range in untouched {
        space.for_each_resident(range, |page| match runs.last_mut() {
            Some(run) if run.end == page => run.end += page_bytes(),
            _ => runs.push(page..page + page_bytes()),
        });
    }
    for run in runs {
        let mapping = Mapping::new(Change::Touched, run);
        books.count(trace, thread, &[Op::Mapping { stack: RawStack::NONE, mapping }]);
    }
    Some(())
}
