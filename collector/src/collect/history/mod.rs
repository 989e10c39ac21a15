//! Each site's figures over wall-clock time, in bounded space.
//!
//! At each step the ledger is read into `moments`. `processes` finds the programs that still run,
//! and `residence` sets their resident memory against their live blocks. After an attach, `older`
//! takes the frees of earlier blocks off the sites that have replaced them.

mod moments;
mod older;
mod processes;
mod residence;

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::collect::event::{ProcessId, Release, Trace};
use crate::collect::ledger::{AccountId, Ledger, TallyId};
use crate::profile::{History, Point, Series, Test};
use moments::{Moment, Moments};
use older::Older;
use processes::Processes;
pub use residence::Sight;

#[derive(Default)]
pub struct Chronicle {
    moments: Moments,
    processes: Processes,
    /// `None` unless the recording began with an attach.
    older: Option<Older>,
    /// Of the last moment, as [`Series`] has them.
    born: FxHashMap<TallyId, BTreeMap<u64, u64>>,
    pinned: FxHashMap<TallyId, u64>,
}

impl Chronicle {
    /// For a process that is already running.
    pub fn attached_to(pid: u32) -> Self {
        Self { processes: Processes::below(pid), older: Some(Older::default()), ..Self::default() }
    }

    pub fn releasing(&mut self, ledger: &Ledger, process: ProcessId, release: Release) {
        if let Some(older) = &mut self.older {
            older.take(process, release, ledger.older_part(process, release));
        }
    }

    /// Notes the present as `time`, unless nothing runs any more. A moment that `is_kept` outlasts others.
    pub fn note(&mut self, trace: &Trace, ledger: &Ledger, time: u64, is_kept: bool, sight: Sight) {
        let Some(running) = self.processes.running(trace, time).filter(|_| time > self.moments.end()) else {
            return;
        };
        let mut moment = Moment { time, is_kept, operations: ledger.operations(), ..Moment::default() };
        self.pinned.clear();
        for &(process, pid) in &running {
            let resident = pid.and_then(|pid| residence::of(pid, ledger, process, sight, &mut self.pinned));
            moment.resident.extend(resident.map(|resident| (process, resident)));
        }
        moment.older_freed = self.older.as_ref().map(Older::freed).unwrap_or_default();
        self.moments.push(moment, ledger.points());

        self.born.clear();
        for block in running.iter().flat_map(|&(process, _)| ledger.held_by(process)) {
            let seen = self.moments.first_with(ledger.account_of(block.tally), block.born);
            let sum = self.born.entry(block.tally).or_default().entry(seen).or_default();
            *sum = sum.saturating_add(block.bytes);
        }
    }

    /// `None` if there is nothing to add to a profile.
    pub fn read(&self, ledger: &Ledger) -> Option<Reading<'_>> {
        if self.moments.is_empty() && self.older.is_none() {
            return None;
        }
        let mut sites: FxHashMap<AccountId, Vec<Series>> = FxHashMap::default();
        let mut replaced = self.older.as_ref().map(|older| older.replaced(ledger)).unwrap_or_default();
        for (tally, points) in (0..).map(TallyId).zip(self.moments.by_tally(ledger.tally_count())) {
            let born = self.born.get(&tally).cloned().unwrap_or_default();
            let (bytes, replaced_blocks) = replaced.remove(&tally).unwrap_or_default();
            let pinned = self.pinned.get(&tally).copied().unwrap_or(0);
            let series =
                Series { points, born, pinned, replaced: bytes, replaced_blocks, ..Series::default() };
            sites.entry(ledger.account_of(tally)).or_default().push(series);
        }
        Some(Reading { chronicle: self, sites, told: Vec::new() })
    }
}

/// The histories of one profile.
pub struct Reading<'a> {
    chronicle: &'a Chronicle,
    /// In the order of each account's sites.
    sites: FxHashMap<AccountId, Vec<Series>>,
    /// The processes whose older blocks an entry has taken.
    told: Vec<ProcessId>,
}

impl Reading<'_> {
    /// The test's sites are still in the order of its account's tallies.
    pub fn add_to(&mut self, test: &mut Test, account: AccountId, process: ProcessId) {
        let Chronicle { moments, processes, older, .. } = self.chronicle;
        let missed_at = processes.end_of(process).and_then(|end| moments.first_from(end));
        for (site, mut series) in test.sites.iter_mut().zip(self.sites.remove(&account).unwrap_or_default()) {
            site.leaked = site.leaked.saturating_sub(series.replaced);
            site.leaked_blocks = site.leaked_blocks.saturating_sub(series.replaced_blocks);
            if let Some(time) = missed_at {
                let_go(&mut series, time);
            }
            site.series = (series != Series::default()).then(|| Box::new(series));
        }
        let mut history = History {
            times: moments.times().collect(),
            resident: moments.resident(process).collect(),
            is_attached: older.is_some(),
            ..History::default()
        };
        if let Some(older) = older {
            let is_first = !self.told.contains(&process);
            self.told.push(process);
            let freed = moments.older_freed(process);
            let rest = older::net(&mut test.sites, &freed);
            history.older_freed.points = if is_first { rest } else { Vec::new() };
            test.notes.extend(older.note(process).filter(|_| is_first));
        }
        test.coverage.history = !moments.is_empty() && test.coverage.sizes && test.coverage.frees;
        test.history = test.coverage.history.then_some(history);
        test.look_at(None, None);
    }
}

/// A process that has ended holds nothing, whatever it left unfreed.
fn let_go(series: &mut Series, time: u64) {
    let last = series.points.last().map(|&(_, point)| Point { live: 0, ..point });
    series.points.retain(|&(at, _)| at < time);
    series.points.extend(last.map(|point| (time, point)));
}
