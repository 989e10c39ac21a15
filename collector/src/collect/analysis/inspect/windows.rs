//! From the windows in which a block was touched to its lag, drag and void.
//!
//! ```text
//!   allocated                first use       last use              freed
//!       | filling |---- lag ----|x  x   x  x   x|----- drag -----| dropping |
//! ```

use std::ops::Range;
use std::time::Duration;

/// A run of fewer windows says nothing about use.
const MIN_WINDOWS: usize = 8;
/// Filling a new block, and dropping it, do not count as uses. They are taken to last for the run's length
/// divided by these numbers.
const FILLING: u32 = 25;
const DROPPING: u32 = 50;

/// A block's life, by the numbers of windows.
#[derive(Clone, Debug)]
pub struct Life {
    /// The first and last window at whose end it was there.
    first: usize,
    last: usize,
    /// The windows in which it was touched, in order.
    touched: Vec<u32>,
}

/// Shares of a run's time.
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

    /// Whether it can count in a run that began at `start`, however soon that ends.
    pub fn may_count(&self, ends: &[Duration], start: Duration) -> bool {
        ends[self.last] - ends[self.first] > ends[self.last].saturating_sub(start) / FILLING
    }

    /// `ends` are the times at which the windows ended.
    pub fn shares(&self, ends: &[Duration], run: &Range<Duration>) -> Shares {
        let length = run.end.saturating_sub(run.start);
        // The windows after `from` count, up to and including `to`.
        let from = ends.partition_point(|&end| end < ends[self.first] + length / FILLING);
        let latest = ends[self.last].min(run.end).saturating_sub(length / DROPPING);
        let to = ends.partition_point(|&end| end <= latest).saturating_sub(1);
        if from >= to {
            return Shares::default();
        }
        let share = |from: usize, to: usize| (ends[to] - ends[from]).div_duration_f64(length);
        let uses = || self.touched.iter().map(|&it| it as usize).filter(|it| (from + 1..=to).contains(it));
        let held = share(from, to);
        match uses().next().zip(uses().next_back()) {
            Some((first, last)) => {
                Shares { held, lag: share(from, first - 1), drag: share(last, to), void: 0.0 }
            }
            None => Shares { held, void: held, ..Shares::default() },
        }
    }
}

pub fn are_enough(ends: &[Duration], run: &Range<Duration>) -> bool {
    ends.iter().filter(|end| run.contains(end)).count() >= MIN_WINDOWS
}

#[test]
fn filling_and_dropping_do_not_count_as_uses() {
    let ends: Vec<_> = (0..=100).map(Duration::from_secs).collect();
    let percents = |touched: &[usize]| {
        let mut life = Life::new(0);
        (0..=100).for_each(|window| life.note(window, touched.contains(&window)));
        let Shares { held, lag, drag, void } = life.shares(&ends, &(ends[0]..ends[100]));
        [held, lag, drag, void].map(|share| (share * 100.0).round() as u32)
    };
    assert_eq!(percents(&[0, 1, 4, 99, 100]), [94, 0, 0, 94]);
    assert_eq!(percents(&[0, 50, 60]), [94, 45, 38, 0]);
    assert_eq!(percents(&[5, 98]), [94, 0, 0, 0]);
}
