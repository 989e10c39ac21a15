//! The errors that the ledger proves in a recording without `--guard`.

use super::checker::Checker;
use super::findings::{Finding, Made, Provisos};
use crate::collect::event::{Address, ProcessId, RawStack, ThreadId};
use crate::collect::ledger::{BlockOrigin, Ledger};
use crate::profile::{ErrorKind, Layout};

fn finding(kind: ErrorKind, thread: ThreadId, origin: BlockOrigin) -> Finding {
    let provisos = Provisos { all_calls_seen: true, ..Provisos::default() };
    Finding { provisos, ..Finding::new(kind, thread, Some(Made::by_ledger(thread, origin))) }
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
        let Some(origin) = origin.filter(|it| !self.is_guarding() && it.live_size != Some(size)) else {
            return;
        };
        let found = match origin.live_size {
            // The ledger counts those.
            None => Finding { count: 0, ..finding(ErrorKind::DoubleFree, thread, origin) },
            Some(_) => Finding {
                freed_as: Some(Layout { size, align: None }),
                ..finding(ErrorKind::WrongLayout, thread, origin)
            },
        };
        self.add(Finding { culprit: Some(culprit), ..found });
    }

    pub fn add_second_frees(&mut self, ledger: &Ledger) {
        if !self.is_guarding() {
            for (thread, origin, count) in ledger.second_frees() {
                self.add(Finding { count, ..finding(ErrorKind::DoubleFree, thread, origin) });
            }
        }
    }
}
