//! The errors that the ledger proves in a recording without `--guard`.

use super::checker::Checker;
use super::findings::{Finding, Made, Provisos};
use crate::collect::event::{Address, ProcessId, RawStack, ThreadId};
use crate::collect::ledger::Ledger;
use crate::profile::{ErrorKind, Layout};

fn finding(kind: ErrorKind, thread: ThreadId, stack: RawStack, size: Option<u64>) -> Finding {
    let made = Made { thread, stack, layout: size.map(|size| Layout { size, align: None }) };
    let provisos = Provisos { all_calls_seen: true, ..Provisos::default() };
    Finding { provisos, ..Finding::new(kind, thread, Some(made)) }
}

impl Checker {
    /// Judges a free that a `LockedAllocator` doubts, before the ledger has it.
    pub fn judge_doubt(
        &mut self,
        ledger: &Ledger,
        (process, thread, culprit): (ProcessId, ThreadId, RawStack),
        pointer: u64,
        size: u64,
    ) {
        let origin = Address::new(pointer).and_then(|address| ledger.origin_of(process, address));
        let found = match origin.filter(|_| !self.is_guarding()) {
            // The ledger counts those.
            Some((stack, None)) => {
                Finding { count: 0, ..finding(ErrorKind::DoubleFree, thread, stack, None) }
            }
            Some((stack, Some(true_size))) if true_size != size => Finding {
                freed_as: Some(Layout { size, align: None }),
                ..finding(ErrorKind::WrongLayout, thread, stack, Some(true_size))
            },
            _ => return,
        };
        self.add(Finding { culprit: Some(culprit), ..found });
    }

    pub fn add_second_frees(&mut self, ledger: &Ledger) {
        if !self.is_guarding() {
            for (thread, stack, count) in ledger.second_frees() {
                self.add(Finding { count, ..finding(ErrorKind::DoubleFree, thread, stack, None) });
            }
        }
    }
}
