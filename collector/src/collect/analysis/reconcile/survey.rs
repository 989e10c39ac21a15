//! Gives each private, resident page of a process to an owner, by its mapping in `smaps`.
//!
//! Some mappings have one owner: the main stack, the recorder's memory, and the allocator's heap. But the kernel
//! joins neighbouring mappings that look alike, so any other may hold a large block, a thread's stack and
//! memory from a bare system call side by side. Those are told apart page by page.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::glibc;
use super::stacks::{Spawn, Stacks};
use crate::collect::event::ProcessId;
use crate::collect::ledger::{HeldBlock, Ledger};
use crate::support::procfs::{AddressSpace, Mapping, Pid, page_bytes};

/// A thread's stack that is still mapped.
pub struct ThreadStack {
    pub spawn: Spawn,
    pub has_ended: bool,
    pub mapped_bytes: u64,
    pub resident_bytes: u64,
}

pub struct Survey {
    pub pid: Pid,
    pub space: AddressSpace,
    pub mappings: Vec<Mapping>,
    /// What is resident in the allocator's memory, and in no live block.
    pub kept_bytes: u64,
    /// How many mappings the allocator keeps that in.
    pub heaps: u64,
    pub stack_bytes: u64,
    pub recorder_bytes: u64,
    /// Pages of mapped files that were copied when they were written, as the loader's relocations are.
    pub copied_file_bytes: u64,
    pub unowned_bytes: u64,
    /// Each stretch that adds to `unowned_bytes`, with its share.
    pub unowned: Vec<(Range<u64>, u64)>,
    pub thread_stacks: Vec<ThreadStack>,
}

/// The live blocks in one mapping.
#[derive(Clone, Default)]
struct Contents {
    bytes: u64,
    /// Some block shares its pages with others, so the allocator manages the mapping as a heap.
    is_heap: bool,
    /// The pages of each block that is, or may be, a mapping of its own.
    extents: Vec<Range<u64>>,
}

/// The recorder's mappings reserve no swap, and are left out of core dumps.
fn is_recorders(mapping: &Mapping) -> bool {
    mapping.has_flag("nr") && mapping.has_flag("dd")
}

impl Survey {
    /// With `may_lag`, a mapping that glibc has made for a block counts as the allocator's even if the ledger
    /// does not have that block.
    pub(super) fn of(
        pid: Pid,
        ledger: &Ledger,
        process: ProcessId,
        stacks: &Stacks,
        may_lag: bool,
    ) -> Option<Self> {
        let space = AddressSpace::open(pid).ok().filter(AddressSpace::has_page_map)?;
        let mappings = space.mappings(u64::MAX).ok().filter(|mappings| !mappings.is_empty())?;
        let mappings = glibc::with_arenas_apart(&space, mappings);
        let mut survey = Self {
            pid,
            space,
            mappings,
            kept_bytes: 0,
            heaps: 0,
            stack_bytes: 0,
            recorder_bytes: 0,
            copied_file_bytes: 0,
            unowned_bytes: 0,
            unowned: Vec::new(),
            thread_stacks: Vec::new(),
        };
        let contents = survey.contents(ledger, process);
        let mappings = std::mem::take(&mut survey.mappings);
        // jemalloc, mimalloc and snmalloc reserve no swap, and keep mappings in which no block is left.
        let has_other_allocator =
            mappings.iter().zip(&contents).any(|(it, held)| held.is_heap && it.name != glibc::HEAP);
        let code =
            FxHashSet::from_iter(mappings.iter().filter(|it| it.access.contains('x')).map(|it| &it.name));

        for (mapping, held) in
            mappings.iter().zip(contents).filter(|(mapping, _)| mapping.anonymous_bytes > 0)
        {
            let bytes = mapping.anonymous_bytes;
            let holds_statics = mapping.access.contains('w') && code.contains(&mapping.name);
            if mapping.name == "[stack]" {
                survey.stack_bytes += bytes;
            } else if held.is_heap || mapping.name == glibc::HEAP {
                survey.kept_bytes += bytes.saturating_sub(held.bytes);
                survey.heaps += 1;
            } else if is_recorders(mapping) && held.extents.is_empty() {
                survey.recorder_bytes += bytes;
            } else if mapping.name.starts_with('/') && !holds_statics {
                survey.copied_file_bytes += bytes;
            } else {
                let is_allocators = has_other_allocator && mapping.has_flag("nr");
                survey.share_out(mapping, held, stacks, may_lag, is_allocators);
            }
        }
        Some(Self { mappings, ..survey })
    }

    /// The index of the mapping that holds an address.
    pub fn mapping_at(&self, address: u64) -> Option<usize> {
        let at = self.mappings.partition_point(|mapping| mapping.addresses.end <= address);
        self.mappings.get(at)?.addresses.contains(&address).then_some(at)
    }

    fn contents(&self, ledger: &Ledger, process: ProcessId) -> Vec<Contents> {
        let (mut all, page) = (vec![Contents::default(); self.mappings.len()], page_bytes());
        let range = |block: HeldBlock| block.address.get()..block.address.get().saturating_add(block.bytes);
        // Each part of a range goes to the mapping that holds it, since advice or protection can split one.
        let mut add = |Range { start, end }: Range<u64>, counts: bool, is_own_mapping: bool| {
            let first = self.mappings.partition_point(|mapping| mapping.addresses.end <= start);
            let overlapping = self.mappings[first..].iter().take_while(|it| it.addresses.start < end);
            for (mapping, held) in overlapping.zip(&mut all[first..]) {
                let part = start.max(mapping.addresses.start)..end.min(mapping.addresses.end);
                held.bytes = held.bytes.saturating_add(if counts { part.end - part.start } else { 0 });
                held.is_heap |= !is_own_mapping;
                held.extents
                    .extend(is_own_mapping.then(|| part.start / page * page..part.end.div_ceil(page) * page));
            }
        };
        for block in ledger.held_by(process) {
            // A block with a large alignment starts further into its mapping.
            let offset = block.address.get() % page;
            let is_aligned = block.bytes >= page && (offset == 0 || offset.is_power_of_two());
            // Other allocators align large blocks within their heaps, for which they reserve no swap.
            let is_in_heap =
                || self.mapping_at(block.address.get()).is_some_and(|at| self.mappings[at].has_flag("nr"));
            add(range(block), true, offset == glibc::MAPPED_BLOCK_OFFSET || is_aligned && !is_in_heap());
        }
        ledger.mapped_by(process).for_each(|block| add(range(block), true, true));
        ledger.untouched_in(process).for_each(|range| add(range, false, true));
        all
    }

    /// Gives out the pages of a mapping that may have several owners.
    fn share_out(
        &mut self,
        mapping: &Mapping,
        Contents { bytes: live_bytes, extents: mut owned, .. }: Contents,
        stacks: &Stacks,
        may_lag: bool,
        is_allocators: bool,
    ) {
        let mut left = mapping.anonymous_bytes;
        // A page that was only read is present too, as the kernel's page of zeros, so `smaps` has the last word.
        let mut take = |space: &AddressSpace, range: Range<u64>| {
            let is_all = range == mapping.addresses;
            let counted = if is_all { Some(left) } else { space.resident_bytes(range) };
            let bytes = counted.unwrap_or(left.saturating_sub(live_bytes)).min(left);
            left -= bytes;
            bytes
        };
        for (range, stack) in stacks.within(mapping.addresses.clone()) {
            let resident_bytes = take(&self.space, range.clone());
            self.stack_bytes += resident_bytes;
            self.thread_stacks.extend(stack.spawn.map(|spawn| ThreadStack {
                spawn,
                has_ended: stack.has_ended,
                mapped_bytes: stack.bytes,
                resident_bytes,
            }));
            owned.push(range);
        }
        owned.sort_unstable_by_key(|range| range.start);
        let mut from = mapping.addresses.start;
        for next in owned.into_iter().chain(Some(mapping.addresses.end..mapping.addresses.end)) {
            let mut gap = from..next.start;
            from = from.max(next.end);
            while let Some(end) = may_lag.then(|| glibc::end_of_mapped_block(&self.space, &gap)).flatten() {
                self.kept_bytes += take(&self.space, std::mem::replace(&mut gap.start, end)..end);
            }
            match (!gap.is_empty()).then(|| take(&self.space, gap.clone())) {
                None | Some(0) => {}
                Some(bytes) if is_allocators => self.kept_bytes += bytes,
                Some(bytes) => {
                    self.unowned_bytes += bytes;
                    self.unowned.push((gap, bytes));
                }
            }
        }
    }
}
