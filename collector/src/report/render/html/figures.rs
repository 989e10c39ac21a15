//! Values that have one item for each of a page's metrics.

use crate::profile::{Metric, Test};

/// A test's totals. Unlike a width in a graph, the total for growth is net and can be negative.
pub fn totals(metrics: &[Metric], test: &Test) -> Vec<Option<i128>> {
    let total = |metric| match test.value(metric)? {
        _ if metric == Metric::Growth => test.rate().map(i128::from),
        value => Some(value.into()),
    };
    metrics.iter().copied().map(total).collect()
}

/// One bit for each of the report's metrics.
pub fn metrics_where(metrics: &[Metric], holds: impl Fn(Metric) -> bool) -> u32 {
    metrics.iter().enumerate().map(|(index, &metric)| u32::from(holds(metric)) << index).sum()
}
