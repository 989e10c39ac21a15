//! One site's figures over wall-clock time. A time is in milliseconds from the recording's start.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// A site's live bytes at one moment, and its running totals up to then.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "[u64; 5]", into = "[u64; 5]")]
pub struct Point {
    pub live: u64,
    pub allocations: u64,
    pub reallocations: u64,
    pub bytes: u64,
    /// The part of `live` that has replaced blocks which were allocated before the profiler attached.
    pub replaced: u64,
}

impl From<[u64; 5]> for Point {
    fn from([live, allocations, reallocations, bytes, replaced]: [u64; 5]) -> Self {
        Self { live, allocations, reallocations, bytes, replaced }
    }
}

impl From<Point> for [u64; 5] {
    fn from(Point { live, allocations, reallocations, bytes, replaced }: Point) -> Self {
        [live, allocations, reallocations, bytes, replaced]
    }
}

impl Point {
    fn join(self, other: Self, each: fn(u64, u64) -> u64) -> Self {
        let [ours, theirs]: [[u64; 5]; 2] = [self.into(), other.into()];
        std::array::from_fn(|at| each(ours[at], theirs[at])).into()
    }

    /// The live bytes that count as growth.
    pub fn net(self) -> u64 {
        self.live.saturating_sub(self.replaced)
    }

    /// This point, with its totals reduced to the calls that were made after `earlier`.
    pub fn since(self, earlier: Self) -> Self {
        Self { live: self.live, replaced: self.replaced, ..self.join(earlier, u64::saturating_sub) }
    }
}

/// The resident memory that is charged to a site at one moment, besides its live blocks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Outside {
    /// How many of the threads that it started have not been joined.
    #[serde(skip_serializing_if = "super::is_default")]
    pub threads: u64,
    /// How many of those have ended.
    #[serde(skip_serializing_if = "super::is_default")]
    pub ended: u64,
    /// What is resident of those threads' stacks.
    #[serde(skip_serializing_if = "super::is_default")]
    pub stacks: u64,
    /// An estimate of what the allocator keeps of its freed blocks.
    #[serde(skip_serializing_if = "super::is_default")]
    pub kept: u64,
}

impl Outside {
    /// The allocator always keeps a little, so a smaller amount is neither reported nor counted as growth.
    pub const LEAST_KEPT_BYTES: u64 = 1 << 20;

    pub fn plus(self, other: Self) -> Self {
        Self {
            threads: self.threads.saturating_add(other.threads),
            ended: self.ended.saturating_add(other.ended),
            stacks: self.stacks.saturating_add(other.stacks),
            kept: self.kept.saturating_add(other.kept),
        }
    }
}

/// The value of the latest entry up to `time`. All is zero before the first.
fn latest<T: Copy + Default>(entries: &[(u64, T)], time: u64) -> T {
    let until = &entries[..entries.partition_point(|&(at, _)| at <= time)];
    until.last().map(|&(_, value)| value).unwrap_or_default()
}

/// The sum of two lists of entries, at each time that either has.
fn sum<T: Copy + Default>(a: &[(u64, T)], b: &[(u64, T)], plus: fn(T, T) -> T) -> Vec<(u64, T)> {
    let mut times: Vec<u64> = a.iter().chain(b).map(|&(time, _)| time).collect();
    times.sort();
    times.dedup();
    times.into_iter().map(|time| (time, plus(latest(a, time), latest(b, time)))).collect()
}

/// Two moments of a history. `live` is read at the second, and `growth` between them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Window {
    pub from: u64,
    pub to: u64,
}

impl Window {
    pub fn seconds(self) -> f64 {
        self.to.saturating_sub(self.from).max(1) as f64 / 1000.0
    }

    /// Converts `bytes` over the whole window to bytes per second, rounded to the nearest whole number.
    pub fn rate(self, bytes: i128) -> i64 {
        (bytes as f64 / self.seconds()).round() as i64
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Series {
    /// A point for each moment at which something changed, in order. All is zero before the first.
    pub points: Vec<(u64, Point)>,
    /// Like `points`, for the memory outside its blocks.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub outside: Vec<(u64, Outside)>,
    /// The bytes that are live at the last moment, by the first moment that saw their blocks.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub born: BTreeMap<u64, u64>,
    /// Freed memory that stays resident below its blocks, at the last moment.
    #[serde(skip_serializing_if = "super::is_default")]
    pub pinned: u64,
    /// The bytes that were taken off the site's leak, because blocks of the same sizes from before the attach
    /// were freed.
    #[serde(skip_serializing_if = "super::is_default")]
    pub replaced: u64,
    #[serde(skip_serializing_if = "super::is_default")]
    pub replaced_blocks: u64,
    /// The sampling interval, copied from the test's coverage.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sample_bytes: Option<u64>,
    /// The window that `live` and `growth` are read in, copied from the test's history.
    #[serde(skip)]
    pub window: Window,
}

impl Series {
    pub fn at(&self, time: u64) -> Point {
        latest(&self.points, time)
    }

    pub fn outside_at(&self, time: u64) -> Outside {
        latest(&self.outside, time)
    }

    /// Whether what the allocator keeps of the site's blocks counts as its growth within the window. It does not
    /// if the site has merely freed what it held before, since the process has not grown by that.
    pub fn grows_by_kept(&self) -> bool {
        let Window { from, to } = self.window;
        let kept = self.outside_at(to).kept.saturating_sub(self.outside_at(from).kept);
        kept >= Outside::LEAST_KEPT_BYTES && self.at(from).net().saturating_sub(self.at(to).net()) <= kept / 2
    }

    /// The bytes whose rise is the site's growth: its live blocks, except those that replaced older ones, and
    /// the memory outside them that is charged to it.
    pub fn level_at(&self, time: u64) -> u64 {
        let Outside { stacks, kept, .. } = self.outside_at(time);
        let kept = if kept > 0 && self.grows_by_kept() { kept } else { 0 };
        self.at(time).net().saturating_add(stacks).saturating_add(kept)
    }

    pub fn live(&self) -> u64 {
        self.at(self.window.to).live
    }

    /// How much the site grew within the window.
    pub fn gain(&self) -> i128 {
        i128::from(self.level_at(self.window.to)) - i128::from(self.level_at(self.window.from))
    }

    /// Net bytes per second.
    pub fn rate(&self) -> i64 {
        self.window.rate(self.gain())
    }

    pub fn absorb(&mut self, other: &Self) {
        self.points = sum(&self.points, &other.points, |a, b| a.join(b, u64::saturating_add));
        self.outside = sum(&self.outside, &other.outside, Outside::plus);
        for (&time, &bytes) in &other.born {
            let sum = self.born.entry(time).or_default();
            *sum = sum.saturating_add(bytes);
        }
        self.pinned = self.pinned.saturating_add(other.pinned);
        self.replaced = self.replaced.saturating_add(other.replaced);
        self.replaced_blocks = self.replaced_blocks.saturating_add(other.replaced_blocks);
        self.sample_bytes = self.sample_bytes.max(other.sample_bytes);
        self.window = self.window.max(other.window);
    }
}
