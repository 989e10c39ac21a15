//! A process's resident memory, set against its live blocks.
//!
//! The allocator's memory is `[heap]`, glibc's other arenas, and every mapping with a live block. What
//! is resident there and in no live block is what the allocator keeps. glibc gives memory back only
//! from the top, so each free stretch is charged to the block above it.

use rustc_hash::FxHashMap;

use crate::collect::event::ProcessId;
use crate::collect::ledger::{HeldBlock, Ledger, TallyId};
use crate::profile::Resident;
use crate::support::procfs::{self, AddressSpace, Mapping, Pid};

/// glibc aligns each arena but the first to this.
const ARENA_BYTES: u64 = 64 << 20;
/// If the allocator keeps less than this, the blocks that pin it are not worth a search.
const LEAST_KEPT_BYTES: u64 = 1 << 20;
/// A shorter gap between two blocks is only the allocator's header or rounding.
const LEAST_GAP_BYTES: u64 = 128;
/// A longer gap is reserved address space, and its pages are not looked up.
const MOST_GAP_PAGES: u64 = 1 << 22;

/// If the allocator keeps more than is live, this also adds to `pinned` the free memory below each tally's blocks.
pub fn of(
    pid: Pid,
    ledger: &Ledger,
    process: ProcessId,
    sees_whole_heap: bool,
    pinned: &mut FxHashMap<TallyId, u64>,
) -> Option<Resident> {
    let status = procfs::status(pid)?;
    let (total, live) =
        (status.now.resident_bytes, ledger.held_by(process).map(|it| it.bytes).fold(0, u64::saturating_add));
    let mut resident =
        Resident { total, files: total.saturating_sub(status.anonymous_bytes?), live, kept: None };
    let Some(space) = sees_whole_heap.then(|| AddressSpace::open(pid).ok()).flatten() else {
        return Some(resident);
    };
    let mappings = space.mappings(u64::MAX).ok().filter(|mappings| !mappings.is_empty())?;
    let mut live_in = vec![0_u64; mappings.len()];
    for block in ledger.held_by(process) {
        mapping_of(&mappings, block)
            .into_iter()
            .for_each(|at| live_in[at] = live_in[at].saturating_add(block.bytes));
    }
    let is_arena = |it: &Mapping| {
        it.name == "[heap]" || it.name.is_empty() && it.addresses.start.is_multiple_of(ARENA_BYTES)
    };
    let heap = mappings.iter().zip(live_in).filter(|&(mapping, live)| live > 0 || is_arena(mapping));
    let kept: u64 = heap.map(|(mapping, live)| mapping.anonymous_bytes.saturating_sub(live)).sum();
    resident.kept = Some(kept.min(total - resident.files));
    if kept >= live.max(LEAST_KEPT_BYTES) {
        charge_gaps(&space, &mappings, ledger.held_by(process).collect(), pinned);
    }
    Some(resident)
}

fn mapping_of(mappings: &[Mapping], block: HeldBlock) -> Option<usize> {
    let at = mappings.partition_point(|mapping| mapping.addresses.end <= block.address.get());
    mappings.get(at)?.addresses.contains(&block.address.get()).then_some(at)
}

fn charge_gaps(
    space: &AddressSpace,
    mappings: &[Mapping],
    mut blocks: Vec<HeldBlock>,
    pinned: &mut FxHashMap<TallyId, u64>,
) {
    blocks.sort_unstable_by_key(|block| block.address);
    let mut free_from = 0;
    for block in blocks {
        let Some(at) = mapping_of(mappings, block) else { continue };
        let (start, end) = (free_from.max(mappings[at].addresses.start), block.address.get());
        free_from = end.saturating_add(block.bytes);
        if end.saturating_sub(start) >= block.bytes.max(LEAST_GAP_BYTES) {
            *pinned.entry(block.tally).or_default() += resident_between(space, start, end);
        }
    }
}

fn resident_between(space: &AddressSpace, start: u64, end: u64) -> u64 {
    const IS_PRESENT: u64 = 1 << 63;
    let page = rustix::param::page_size() as u64;
    let whole = start.div_ceil(page)..end / page;
    let count = whole.end.saturating_sub(whole.start);
    let words =
        (1..=MOST_GAP_PAGES).contains(&count).then(|| space.page_words(whole.start, count as usize).ok());
    let present = words.flatten().iter().flatten().filter(|&&word| word & IS_PRESENT != 0).count() as u64;
    // The partial pages at both ends are resident, since they hold live blocks.
    end - start - (count - present) * page
}
