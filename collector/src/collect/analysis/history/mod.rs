//! `--every`: each site's figures over wall-clock time, in bounded space.
//!
//! Each snapshot of the ledger is added to the `moments`. `running` finds the processes that still run,
//! and `residence` compares their resident memory with their live blocks.

mod moments;
mod residence;
mod running;

use std::collections::BTreeMap;
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Entry;
use crate::collect::event::Trace;
use crate::collect::ledger::{Ledger, TallyId, replaced_over_time};
use crate::profile::{History, Point, Series};
use moments::{Moment, Moments};
use running::RunningProcesses;

#[derive(Default)]
pub struct HistoryRecorder {
    /// The recorded process was running before the recording began.
    pub is_attached: bool,
    /// The ledger has every block, so the rest of the allocator's memory is what that keeps for itself.
    pub sees_whole_heap: bool,
    moments: Moments,
    processes: RunningProcesses,
    /// Each tally's [`Series::born`] and [`Series::pinned`], at the latest moment.
    born: FxHashMap<TallyId, BTreeMap<u64, u64>>,
    pinned: FxHashMap<TallyId, u64>,
}

impl HistoryRecorder {
    pub fn attached_to(pid: u32) -> Self {
        Self { processes: RunningProcesses::below(pid), is_attached: true, ..Self::default() }
    }

    /// Takes a snapshot, unless no recorded process runs any more. When the history is thinned out,
    /// a moment that the user has asked for outlasts the others.
    pub fn add_moment(&mut self, trace: &Trace, ledger: &Ledger, since_start: Duration, is_asked_for: bool) {
        let time = since_start.as_millis() as u64;
        let Some(running) = self.processes.running(trace, time).filter(|_| time > self.moments.end()) else {
            return;
        };
        let (operations, older_freed) = (ledger.operations(), ledger.older_freed());
        let mut moment = Moment { time, is_asked_for, operations, older_freed, ..Moment::default() };
        self.pinned.clear();
        for &(process, pid) in &running {
            let resident = pid
                .and_then(|pid| residence::of(pid, ledger, process, self.sees_whole_heap, &mut self.pinned));
            moment.resident.extend(resident.map(|resident| (process, resident)));
        }
        self.moments.push(moment, ledger.points());

        self.born.clear();
        for block in running.iter().flat_map(|&(process, _)| ledger.held_by(process)) {
            let seen = self.moments.first_with(ledger.account_of(block.tally), block.born);
            let sum = self.born.entry(block.tally).or_default().entry(seen).or_default();
            *sum = sum.saturating_add(block.bytes);
        }
    }

    /// Gives each entry its history, and each site its series.
    pub fn add_to(&self, entries: &mut [Entry]) {
        let Self { moments, is_attached, .. } = self;
        if moments.is_empty() && !is_attached {
            return;
        }
        let (mut points, mut seen_processes) = (moments.by_tally(), FxHashSet::default());
        for Entry { test, process, tallies, .. } in entries {
            let missed_at = self.processes.end_of(*process).and_then(|end| moments.first_from(end));
            let sample_bytes = test.coverage.sample_bytes;
            for (site, tally) in test.sites.iter_mut().zip(&*tallies) {
                let mut series = Series {
                    points: points.get_mut(tally.0 as usize).map(std::mem::take).unwrap_or_default(),
                    born: self.born.get(tally).cloned().unwrap_or_default(),
                    pinned: self.pinned.get(tally).copied().unwrap_or(0),
                    ..site.series.take().map(|series| *series).unwrap_or_default()
                };
                missed_at.into_iter().for_each(|time| end_at(&mut series, time));
                site.series =
                    (series != Series::default()).then(|| Box::new(Series { sample_bytes, ..series }));
            }
            let mut history = History {
                times: moments.times().collect(),
                resident: moments.resident(*process).collect(),
                is_attached: *is_attached,
                ..History::default()
            };
            if *is_attached {
                let rest = replaced_over_time(&mut test.sites, &moments.older_freed(*process));
                // The older blocks belong to the process, so only its first entry shows them.
                history.older_freed.points = if seen_processes.insert(*process) { rest } else { Vec::new() };
            }
            test.coverage.history = !moments.is_empty() && test.coverage.sizes && test.coverage.frees;
            test.history = test.coverage.history.then_some(history);
            test.look_at(None, None);
        }
    }
}

/// A process that has ended holds nothing from `time` on, whatever it left unfreed.
fn end_at(series: &mut Series, time: u64) {
    let last = series.points.last().map(|&(_, point)| Point { live: 0, ..point });
    series.points.retain(|&(at, _)| at < time);
    series.points.extend(last.map(|point| (time, point)));
}
