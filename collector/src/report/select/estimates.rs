//! How the figures of `--sample` are worded.

use crate::profile::{Metric, Test};
use crate::support::text::{grouped, size};

/// `300`, or `1.0 kB/s` for growth.
pub fn margin_text(margin: u64, metric: Metric) -> String {
    if metric == Metric::Growth { format!("{}/s", size(margin)) } else { grouped(margin) }
}

/// `~1,200 ± 300`, or only the figure if it has no margin.
pub fn with_margin(figure: String, margin: Option<u64>, metric: Metric) -> String {
    with_doubt(figure, false, margin, metric)
}

/// Like [`with_margin`], but an estimate that has no margin also gets a `~`.
pub fn with_doubt(figure: String, is_estimated: bool, margin: Option<u64>, metric: Metric) -> String {
    match margin {
        Some(margin) => format!("~{figure} ± {}", margin_text(margin, metric)),
        None if is_estimated => format!("~{figure}"),
        None => figure,
    }
}

/// A test's figure with its margin, or `unknown`.
pub fn total(test: &Test, metric: Metric) -> String {
    let known = |value| with_margin(grouped(value), test.margin(metric), metric);
    test.value(metric).map_or_else(|| "unknown".to_owned(), known)
}

/// The width in characters of a column of figures.
pub fn column_width(is_sampled: bool) -> usize {
    if is_sampled { 26 } else { 11 }
}

/// A sentence on how to read a sampled test's figures for `metric`.
pub fn explanation(test: &Test, metric: Metric) -> Option<String> {
    let unseen = test.unsampled(metric)?.margin();
    let unseen = match metric {
        Metric::Growth => format!("{}/s", size(unseen)),
        _ if metric.is_bytes() => size(unseen),
        _ => grouped(unseen),
    };
    let bias = match metric {
        Metric::Peak => " that tends to be too high",
        Metric::Growth => ", ranked by the low end of its margin",
        _ => "",
    };
    Some(format!(
        "{} is an estimate{bias}; margins (±) hold in 95% of runs, and a site that is not shown may have up to {unseen}",
        metric.name()
    ))
}
