//! The snapshots of a history. Each holds what has changed since the one before. Their number is bounded:
//! when there are too many, one is merged into the next.

use std::collections::{BTreeMap, BTreeSet};

use super::residence::Residence;
use crate::collect::event::ProcessId;
use crate::collect::ledger::{AccountId, TallyId};
use crate::profile::{History, Outside, Point};

/// The newest moments lie about this many times closer together than the oldest.
const RECENT_DENSITY: f64 = 16.0;
/// This many of the latest moments that the user asked for are never dropped.
const MOST_ASKED_FOR: usize = 32;

#[derive(Default)]
pub struct Moment {
    pub time: u64,
    pub is_asked_for: bool,
    /// How many operations each account had made.
    pub operations: Vec<u64>,
    pub resident: BTreeMap<ProcessId, Residence>,
    /// The stacks that each tally has left unjoined.
    pub unjoined: BTreeMap<TallyId, Outside>,
    pub older_freed: BTreeMap<ProcessId, u64>,
    pub changes: Vec<(TallyId, Point)>,
}

pub struct Moments {
    /// The first is the recording's start, when nothing is live.
    all: Vec<Moment>,
    /// Each tally's figures at the latest moment.
    latest: Vec<Point>,
}

impl Default for Moments {
    fn default() -> Self {
        Self { all: vec![Moment::default()], latest: Vec::new() }
    }
}

impl Moments {
    pub fn is_empty(&self) -> bool {
        self.all.len() == 1
    }

    pub fn end(&self) -> u64 {
        self.all.last().map_or(0, |moment| moment.time)
    }

    /// `points` are the figures of every tally, in the order of their ids.
    pub fn push(&mut self, mut moment: Moment, points: impl Iterator<Item = Point>) {
        for (at, point) in points.enumerate() {
            self.latest.resize(self.latest.len().max(at + 1), Point::default());
            if std::mem::replace(&mut self.latest[at], point) != point {
                moment.changes.push((TallyId(at as u32), point));
            }
        }
        moment.changes.shrink_to_fit();
        self.all.push(moment);
        self.all
            .iter_mut()
            .rev()
            .filter(|it| it.is_asked_for)
            .skip(MOST_ASKED_FOR)
            .for_each(|it| it.is_asked_for = false);
        if self.all.len() > History::MAX_MOMENTS {
            self.drop_one();
        }
    }

    /// Takes out the moment that leaves the smallest gap for its age.
    fn drop_one(&mut self) {
        let (all, end) = (&self.all, self.end() as f64);
        let loss = |at: usize| {
            (all[at + 1].time - all[at - 1].time) as f64 / (end - all[at].time as f64 + end / RECENT_DENSITY)
        };
        let inner = (1..all.len() - 1).filter(|&at| !all[at].is_asked_for);
        let Some(at) = inner.min_by(|&a, &b| loss(a).total_cmp(&loss(b))) else { return };
        let dropped = self.all.remove(at).changes;
        let next = &mut self.all[at].changes;
        *next = BTreeMap::from_iter(dropped.into_iter().chain(next.drain(..))).into_iter().collect();
    }

    pub fn times(&self) -> impl Iterator<Item = u64> {
        self.all.iter().map(|moment| moment.time)
    }

    /// The number of moments after the last one that the user asked for.
    pub fn since_asked_for(&self) -> usize {
        self.all.iter().rev().take_while(|moment| !moment.is_asked_for).count()
    }

    pub fn first_from(&self, time: u64) -> Option<u64> {
        self.times().find(|&at| at >= time)
    }

    /// The first moment by which the account had made this operation.
    pub fn first_with(&self, account: AccountId, operation: u64) -> u64 {
        let is_before =
            |it: &Moment| it.operations.get(account.0 as usize).is_none_or(|&made| made < operation);
        self.all.get(self.all.partition_point(is_before)).map_or(self.end(), |moment| moment.time)
    }

    /// Each time, with the process's memory then.
    pub fn resident(&self, process: ProcessId) -> Vec<(u64, Option<Residence>)> {
        self.all.iter().map(|moment| (moment.time, moment.resident.get(&process).copied())).collect()
    }

    /// For each tally that has ever left stacks unjoined: each time, with those that it had then.
    pub fn unjoined(&self) -> BTreeMap<TallyId, Vec<(u64, Outside)>> {
        let series = |tally| {
            self.all.iter().map(move |it| (it.time, it.unjoined.get(tally).copied().unwrap_or_default()))
        };
        let tallies = BTreeSet::from_iter(self.all.iter().flat_map(|moment| moment.unjoined.keys()));
        tallies.into_iter().map(|tally| (*tally, series(tally).collect())).collect()
    }

    /// Each time, with the bytes from before the attach that the process had freed by then.
    pub fn older_freed(&self, process: ProcessId) -> Vec<(u64, u64)> {
        self.all.iter().map(|it| (it.time, it.older_freed.get(&process).copied().unwrap_or(0))).collect()
    }

    /// The times at which each tally changed, with its figures then. The list is indexed by tally.
    pub fn by_tally(&self) -> Vec<Vec<(u64, Point)>> {
        let mut series = vec![Vec::new(); self.latest.len()];
        for moment in &self.all {
            for &(tally, point) in &moment.changes {
                series[tally.0 as usize].push((moment.time, point));
            }
        }
        series
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::Series;

    #[test]
    fn a_week_of_steps_keeps_few_moments_and_each_of_them_right() {
        // One tally changes at every step, and one at every thousandth.
        let live = |step: u64| [step, step / 1000].map(|live| Point { live, ..Point::default() });
        let mut moments = Moments::default();
        for step in 1..=60_480 {
            let moment = Moment { time: step * 10_000, is_asked_for: step == 777, ..Moment::default() };
            moments.push(moment, live(step).into_iter());
        }
        let times: Vec<u64> = moments.times().collect();
        assert_eq!((times.len(), times[0], moments.end()), (History::MAX_MOMENTS, 0, 604_800_000));
        assert!(times.contains(&7_770_000));
        assert!(times.windows(2).all(|pair| pair[1] - pair[0] < moments.end() / 20), "{times:?}");
        for (tally, points) in moments.by_tally().into_iter().enumerate() {
            let series = Series { points, ..Series::default() };
            assert!(times.iter().all(|&time| series.at(time) == live(time / 10_000)[tally]));
        }
    }
}
