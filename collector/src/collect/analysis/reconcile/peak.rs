//! How much of the kernel's high-water mark a recording can explain.
//!
//! The kernel does not say when the mark was reached, or what was resident then. So each owner is granted the
//! most that it can have had at any time. What is left over is a lower bound on what went unseen.

use super::Survey;
use super::stacks::Stacks;
use crate::collect::event::ProcessId;
use crate::collect::event::footprint::Peak;
use crate::collect::ledger::{AccountId, Ledger};
use crate::profile::{Hook, Metric, Test};

/// The most that an allocator adds to a small block, for its header and for rounding.
const OVERHEAD_PER_BLOCK: u64 = 32;
/// What a measurement of `probe_alloc` may need for each block. Its table has slots of up to 56 bytes, and is
/// unmapped again unseen. As that doubles, it has four slots for each block, beside the two of the old one.
const MEASUREMENT_PER_BLOCK: u64 = 6 * 56;

/// What the entries of one process asked for.
#[derive(Clone, Copy, Default)]
pub struct Requested {
    /// The sum of their peaks.
    peak_bytes: u64,
    /// What they would have needed if no freed memory had ever been used again.
    all_bytes: u64,
    has_locked_allocator: bool,
}

impl Requested {
    pub fn add(&mut self, test: &Test) {
        self.peak_bytes = self.peak_bytes.saturating_add(test.value(Metric::Peak).unwrap_or(0));
        // A reallocation counts only by its growth, though it may leave the whole old block behind.
        let needed =
            test.sites.iter().map(|site| site.bytes.saturating_mul(1 + u64::from(site.reallocations > 0)));
        self.all_bytes = needed.fold(self.all_bytes, u64::saturating_add);
        self.has_locked_allocator |= test.hook == Some(Hook::Allocator);
    }
}

/// A process's figures as it ended.
pub struct Ending {
    /// The high-water mark, less all that is neither the allocator's nor a recorded mapping.
    heap_bytes: u64,
    kept_bytes: u64,
    most_blocks: u64,
}

impl Ending {
    pub fn new(peak: Peak, survey: &Survey, stacks: &Stacks, ledger: &Ledger, process: ProcessId) -> Self {
        let others = [
            survey.copied_file_bytes,
            survey.stack_bytes,
            stacks.most_used_bytes(),
            // While one of the recorder's tables doubles, the old one is resident too.
            survey.recorder_bytes / 2 * 3,
            // libtest's own blocks are in no entry.
            ledger.peak_of(AccountId::NOBODY).saturating_mul(2),
        ];
        Self {
            heap_bytes: others.into_iter().fold(peak.private_bytes(), u64::saturating_sub),
            // The ledger of a forked child lacks the parent's blocks, so the survey has taken those for kept.
            kept_bytes: survey.kept_bytes.saturating_sub(peak.inherited_bytes),
            most_blocks: ledger.most_blocks(process),
        }
    }

    /// Besides its live blocks, the allocator is granted what it kept at the end. If it can have had more freed
    /// memory than that, it is granted up to as much again as was live.
    pub fn unexplained_at_peak(
        &self,
        Requested { peak_bytes, all_bytes, has_locked_allocator }: Requested,
    ) -> u64 {
        let per_block = OVERHEAD_PER_BLOCK + if has_locked_allocator { MEASUREMENT_PER_BLOCK } else { 0 };
        let live = peak_bytes.saturating_add(self.most_blocks.saturating_mul(per_block));
        let freed = all_bytes.saturating_sub(peak_bytes).min(live).max(self.kept_bytes);
        self.heap_bytes.saturating_sub(live).saturating_sub(freed)
    }
}
