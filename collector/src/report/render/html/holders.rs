//! A test's scans of the heap as the page's data.

use super::data::{Holder, Scan};
use crate::profile::{Moment, RootKind, Snapshot, Test};
use crate::report::select::wording::plain;
use crate::report::select::{self, Held, Link, UNKNOWN_TYPE, View, scans};

pub const MOST_HOLDERS: usize = 64;

impl Scan {
    pub fn keep_largest(&mut self, most: usize) {
        for holder in self.holders.drain(most.min(self.holders.len())..) {
            self.rest = (self.rest.0 + 1, self.rest.1.saturating_add(holder.bytes));
        }
    }
}

fn step(link: &Link) -> (String, Option<String>) {
    let line = link.file.as_ref().zip(link.line).map(|(file, line)| format!("{file}:{line}"));
    (
        plain(link.type_.as_deref().unwrap_or(UNKNOWN_TYPE)),
        line.as_deref().or(link.function.as_deref()).map(plain),
    )
}

fn scan(view: &View, test: &Test, snapshot: &Snapshot) -> Scan {
    let held = select::holders(view, snapshot);
    let holder = |held: &Held| Holder {
        root: plain(&scans::root_name(held.root, test)),
        is_lost: held.root.kind == RootKind::Unreachable,
        path: held.path.iter().map(step).collect(),
        bytes: held.bytes,
        blocks: scans::blocks(held),
    };
    let mut scan = Scan {
        moment: scans::moment(snapshot),
        label: scans::moment_label(snapshot),
        is_peak: snapshot.at == Moment::Peak,
        bytes: snapshot.bytes(),
        mismatch: scans::mismatch(test, snapshot),
        hint: scans::hint(&held),
        holders: held.iter().map(holder).collect(),
        rest: (0, 0),
    };
    scan.keep_largest(MOST_HOLDERS);
    scan
}

/// All of a test's scans. The one that `why` shows by default comes first.
pub fn of_test(view: &View, test: &Test) -> Vec<Scan> {
    let usual = select::snapshot(test, None).map(|snapshot| snapshot.at);
    let mut snapshots: Vec<&Snapshot> = test.snapshots.iter().collect();
    snapshots.sort_by_key(|snapshot| Some(snapshot.at) != usual);
    snapshots.into_iter().map(|snapshot| scan(view, test, snapshot)).collect()
}
