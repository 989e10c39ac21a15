//! A difference in each of the compared metrics.

use crate::profile::Metric;

/// The metrics that are compared, in the order in which reports show them.
pub const METRICS: [Metric; 10] = {
    use Metric::*;
    [Calls, Bytes, Reallocs, Peak, Leaked, Unused, Unreachable, Lag, Drag, Void]
};
/// The metrics that need no `--inspect`. Reports show them even where they are unknown.
pub const USUAL_METRICS: [Metric; 5] = *METRICS.first_chunk().unwrap();

/// Head minus base for each of [`METRICS`]; `None` where a side could not know the metric.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Delta([Option<i128>; METRICS.len()]);

impl Delta {
    pub fn from_fn(value: impl FnMut(Metric) -> Option<i128>) -> Self {
        Self(METRICS.map(value))
    }

    pub fn get(&self, metric: Metric) -> Option<i128> {
        self.0[METRICS.iter().position(|&compared| compared == metric)?]
    }

    /// The metrics that moved, in the order of [`METRICS`].
    pub fn moved(&self) -> impl Iterator<Item = (Metric, i128)> + use<> {
        METRICS.into_iter().zip(self.0).filter_map(|(metric, by)| Some((metric, by.filter(|&by| by != 0)?)))
    }

    /// Whether the first metric that moved went up.
    pub fn is_growth(&self) -> bool {
        self.moved().next().is_some_and(|(_, by)| by > 0)
    }

    /// A sort key that orders by the size of the change in `calls`, then in `bytes`, and so on.
    pub fn size(&self) -> [u128; METRICS.len()] {
        self.0.map(|by| by.map_or(0, i128::unsigned_abs))
    }
}
