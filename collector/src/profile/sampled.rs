//! What a site stores under `--sample`, besides its estimates.

use serde::{Deserialize, Serialize};

/// 95% of a normal distribution lies within this many standard deviations of its mean.
pub(super) const DEVIATIONS: f64 = 1.96;

/// The variances of one site's figures.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sampled {
    /// The mean number of bytes between two samples.
    pub interval: u64,
    /// The most calls that any one sample at this site stands for.
    pub heaviest: f32,
    pub calls: f32,
    pub reallocs: f32,
    pub frees: f32,
    pub bytes: f32,
    /// This variance is widened, since the highest of many estimates tends to be one that is too high.
    pub peak: f32,
    pub leaked: f32,
    /// Events were lost, so any block that seems live may have been freed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub may_lack_frees: bool,
}

// No variance is NaN: JSON cannot hold one, and sums are clamped to the largest finite number.
impl Eq for Sampled {}

impl Sampled {
    pub fn absorb(&mut self, other: &Self) {
        let sum = |a: f32, b: f32| (a + b).clamp(0.0, f32::MAX);
        *self = Self {
            interval: self.interval.max(other.interval),
            heaviest: self.heaviest.max(other.heaviest),
            calls: sum(self.calls, other.calls),
            reallocs: sum(self.reallocs, other.reallocs),
            frees: sum(self.frees, other.frees),
            bytes: sum(self.bytes, other.bytes),
            peak: sum(self.peak, other.peak),
            leaked: sum(self.leaked, other.leaked),
            may_lack_frees: self.may_lack_frees || other.may_lack_frees,
        };
    }

    /// The variance to store for a peak that is the highest of `moments` estimates. By the union bound, such
    /// a peak is too high by more than `sqrt(2 ln(moments / 2.5%))` deviations in at most 2.5% of all runs.
    pub fn peak_variance(interval: u64, peak: u64, moments: u64) -> f32 {
        let widening = 2.0 * (moments.max(1) as f64 / 0.025).ln() / DEVIATIONS.powi(2);
        (widening * interval as f64 * peak as f64) as f32
    }

    /// The variances for a part of the site's calls with these figures. They are bounded because no sample
    /// adds more than the square of its weight.
    pub fn of_part(self, calls: u64, reallocs: u64, bytes: u64) -> Self {
        Self {
            calls: self.calls.min(self.heaviest * calls as f32),
            reallocs: self.reallocs.min(self.heaviest * reallocs as f32),
            bytes: self.bytes.min(self.interval as f32 * bytes as f32),
            ..self
        }
    }
}
