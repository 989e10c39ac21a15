//! From the windows in which a block was touched to its lag, drag and void.
//!
//! ```text
//!   allocated                first use       last use              freed
//!       | filling |---- lag ----|x  x   x  x   x|----- drag -----| dropping |
//! ```
//!
//! A run is measured in allocator operations, so that a short one has figures and two runs agree. A run that
//! spends most of its time without any operation is measured by the clock instead.

use std::ops::Range;
use std::time::Duration;

use crate::collect::event::inspect::Progress;

/// A run of fewer windows is not measured by the clock.
const MIN_TIMED_WINDOWS: usize = 8;
/// Nor is one that made operations, unless it went without them for longer than a busy machine explains.
const MIN_QUIET: Duration = Duration::from_millis(150);
/// Filling a new block, and dropping it, do not count as uses. They are taken to last for the run's length
/// divided by these numbers.
const FILLING: u64 = 25;
const DROPPING: u64 = 50;

/// The end of a window.
#[derive(Clone, Copy)]
pub struct End {
    pub at: Progress,
    /// If the clock ended the window: for how much of it the program had made no operation.
    pub quiet: Option<Duration>,
}

/// A block's life, by the numbers of windows.
#[derive(Clone, Debug)]
pub struct Life {
    /// The first and last window at whose end it was there.
    first: usize,
    last: usize,
    /// The windows in which it was touched, in order.
    touched: Vec<u32>,
}

/// Shares of a run.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Shares {
    pub held: f64,
    pub lag: f64,
    pub drag: f64,
    pub void: f64,
}

impl Life {
    pub fn new(window: usize) -> Self {
        Self { first: window, last: window, touched: Vec::new() }
    }

    /// Whether the block was there until the window before. If not, a later block has taken its address.
    pub fn is_there_before(&self, window: usize) -> bool {
        self.last + 1 >= window
    }

    pub fn note(&mut self, window: usize, was_touched: bool) {
        self.last = window;
        self.touched.extend(was_touched.then_some(window as u32));
    }

    pub fn spans_a_window(&self) -> bool {
        self.last > self.first
    }
}

/// One run's windows, in the unit that the run is measured in.
pub struct Scale {
    run: Range<u64>,
    is_timed: bool,
    /// Where each of the scale's windows ends. In operations, those that the clock ended are part of the next.
    ends: Vec<u64>,
    /// For each window that the watcher saw, and for the one after them all: the scale's window that it is in.
    positions: Vec<usize>,
}

impl Scale {
    /// `None` if the run has too few windows to say anything about use.
    pub fn new(ends: &[End], run: Range<Progress>) -> Option<Self> {
        let times = run.start.time..run.end.time;
        let within = || ends.iter().filter(|end| times.contains(&end.at.time));
        let quiet: Duration = within().filter_map(|end| end.quiet).sum();
        let has_operations = run.end.operations > run.start.operations;
        let is_mostly_quiet = quiet >= MIN_QUIET && quiet > times.end.saturating_sub(times.start) / 2;
        let is_timed = within().count() >= MIN_TIMED_WINDOWS && (is_mostly_quiet || !has_operations);
        (is_timed || has_operations).then_some(())?;
        let measure = |at: Progress| if is_timed { at.time.as_nanos() as u64 } else { at.operations };
        let (mut kept, mut positions) = (Vec::new(), vec![0]);
        for end in ends {
            kept.extend((is_timed || end.quiet.is_none()).then(|| measure(end.at)));
            positions.push(kept.len());
        }
        Some(Self { run: measure(run.start)..measure(run.end), is_timed, ends: kept, positions })
    }

    /// `is_read_by_drop` says that dropping the block's elements may touch it.
    pub fn shares(&self, life: &Life, is_read_by_drop: bool) -> Shares {
        let (ends, length) = (&self.ends, self.run.end.saturating_sub(self.run.start));
        let (first, after_last) = (self.positions[life.first], self.positions[life.last + 1]);
        if first >= after_last {
            return Shares::default();
        }
        // The windows after `from` count, up to and including `to`.
        let from = first.max(ends.partition_point(|&end| end < ends[first] + length / FILLING));
        // A long use between two operations takes none, so a touch at the end is a use unless a drop explains it.
        let dropping = if self.is_timed || is_read_by_drop { length / DROPPING } else { 0 };
        let latest = ends[after_last - 1].min(self.run.end).saturating_sub(dropping);
        let to = ends.partition_point(|&end| end <= latest).min(after_last).saturating_sub(1);
        if from >= to {
            return Shares::default();
        }
        let share =
            |from: usize, to: usize| ends[to].saturating_sub(ends[from]) as f64 / length.max(1) as f64;
        let touched = || life.touched.iter().map(|&it| self.positions[it as usize]);
        let uses = || touched().filter(|it| (from + 1..=to).contains(it));
        let held = share(from, to);
        match uses().next().zip(uses().next_back()) {
            Some((first, last)) => {
                Shares { held, lag: share(from, first - 1), drag: share(last, to), void: 0.0 }
            }
            None => Shares { held, void: held, ..Shares::default() },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn percents(ends: &[End], touched: &[usize], is_read_by_drop: bool) -> [u32; 4] {
        let mut life = Life::new(0);
        (0..ends.len()).for_each(|window| life.note(window, touched.contains(&window)));
        let scale = Scale::new(ends, ends[0].at..ends[ends.len() - 1].at).unwrap();
        let Shares { held, lag, drag, void } = scale.shares(&life, is_read_by_drop);
        [held, lag, drag, void].map(|share| (share * 100.0).round() as u32)
    }

    fn by_operation(operations: u64) -> End {
        End { at: Progress { time: Duration::from_micros(operations), operations }, quiet: None }
    }

    #[test]
    fn filling_and_dropping_do_not_count_as_uses() {
        let second = Duration::from_secs(1);
        let by_clock = |at| End { at: Progress { time: second * at, operations: 3 }, quiet: Some(second) };
        for ends in [Vec::from_iter((0..=100).map(by_clock)), Vec::from_iter((0..=100).map(by_operation))] {
            assert_eq!(percents(&ends, &[0, 1, 4, 99, 100], true), [94, 0, 0, 94]);
            assert_eq!(percents(&ends, &[0, 50, 60], true), [94, 45, 38, 0]);
            assert_eq!(percents(&ends, &[5, 98], true), [94, 0, 0, 0]);
        }
    }

    #[test]
    fn a_last_touch_is_a_use_if_no_drop_reads_the_block() {
        assert_eq!(percents(&Vec::from_iter((0..=100).map(by_operation)), &[100], false), [96, 95, 0, 0]);
    }

    #[test]
    fn a_stall_does_not_change_figures_in_operations() {
        let mut ends = Vec::from_iter((0..=10).map(by_operation));
        let expected = percents(&ends, &[5], false);
        ends.insert(5, End { quiet: Some(Duration::from_millis(30)), ..ends[4] });
        assert_eq!(expected, [100, 40, 50, 0]);
        assert_eq!([percents(&ends, &[5], false), percents(&ends, &[6], false)], [expected; 2]);
    }
}
