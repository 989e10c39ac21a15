//! Figures and their doubts, one for each of a report's metrics.

use super::data::{Figures, Margins};
use crate::profile::{Metric, Test};

pub fn totals(metrics: &[Metric], test: &Test) -> Figures {
    let total = |metric| match test.value(metric)? {
        _ if metric == Metric::Growth => test.rate().map(i128::from),
        value => Some(value.into()),
    };
    metrics.iter().copied().map(total).collect()
}

pub fn margins(metrics: &[Metric], of: impl Fn(Metric) -> Option<u64>) -> Margins {
    let margins: Margins = metrics.iter().copied().map(of).collect();
    if margins.iter().any(Option::is_some) { margins } else { Vec::new() }
}

/// One bit for each of the report's metrics.
pub fn metrics_where(metrics: &[Metric], holds: impl Fn(Metric) -> bool) -> u32 {
    metrics.iter().enumerate().map(|(index, &metric)| u32::from(holds(metric)) << index).sum()
}
