//! How far the figures of `--sample` may be off.

use super::sampled::DEVIATIONS;
use super::{Metric, Series, Site, Test};

/// The margin of a test's count allows for unsampled blocks as small as this. That of a site's count allows
/// for the smallest block that was sampled there.
const SMALL_BLOCK_BYTES: u64 = 8;

/// The sampling error of one figure, in a form that can be added to that of another.
#[derive(Clone, Copy, Debug, Default)]
pub struct Uncertainty {
    variance: f64,
    /// How much one more sample would have added to the figure.
    weight: f64,
    /// The part of the figure that may be wrong for a reason other than chance, such as lost frees.
    in_doubt: f64,
}

impl Uncertainty {
    /// The uncertainty of the sum of the two figures.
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
    /// The low end of a sampled rate's margin, if the rate is positive. A large site that only seems to grow
    /// has a lower one than a slow leak.
    pub fn least_rate(&self) -> Option<i64> {
        Some(self.rate().saturating_sub_unsigned(self.uncertainty()?.margin())).filter(|_| self.rate() > 0)
    }

    /// The uncertainty of the rate. Only blocks that were allocated or freed within the window add to it.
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
    /// The uncertainty of the site's figure, or `None` if the site is not sampled.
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
            // No variance is stored for the other metrics. This is an upper bound for any estimate of bytes.
            _ => interval * figure,
        };
        Some(Uncertainty { variance, weight, in_doubt })
    }
}

impl Test {
    /// The uncertainty of a figure that no sample has added to. `None` unless the test is sampled and knows
    /// the metric.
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::{Coverage, Point, Sampled, Window};

    const INTERVAL: u64 = 1000;

    /// A site of small blocks that were never freed. Each sample stands for `INTERVAL` bytes.
    fn site(samples: u64) -> Site {
        let (bytes, variance) = (samples * INTERVAL, (samples * INTERVAL * INTERVAL) as f32);
        let sampled = Sampled { interval: INTERVAL, bytes: variance, leaked: variance, ..Sampled::default() };
        Site { bytes, leaked: bytes, sampled: Some(Box::new(sampled)), ..Site::default() }
    }

    fn margin(sites: impl IntoIterator<Item = Site>, metric: Metric) -> Option<u64> {
        let coverage = Coverage { sample_bytes: Some(INTERVAL), ..Coverage::FULL };
        Test { coverage, sites: sites.into_iter().collect(), ..Test::default() }.margin(metric)
    }

    /// Searches for the smallest excess of the true bytes over the estimate at which `samples` lies 1.96
    /// deviations below the true Poisson mean.
    fn margin_by_search(samples: u64) -> u64 {
        let mean = |excess: u64| samples as f64 + excess as f64 / INTERVAL as f64;
        (1..).find(|&excess| mean(excess) - samples as f64 >= 1.96 * mean(excess).sqrt()).unwrap()
    }

    #[test]
    fn a_margin_reaches_the_far_end_of_the_score_interval() {
        for samples in [0, 1, 2, 10, 1000] {
            assert_eq!(margin([site(samples)], Metric::Bytes), Some(margin_by_search(samples)), "{samples}");
        }
    }

    #[test]
    fn the_true_figure_is_within_the_margin_in_95_percent_of_runs() {
        for mean in [0.1, 0.5, 1.0, 3.0, 3.9, 7.5, 20.0, 100.0_f64] {
            let (mut probability, mut covered) = ((-mean).exp(), 0.0);
            for samples in 0..400 {
                let error = (samples as f64 - mean).abs() * INTERVAL as f64;
                if error <= margin([site(samples)], Metric::Bytes).unwrap() as f64 {
                    covered += probability;
                }
                probability *= mean / (samples + 1) as f64;
            }
            assert!(covered >= 0.95, "{covered} for a mean of {mean} samples");
        }
    }

    #[test]
    fn the_margin_of_a_sum_is_that_of_all_its_samples() {
        assert_eq!(margin([site(9), site(16)], Metric::Bytes), Some(margin_by_search(25)));
    }

    #[test]
    fn a_test_without_samples_has_a_margin_and_an_exact_or_unknown_figure_has_none() {
        assert_eq!(margin([], Metric::Bytes), Some(margin_by_search(0)));
        assert_eq!(margin([], Metric::Calls), Some(margin_by_search(0).div_ceil(8)));
        assert_eq!(margin([site(5)], Metric::Temporary), None);
        assert_eq!(Test { coverage: Coverage::FULL, ..Test::default() }.margin(Metric::Bytes), None);
    }

    #[test]
    fn lost_frees_put_the_whole_leak_in_doubt_and_leave_the_bytes_alone() {
        let mut lossy = site(100);
        lossy.sampled.as_mut().unwrap().may_lack_frees = true;
        assert_eq!(margin([lossy.clone()], Metric::Leaked), Some(100 * INTERVAL));
        assert_eq!(margin([lossy], Metric::Bytes), Some(margin_by_search(100)));
    }

    #[test]
    fn only_blocks_that_came_or_went_add_to_the_margin_of_growth() {
        // Within a window of two seconds, 16 samples are allocated and 9 older ones are freed.
        for older in [9, 5000] {
            let point =
                |live, bytes| Point { live: live * INTERVAL, bytes: bytes * INTERVAL, ..Point::default() };
            let series = Series {
                points: vec![(1000, point(older, older)), (3000, point(older + 16 - 9, older + 16))],
                sample_bytes: Some(INTERVAL),
                window: Window { from: 1000, to: 3000 },
                ..Series::default()
            };
            let expected = margin_by_search(16 + 9).div_ceil(2);
            assert_eq!(series.uncertainty().unwrap().margin(), expected);
            assert_eq!(series.least_rate(), Some(7 * INTERVAL as i64 / 2 - expected as i64));
        }
    }
}
