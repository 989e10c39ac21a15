//! What an entry of a sampled recording says about itself.

use super::event::Trace;
use crate::profile::Test;

pub const MAY_LACK_FREES: &str =
    "samples were lost, so a block that seems live may have been freed, and all other figures may be too low";

/// What a sampled profile of a process that was already running must say.
pub const OLDER_BLOCKS_UNSEEN: &str = "--sample does not see the frees of blocks from before the attach, so a cache seems to grow until it has replaced those; look past that time with --from";

/// Says whether some of its events may be missing.
pub fn has_losses(trace: &Trace) -> bool {
    trace.sample_bytes.is_some() && (trace.is_damaged || trace.lost_events.is_some_and(|lost| lost > 0))
}

/// Call it once the entry has its history.
pub fn mark(test: &mut Test, trace: &Trace) {
    let Some(interval) = trace.sample_bytes.filter(|_| test.coverage.calls) else { return };
    // Its clock would count samples, and not operations.
    (test.coverage.sample_bytes, test.timeline) = (Some(interval), None);
    for site in test.sites.iter_mut() {
        site.sampled.get_or_insert_default().may_lack_frees = has_losses(trace);
        site.series.iter_mut().for_each(|series| series.sample_bytes = Some(interval));
    }
}
