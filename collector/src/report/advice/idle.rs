//! What the metrics of `--inspect` say about bytes that lie idle. These remarks explain a figure. They have no
//! kind, since the run cannot tell what a fix would save.

use crate::profile::{Coverage, Inspected, Metric, Site};
use crate::support::text::{counted, grouped};

/// Fewer bytes get no remark, unless they are the metric that the reader asked for.
const MIN_BYTES: u64 = 1024;
/// The same for lag, drag and void, where one small block that is sampled stands for 4 KiB.
const MIN_IDLE_BYTES: u64 = 16 << 10;

/// The remarks on one test's call site, in a report by `metric`.
pub fn idle_remarks(site: &Site, coverage: Coverage, metric: Metric) -> Vec<String> {
    let is_wanted = |of: &Metric| {
        let least = if of.is_timed() { MIN_IDLE_BYTES } else { MIN_BYTES };
        of.is_known(coverage) && (*of == metric || !metric.needs_inspection() && of.of(site) >= least)
    };
    let all = [Metric::Unused, Metric::Unreachable, Metric::Lag, Metric::Drag, Metric::Void];
    all.into_iter().filter(is_wanted).filter_map(|of| idle_bytes(site.inspected.as_deref()?, of)).collect()
}

/// A remark on one call site's figure for `metric`, if there is more to say than the figure.
pub fn idle_bytes(found: &Inspected, metric: Metric) -> Option<String> {
    let (bytes, when, fix) = match metric {
        // A container that grew by doubling is more than two fifths full.
        Metric::Unused if found.unused > 0 && found.most_used <= found.room / 5 * 2 => {
            let used = match found.most_used {
                0 => "none written".to_owned(),
                most => format!("at most {} used", grouped(most)),
            };
            let doubt = if found.counts_zeros { ", unless it holds zeros" } else { "" };
            return Some(format!("room for {}, {used}{doubt}", counted(found.room, "byte")));
        }
        Metric::Unreachable if found.unreachable > 0 => {
            return Some(format!(
                "nothing points to {}: see `alloc-flame why`",
                counted(found.unreachable, "byte")
            ));
        }
        Metric::Lag => (found.lag, "before its first use", "allocate it later"),
        Metric::Drag => (found.drag, "after its last use", "drop it sooner"),
        Metric::Void => (found.void, "with no use", "free it at once, or do without it"),
        _ => return None,
    };
    let percent = u128::from(bytes) * 100 / u128::from(found.held.max(1));
    let about = if found.is_sampled { "about " } else { "" };
    (percent >= 33).then(|| format!("held {when} for {about}{percent}% of its life: {fix}"))
}
