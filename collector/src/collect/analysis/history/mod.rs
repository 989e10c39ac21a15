//! `--every`: each site's figures over wall-clock time, in bounded space.
//!
//! Each snapshot of the ledger is added to the `moments`, with the `touches` and the `residence` of each process
//! that still runs.
//! Resident memory outside the live blocks gets sites too: `unjoined` charges the stacks of ended threads, and
//! `kept` what the allocator keeps. `turnover` takes back growth that the kernel's figures rule out, and
//! `ending` finds the moments at which a program was already on its way out.

mod ending;
mod kept;
mod moments;
mod residence;
mod touches;
mod turnover;
mod unjoined;

use std::collections::BTreeMap;
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Entry;
use super::reconcile::Reconciler;
use super::running::RunningProcesses;
use crate::collect::attribute::Books;
use crate::collect::event::{ProcessId, Trace};
use crate::collect::ledger::{HeldBlock, Ledger, TallyId, replaced_over_time};
use crate::profile::{History, Outside, Point, Series, Site};
use moments::{Moment, Moments};
use residence::Residence;

/// How much of a process's private memory a recording can account for.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Sight {
    #[default]
    SomeBlocks,
    /// The ledger has every block, so the rest of the allocator's memory is what that keeps for itself.
    WholeHeap,
    /// Threads' stacks are reported too, so whatever else is resident is unexplained.
    HeapAndStacks,
}

#[derive(Default)]
pub struct HistoryRecorder {
    /// The recorded process was running before the recording began.
    pub is_attached: bool,
    /// That process's memory as the recording began.
    at_attach: Option<Residence>,
    /// It has freed older blocks whose sizes are unknown.
    has_freed_unsized: bool,
    pub sight: Sight,
    moments: Moments,
    processes: RunningProcesses,
    /// Each tally's [`Series::born`] and [`Series::pinned`], at the latest moment.
    born: FxHashMap<TallyId, BTreeMap<u64, u64>>,
    pinned: FxHashMap<TallyId, u64>,
    /// The stacks that each running process had at its latest survey, by tally.
    unjoined: FxHashMap<ProcessId, BTreeMap<TallyId, Outside>>,
}

fn live_in(ledger: &Ledger, process: ProcessId) -> impl Iterator<Item = HeldBlock> {
    ledger.held_by(process).chain(ledger.mapped_by(process))
}

impl HistoryRecorder {
    pub fn attached_to(pid: u32) -> Self {
        let (processes, at_attach) = (RunningProcesses::below(pid), Residence::of(pid, 0));
        Self { processes, is_attached: true, at_attach, ..Self::default() }
    }

    /// Counts the pages that running processes have touched, as a snapshot would.
    pub fn count_touches(&mut self, trace: &Trace, books: &mut Books, since_start: Duration) {
        if (0..trace.processes.len() as u32)
            .any(|id| books.ledger.untouched_in(ProcessId(id)).next().is_some())
        {
            let running = self.processes.running(trace, since_start.as_millis() as u64);
            for (process, pid) in running.unwrap_or_default() {
                pid.and_then(|pid| touches::count(trace, books, process, pid));
            }
        }
    }

    /// Takes a snapshot, unless no recorded process runs any more. When the history is thinned out,
    /// a moment that the user has asked for outlasts the others.
    pub fn add_moment(
        &mut self,
        trace: &Trace,
        books: &mut Books,
        reconciler: &mut Reconciler,
        since_start: Duration,
        is_asked_for: bool,
    ) {
        let time = since_start.as_millis() as u64;
        let Some(running) = self.processes.running(trace, time).filter(|_| time > self.moments.end()) else {
            return;
        };
        let with_ids = || running.iter().filter_map(|&(process, pid)| Some((process, pid?)));
        with_ids().for_each(|(process, pid)| _ = touches::count(trace, books, process, pid));
        let (operations, older_freed) = (books.ledger.operations(), books.ledger.older_freed());
        let mut moment = Moment { time, is_asked_for, operations, older_freed, ..Moment::default() };
        self.has_freed_unsized = books.ledger.has_freed_unsized();
        self.pinned.clear();
        for (process, pid) in with_ids() {
            let (live, blocks) = live_in(&books.ledger, process)
                .fold((0_u64, 0), |(bytes, count), block| (bytes.saturating_add(block.bytes), count + 1));
            let Some(mut residence) = Residence::of(pid, live) else { continue };
            let knows_all = self.sight == Sight::HeapAndStacks && !trace.process(process).is_fork;
            let survey = (self.sight != Sight::SomeBlocks)
                .then(|| reconciler.snapshot(pid, &books.ledger, process, knows_all));
            if let Some(survey) = survey.flatten().filter(|survey| residence.agrees_with(survey)) {
                residence.add(&survey, blocks, knows_all);
                residence::charge_gaps(&survey, &books.ledger, process, live, &mut self.pinned);
                self.unjoined.insert(process, unjoined::charge(&survey, trace, books));
            }
            moment.resident.insert(process, residence);
        }
        self.unjoined.retain(|process, _| running.iter().any(|(it, _)| it == process));
        moment.unjoined.extend(self.unjoined.values().flatten());
        let ledger = &books.ledger;
        self.moments.push(moment, ledger.points());

        let mut sums = FxHashMap::<_, u64>::default();
        running.iter().flat_map(|&(process, _)| live_in(ledger, process)).for_each(|block| {
            let seen = self.moments.first_with(ledger.account_of(block.tally), block.born);
            let sum = sums.entry((block.tally, seen)).or_default();
            *sum = sum.saturating_add(block.bytes);
        });
        self.born.clear();
        sums.into_iter()
            .for_each(|((tally, seen), sum)| _ = self.born.entry(tally).or_default().insert(seen, sum));
    }

    /// Gives each entry its history, and each site its series.
    pub fn add_to(&self, entries: &mut [Entry]) {
        let Self { moments, is_attached, .. } = self;
        if moments.is_empty() && !is_attached {
            return;
        }
        let (mut points, mut seen_processes) = (moments.by_tally(), FxHashSet::default());
        let mut unjoined = moments.unjoined();
        for Entry { test, process, tallies, .. } in &mut *entries {
            let missed_at = self.processes.end_of(*process).and_then(|end| moments.first_from(end));
            let sample_bytes = test.coverage.sample_bytes;
            for (site, tally) in test.sites.iter_mut().zip(&*tallies) {
                let mut series = Series {
                    points: points.get_mut(tally.0 as usize).map(std::mem::take).unwrap_or_default(),
                    born: self.born.get(tally).cloned().unwrap_or_default(),
                    pinned: self.pinned.get(tally).copied().unwrap_or(0),
                    outside: unjoined.remove(tally).unwrap_or_default(),
                    ..site.series.take().map(|series| *series).unwrap_or_default()
                };
                if !series.outside.is_empty() {
                    site.type_.get_or_insert_with(|| unjoined::TYPE.into());
                }
                missed_at.into_iter().for_each(|time| end_at(&mut series, time));
                site.series =
                    (series != Series::default()).then(|| Box::new(Series { sample_bytes, ..series }));
            }
            let resident = moments.resident(*process).into_iter();
            let resident = Vec::from_iter(resident.map(|(time, it)| (time, it.map(|it| it.resident))));
            let ending = if self.processes.is_gone(*process) { ending::count(&resident) } else { 0 };
            let (times, resident) = resident.into_iter().unzip();
            let mut history = History {
                times,
                resident,
                ending_moments: ending.min(moments.since_asked_for()),
                is_attached: *is_attached,
                ..History::default()
            };
            if *is_attached {
                let rest = replaced_over_time(test.sites.to_mut(), &moments.older_freed(*process));
                // The older blocks belong to the process, so only its first entry shows them.
                history.older_freed.points = if seen_processes.insert(*process) { rest } else { Vec::new() };
            }
            test.coverage.history = !moments.is_empty() && test.coverage.sizes && test.coverage.frees;
            test.history = test.coverage.history.then_some(history);
            test.look_at(None, None);
        }
        self.hold_against_residence(entries);
    }

    /// The entries of one process share its resident memory, so their sites are judged together.
    fn hold_against_residence(&self, entries: &mut [Entry]) {
        let mut by_process: BTreeMap<ProcessId, Vec<&mut Site>> = BTreeMap::new();
        for Entry { test, process, .. } in entries {
            by_process.entry(*process).or_default().extend(test.sites.iter_mut());
        }
        for (process, sites) in by_process {
            let moments = self.moments.resident(process);
            let misses_older = self.has_freed_unsized || sites.iter().any(|site| site.sampled.is_some());
            match self.at_attach.filter(|_| misses_older) {
                Some(start) => turnover::overrule(sites, start, &moments),
                None => kept::charge(sites.into_iter(), &moments),
            }
        }
    }
}

/// A process that has ended holds nothing from `time` on, whatever it left unfreed.
fn end_at(series: &mut Series, time: u64) {
    let last = series.points.last().map(|&(_, point)| Point { live: 0, ..point });
    series.points.retain(|&(at, _)| at < time);
    series.points.extend(last.map(|point| (time, point)));
}
