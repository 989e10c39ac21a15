//! The fixes that the figures of `--inspect` point to, as sentences.

use crate::profile::{Coverage, Inspected, Metric};
use crate::support::text::{counted, grouped};

/// Waste of fewer bytes gets no advice, unless it is the metric that the reader asked for.
const MIN_BYTES: u64 = 1024;

/// Advice on the figures `found` for one call site. `metric` is the one that the reader asked for.
pub fn advice(found: &Inspected, coverage: Coverage, metric: Metric) -> Vec<String> {
    let is_worth = |of: Metric, bytes: u64| {
        of.is_known(coverage)
            && if metric == of { bytes > 0 } else { !metric.needs_inspection() && bytes >= MIN_BYTES }
    };
    let mut sentences = Vec::new();
    // A container that grew by doubling is more than two fifths full, so an emptier one was reserved too
    // large.
    if is_worth(Metric::Unused, found.unused) && found.most_used <= found.room / 5 * 2 {
        let used = match found.most_used {
            0 => "none written".to_owned(),
            most => format!("at most {} used", grouped(most)),
        };
        let doubt = if found.counts_zeros { ", unless it holds zeros" } else { "" };
        sentences.push(format!("room for {}, {used}: reserve less{doubt}", counted(found.room, "byte")));
    }
    if is_worth(Metric::Unreachable, found.unreachable) {
        sentences
            .push(format!("nothing points to {}: see `alloc-flame why`", counted(found.unreachable, "byte")));
    }
    for (of, bytes, when, fix) in [
        (Metric::Lag, found.lag, "before its first use", "allocate it later"),
        (Metric::Drag, found.drag, "after its last use", "drop it sooner"),
        (Metric::Void, found.void, "with no use", "do without it, or make it on demand"),
    ] {
        let percent = u128::from(bytes) * 100 / u128::from(found.held.max(1));
        if is_worth(of, bytes) && percent >= 33 {
            let about = if found.is_sampled { "about " } else { "" };
            sentences.push(format!("held {when} for {about}{percent}% of its life: {fix}"));
        }
    }
    sentences
}
