//! What a fix saves, and whether that is worth a change.

use serde::Serialize;

use crate::profile::{Metric, Site};
use crate::support::text::counted;

/// A saving is worth a change if it reaches one of these, and is also [`LEAST_SHARE`] of that figure.
const LEAST: Saving = Saving { calls: 10, bytes: 16 << 10, peak_bytes: 16 << 10 };
const LEAST_SHARE: f64 = 0.001;
/// This much is worth a change whatever else the tests do.
const PLENTY: Saving = Saving { calls: 1000, bytes: 1 << 20, peak_bytes: 1 << 20 };

/// Calls and bytes are sums over the tests. The peak is that of one test, and an upper bound, because another
/// moment may become the peak.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Saving {
    pub calls: u64,
    pub bytes: u64,
    pub peak_bytes: u64,
}

/// `part` in `whole` of `value`, rounded down.
pub fn portion(value: u64, part: u64, whole: u64) -> u64 {
    (u128::from(value) * u128::from(part.min(whole)) / u128::from(whole.max(1))) as u64
}

impl Saving {
    /// All that a site costs.
    pub fn all_of(site: &Site) -> Self {
        Self { calls: site.calls(), bytes: site.bytes, peak_bytes: site.peak }
    }

    fn figures(self) -> [u64; 3] {
        [self.calls, self.bytes, self.peak_bytes]
    }

    fn join(self, other: Self, join: impl Fn(u64, u64) -> u64) -> Self {
        let [calls, bytes, peak_bytes] =
            std::array::from_fn(|at| join(self.figures()[at], other.figures()[at]));
        Self { calls, bytes, peak_bytes }
    }

    /// The sum of two savings in one test.
    pub fn plus(self, other: Self) -> Self {
        self.join(other, u64::saturating_add)
    }

    /// The better of two fixes for the same blocks.
    pub fn or(self, other: Self) -> Self {
        self.join(other, u64::max)
    }

    /// The sum of the savings in different tests.
    pub fn across(tests: impl IntoIterator<Item = Self>) -> Self {
        let add = |sum: Self, more: Self| Self { peak_bytes: sum.or(more).peak_bytes, ..sum.plus(more) };
        tests.into_iter().fold(Self::default(), add)
    }

    /// Like [`Self::across`], but no test counts for more than the one that nine in ten stay within. So a few
    /// stress tests do not make every other saving look small.
    pub(super) fn without_outliers(tests: &[Self]) -> Self {
        let [calls, bytes, peak_bytes] = std::array::from_fn(|at| {
            let mut figures = Vec::from_iter(tests.iter().map(|test| test.figures()[at]));
            figures.sort_unstable();
            figures.get(figures.len() * 9 / 10).copied().unwrap_or_default()
        });
        Self::across(tests.iter().map(|test| test.join(Self { calls, bytes, peak_bytes }, u64::min)))
    }

    fn shares(self, whole: Self) -> [f64; 3] {
        std::array::from_fn(|at| self.figures()[at] as f64 / whole.figures()[at].max(1) as f64)
    }

    /// What ranks it: its share of the whole in `metric`, or else the largest share of a figure that is worth
    /// a change.
    pub(super) fn weight(self, whole: Self, metric: Option<Metric>) -> f64 {
        let shares @ [calls, bytes, peak] = self.shares(whole);
        match metric {
            Some(Metric::Bytes) => bytes,
            Some(Metric::Peak) => peak,
            Some(_) => calls,
            None => (0..3)
                .filter(|&at| self.figures()[at] >= LEAST.figures()[at])
                .fold(0.0, |most, at| shares[at].max(most)),
        }
    }

    pub(super) fn is_worth(self, whole: Self) -> bool {
        (0..3).any(|at| {
            let figure = self.figures()[at];
            figure >= PLENTY.figures()[at]
                || figure >= LEAST.figures()[at] && self.shares(whole)[at] >= LEAST_SHARE
        })
    }

    /// `1,200 calls (16% of the library's) and 14,400 bytes`. The shares are left out without a `whole`, which
    /// comes with the words for whose it is.
    pub fn phrase(self, whole: Option<(Self, &str)>) -> String {
        let mut whose = whole.map(|(_, whose)| format!(" of {whose}"));
        let mut parts = Vec::new();
        for (at, figure) in self.figures().into_iter().enumerate().filter(|&(_, figure)| figure > 0) {
            let percent = whole.map(|(whole, _)| portion(100, figure, whole.figures()[at]));
            let share = percent.filter(|&percent| percent > 0 && at < 2);
            let share = share.map(|it| format!(" ({it}%{})", whose.take().unwrap_or_default()));
            let amount = match at {
                0 => counted(figure, "call"),
                1 => counted(figure, "byte"),
                _ => format!("up to {} of a test's peak", counted(figure, "byte")),
            };
            parts.push(amount + &share.unwrap_or_default());
        }
        match parts.split_last() {
            None => "nothing".to_owned(),
            Some((only, [])) => only.clone(),
            Some((last, rest)) => format!("{} and {last}", rest.join(", ")),
        }
    }
}
