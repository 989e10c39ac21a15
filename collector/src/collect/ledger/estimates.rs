//! Under `--sample`, what the samples stand for. Each counts as one call over its chance of being
//! picked, which makes every sum unbiased (Horvitz and Thompson, 1952).

use rustc_hash::FxHashMap;

use super::tally::TallyId;
use crate::collect::event::sample::Interval;
use crate::profile::Sampled;

/// A call that was picked as a sample.
#[derive(Clone, Copy)]
pub struct Pick {
    pub size: u64,
    pub interval: Interval,
}

impl Pick {
    /// How many calls it stands for.
    pub fn weight(self) -> f64 {
        -1.0 / (-(self.size.max(1) as f64) / self.interval.bytes() as f64).exp_m1()
    }
}

/// An estimate, and one of its variance.
#[derive(Clone, Copy, Default)]
pub struct Sum {
    value: f64,
    variance: f64,
}

impl Sum {
    fn of(pick: Pick, amount: f64) -> Self {
        let weight = pick.weight();
        Self { value: amount * weight, variance: amount * amount * weight * (weight - 1.0) }
    }

    pub fn add(&mut self, pick: Pick, amount: f64) {
        let more = Self::of(pick, amount);
        (self.value, self.variance) = (self.value + more.value, self.variance + more.variance);
    }

    pub fn take_back(&mut self, pick: Pick, amount: f64) {
        let less = Self::of(pick, amount);
        (self.value, self.variance) = (self.value - less.value, self.variance - less.variance);
    }

    pub fn rounded(self) -> u64 {
        self.value.round() as u64
    }
}

/// The estimates of one tally.
#[derive(Clone, Default)]
pub struct Estimates {
    pub allocations: Sum,
    pub reallocations: Sum,
    pub frees: Sum,
    pub bytes: Sum,
    pub live_blocks: Sum,
    /// The live bytes, until its account is closed.
    pub leaked: Sum,
    /// The longest sampling interval among its samples.
    pub interval: u64,
    /// The most calls that one of its own blocks stands for.
    pub heaviest: f64,
}

impl Estimates {
    /// `peak` is the tally's share of its account's peak, which is the highest of `moments` estimates.
    pub fn variances(&self, peak: u64, moments: u64) -> Sampled {
        let stored = |variance: f64| (variance as f32).clamp(0.0, f32::MAX);
        Sampled {
            interval: self.interval,
            heaviest: self.heaviest as f32,
            calls: stored(self.allocations.variance + self.reallocations.variance),
            reallocs: stored(self.reallocations.variance),
            frees: stored(self.frees.variance),
            bytes: stored(self.bytes.variance),
            peak: Sampled::peak_variance(self.interval, peak, moments),
            leaked: stored(self.leaked.variance),
            may_lack_frees: false,
        }
    }
}

/// The samples of one account. There are none unless the recording is sampled.
#[derive(Clone, Default)]
pub struct Samples {
    pub tallies: FxHashMap<TallyId, Estimates>,
    /// The live blocks, by the operation that made them.
    pub blocks: FxHashMap<u64, Pick>,
}
