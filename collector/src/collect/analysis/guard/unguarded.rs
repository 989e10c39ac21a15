//! The errors that the ledger proves in a recording without `--guard`.

use super::checker::{Caller, Checker};
use super::findings::{Finding, Made, Provisos};
use crate::collect::event::{Address, ThreadId};
use crate::collect::ledger::{BlockOrigin, Ledger};
use crate::profile::{ErrorKind, Layout};

fn finding(kind: ErrorKind, thread: ThreadId, origin: BlockOrigin) -> Finding {
    let provisos = Provisos { all_calls_seen: true, ..Provisos::default() };
    Finding { provisos, ..Finding::new(kind, thread, Some(Made::by_ledger(thread, origin))) }
}

impl Checker {
    /// A `LockedAllocator` suspects a free of naming the wrong size or a dead block. This judges that
    /// free, before the ledger has counted it.
    pub(super) fn judge_suspected_free(&mut self, caller: Caller, pointer: u64, size: u64) {
        let origin = Address::new(pointer).and_then(|address| caller.ledger.origin_of(caller.heap, address));
        let Some(origin) = origin.filter(|it| !self.is_guarding() && it.live_size != Some(size)) else {
            return;
        };
        let found = match origin.live_size {
            // The ledger counts second frees, so this finding only adds the stack that made one.
            None => Finding { count: 0, ..finding(ErrorKind::DoubleFree, caller.thread, origin) },
            Some(_) => Finding {
                freed_as: Some(Layout { size, align: None }),
                ..finding(ErrorKind::WrongLayout, caller.thread, origin)
            },
        };
        self.findings.add(Finding { culprit: Some(caller.stack), ..found });
    }

    pub(super) fn add_second_frees(&mut self, ledger: &Ledger) {
        if !self.is_guarding() {
            for (thread, origin, count) in ledger.second_frees() {
                self.findings.add(Finding { count, ..finding(ErrorKind::DoubleFree, thread, origin) });
            }
        }
    }
}
