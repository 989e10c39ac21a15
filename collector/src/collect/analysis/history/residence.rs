//! A process's resident memory at one moment, set against its live blocks.
//!
//! glibc gives memory back only from the top, so each free stretch of its heap is charged to the block above it.

use rustc_hash::FxHashMap;

use crate::collect::analysis::reconcile::Survey;
use crate::collect::event::ProcessId;
use crate::collect::event::footprint::NOISE_BYTES;
use crate::collect::ledger::{HeldBlock, Ledger, TallyId};
use crate::profile::{Resident, ResidentParts};
use crate::support::procfs::{self, AddressSpace, Pid, page_bytes};

/// If the allocator keeps less than this, the blocks that pin it are not worth a search.
const LEAST_KEPT_BYTES: u64 = 1 << 20;
/// A shorter gap between two blocks is only the allocator's header or rounding.
const LEAST_GAP_BYTES: u64 = 128;
/// About what an allocator adds to each block, for its header and for rounding.
const OVERHEAD_PER_BLOCK: u64 = 24;

#[derive(Clone, Copy)]
pub struct Residence {
    pub resident: Resident,
    /// The size of the process's private, writable mappings.
    pub data_bytes: u64,
    /// The part of what the allocator keeps that was once in blocks, and the number of its heaps.
    pub freed_bytes: u64,
    pub heaps: u64,
}

impl Residence {
    /// What the kernel's counters say, without a look at the mappings.
    pub fn of(pid: Pid, live: u64) -> Option<Self> {
        let status = procfs::status(pid)?;
        let total = status.now.resident_bytes;
        let files = total.saturating_sub(status.anonymous_bytes?);
        let resident = Resident { total, files, live, ..Resident::default() };
        Some(Self { resident, data_bytes: status.data_bytes?, freed_bytes: 0, heaps: 0 })
    }

    /// Whether a survey that was made just afterwards describes the same moment. Reading many mappings takes
    /// long, and a program that is ending can unmap them meanwhile.
    pub fn agrees_with(&self, survey: &Survey) -> bool {
        let (before, after) =
            (self.resident.private(), survey.mappings.iter().map(|it| it.anonymous_bytes).sum());
        before.saturating_sub(after) <= NOISE_BYTES.max(before / 10)
    }

    /// Without `knows_all`, the survey may have taken stacks and inherited memory for unexplained.
    pub fn add(&mut self, survey: &Survey, blocks: u64, knows_all: bool) {
        let resident = &mut self.resident;
        resident.files = resident.files.saturating_add(survey.copied_file_bytes).min(resident.total);
        resident.kept = Some(survey.kept_bytes.min(resident.private()));
        resident.parts = knows_all.then_some(ResidentParts {
            stacks: survey.stack_bytes,
            recorder: survey.recorder_bytes,
            unexplained: survey.unowned_bytes,
        });
        self.freed_bytes = survey.kept_bytes.saturating_sub(blocks.saturating_mul(OVERHEAD_PER_BLOCK));
        self.heaps = survey.heaps;
    }
}

/// If the allocator keeps more than is `live`, this adds to `pinned` the free memory below each tally's blocks.
pub fn charge_gaps(
    survey: &Survey,
    ledger: &Ledger,
    process: ProcessId,
    live: u64,
    pinned: &mut FxHashMap<TallyId, u64>,
) {
    if survey.kept_bytes < live.max(LEAST_KEPT_BYTES) {
        return;
    }
    let mut blocks: Vec<HeldBlock> = ledger.held_by(process).collect();
    blocks.sort_unstable_by_key(|block| block.address);
    let mut free_from = 0;
    for block in blocks {
        let Some(at) = survey.mapping_at(block.address.get()) else { continue };
        let (start, end) = (free_from.max(survey.mappings[at].addresses.start), block.address.get());
        free_from = end.saturating_add(block.bytes);
        if end.saturating_sub(start) >= block.bytes.max(LEAST_GAP_BYTES) {
            *pinned.entry(block.tally).or_default() += resident_between(&survey.space, start, end);
        }
    }
}

fn resident_between(space: &AddressSpace, start: u64, end: u64) -> u64 {
    let whole_pages = (end / page_bytes()).saturating_sub(start.div_ceil(page_bytes())) * page_bytes();
    // The partial pages at both ends are resident, since they hold live blocks.
    end - start - whole_pages + space.resident_bytes(start..end).unwrap_or(0)
}
