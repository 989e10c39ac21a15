//! How far the figures of `--sample` may be off.

use super::sampled::DEVIATIONS;
use super::{Metric, Series, Site, Test};

/// A test's counts allow for unsampled blocks of this size. A site's allow for the smallest that it showed.
const SMALL_BLOCK_BYTES: u64 = 8;

/// The error of one figure, in a form that adds up.
#[derive(Clone, Copy, Debug, Default)]
pub struct Uncertainty {
    variance: f64,
    /// What one more sample would have added.
    weight: f64,
    /// What may be wrong outright.
    in_doubt: f64,
}

impl Uncertainty {
    /// That of the two figures' sum.
    pub fn and(self, other: Self) -> Self {
        Self {
            variance: self.variance + other.variance,
            weight: self.weight.max(other.weight),
            in_doubt: self.in_doubt + other.in_doubt,
        }
    }

    /// The true figure is this close to the estimate in at least 95% of all runs. It is the wider side
    /// of a Poisson count's score interval, which also holds for few samples and for none.
    pub fn margin(self) -> u64 {
        let half = DEVIATIONS * self.weight / 2.0;
        let by_chance = DEVIATIONS * (half + (self.variance.max(0.0) + half * half).sqrt());
        by_chance.max(self.in_doubt).ceil() as u64
    }
}

impl Series {
    /// Ranks a sampled rise by its low end. A large site that only seems to grow has a lower one than a slow leak.
    pub fn least_rate(&self) -> Option<i64> {
        Some(self.rate().saturating_sub_unsigned(self.uncertainty()?.margin())).filter(|_| self.rate() > 0)
    }

    /// That of its rate. Only the blocks that came or went within the window add to it.
    pub fn uncertainty(&self) -> Option<Uncertainty> {
        let (interval, seconds) = (self.sample_bytes? as f64, self.window.seconds());
        let (made, gain) = (self.at(self.window.to).since(self.at(self.window.from)), self.gain() as f64);
        let came = if made.reallocations > 0 { made.live } else { made.live.min(made.bytes) };
        let changed = (2.0 * came as f64 - gain).max(gain.abs());
        Some(Uncertainty {
            variance: interval * changed / seconds.powi(2),
            weight: interval / seconds,
            in_doubt: 0.0,
        })
    }
}

impl Metric {
    /// `None` unless the site is sampled.
    pub fn uncertainty(self, site: &Site) -> Option<Uncertainty> {
        let sampled = site.sampled.as_deref()?;
        let (interval, figure) = (sampled.interval as f64, self.of(site) as f64);
        let weight = if self.is_bytes() { interval } else { f64::from(sampled.heaviest).min(figure) };
        let is_of_live_blocks = !matches!(self, Self::Calls | Self::Reallocs | Self::Frees | Self::Bytes);
        let in_doubt = if sampled.may_lack_frees && is_of_live_blocks { figure } else { 0.0 };
        let variance = match self {
            Self::Calls => sampled.calls.into(),
            Self::Reallocs => sampled.reallocs.into(),
            Self::Frees => sampled.frees.into(),
            Self::Bytes => sampled.bytes.into(),
            Self::Peak => sampled.peak.into(),
            Self::Leaked => sampled.leaked.into(),
            Self::Growth => return Some(Uncertainty { in_doubt, ..site.series.as_deref()?.uncertainty()? }),
            // No estimate of bytes has a greater one.
            _ => interval * figure,
        };
        Some(Uncertainty { variance, weight, in_doubt })
    }

    /// The site's [margin of error](Uncertainty::margin).
    pub fn margin(self, site: &Site) -> Option<u64> {
        self.uncertainty(site).map(Uncertainty::margin)
    }
}

impl Test {
    /// That of a figure which no sample has added to. `None` unless it is sampled and knows the metric.
    pub fn unsampled(&self, metric: Metric) -> Option<Uncertainty> {
        let interval = self.coverage.sample_bytes.filter(|_| metric.is_known(self.coverage))? as f64;
        let weight = match metric {
            Metric::Growth => interval / self.history.as_ref()?.window.seconds(),
            _ if metric.is_bytes() => interval,
            _ => interval / SMALL_BLOCK_BYTES as f64,
        };
        Some(Uncertainty { weight, ..Uncertainty::default() })
    }

    /// The [margin of error](Uncertainty::margin) of [`Self::value`].
    pub fn margin(&self, metric: Metric) -> Option<u64> {
        let of_sites = self.sites.iter().filter_map(|site| metric.uncertainty(site));
        Some(of_sites.fold(self.unsampled(metric)?, Uncertainty::and).margin())
    }
}
