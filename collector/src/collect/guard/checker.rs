//! Judges what the shim reports of each program's blocks.

use std::num::NonZeroU64;

use rustc_hash::FxHashMap;

use super::findings::{Finding, Findings, Made, Provisos};
use super::heap::{Block, Heap};
use crate::collect::event::guard::{self as wire, Damage, GuardReport, Layouts};
use crate::collect::event::{Address, ProcessId, RawStack, ThreadId, Trace};
use crate::collect::ledger::{BlockOrigin, Ledger, LiveMap};
use crate::profile::{ErrorKind, Layout};

/// A write that skips the red zone of a protected block can still fault this far from it.
const NEAR_BYTES: u64 = 4096;

#[derive(Default)]
pub struct Checker {
    pub(super) heaps: Vec<Heap>,
    /// By process. A `LockedAllocator` that takes over begins another in the same memory.
    heap_indexes: Vec<Option<usize>>,
    /// Threads whose bad free is counted, and may still be on its way to `free`.
    counted_frees: Vec<ThreadId>,
    /// For each stack that has freed a pointer to no block: the block that the first was inside, and where.
    inside: FxHashMap<RawStack, Option<(Made, i64)>>,
    pub(super) findings: Findings,
}

impl Checker {
    pub fn add(&mut self, finding: Finding) {
        self.findings.add(finding);
    }

    pub fn found(&self) -> &[Finding] {
        &self.findings.all
    }

    pub(super) fn heap_of(&self, process: ProcessId) -> Option<usize> {
        *self.heap_indexes.get(process.0 as usize)?
    }

    pub fn is_guarding(&self) -> bool {
        !self.heaps.is_empty()
    }

    fn set_heap(&mut self, process: ProcessId, heap: usize) -> usize {
        self.heap_indexes.resize(self.heap_indexes.len().max(process.0 as usize + 1), None);
        *self.heap_indexes[process.0 as usize].insert(heap)
    }

    fn add_heap(&mut self, process: ProcessId, heap: Heap) -> usize {
        self.heaps.push(heap);
        self.set_heap(process, self.heaps.len() - 1)
    }

    /// The heap of a process that has not reported a start.
    #[cold]
    fn inherit(&mut self, trace: &Trace, thread: ThreadId) -> Option<usize> {
        let (id, process) = (trace.thread(thread).process, trace.process(trace.thread(thread).process));
        if !process.is_fork {
            return Some(self.set_heap(
                id,
                self.heaps.iter().rposition(|heap| trace.process(heap.process).pid == process.pid)?,
            ));
        }
        let mut ancestors = std::iter::successors(Some(thread), |&thread| trace.thread(thread).parent);
        let parent = ancestors.find_map(|thread| self.heap_of(trace.thread(thread).process));
        let layouts = parent.map_or(Layouts::Unseen, |parent| self.heaps[parent].layouts);
        Some(self.add_heap(id, Heap::new(id, layouts, parent)))
    }

    /// Also looks in the heaps that this one is a copy of, which may have moved on since.
    fn block(&mut self, heap: usize, pointer: Address, has_zones: bool) -> Option<&mut Block> {
        let mut lineage = std::iter::successors(Some(heap), |&heap| self.heaps[heap].parent);
        let owner =
            lineage.find(|&heap| self.heaps[heap].blocks[usize::from(has_zones)].get(pointer).is_some())?;
        self.heaps[owner].blocks[usize::from(has_zones)].get_mut(pointer)
    }

    /// Likewise, in the ledger.
    fn origin(&self, ledger: &Ledger, heap: usize, pointer: Address) -> Option<BlockOrigin> {
        let mut lineage = std::iter::successors(Some(heap), |&heap| self.heaps[heap].parent);
        lineage.find_map(|heap| ledger.origin_of(self.heaps[heap].process, pointer))
    }

    pub fn take(
        &mut self,
        trace: &Trace,
        ledger: &Ledger,
        thread: ThreadId,
        report: GuardReport,
        stack: RawStack,
    ) {
        let process = trace.thread(thread).process;
        if let GuardReport::Started(layouts) = report {
            self.add_heap(process, Heap::new(process, layouts, None));
        }
        let Some(at) = self.heap_of(process).or_else(|| self.inherit(trace, thread)) else { return };
        let was_counted = self.counted_frees.iter().position(|&it| it == thread);
        let was_counted = was_counted.map(|index| self.counted_frees.swap_remove(index)).is_some();
        match report {
            // A block with damage is never used again, and may be told of at each check.
            GuardReport::Made { pointer, .. }
                if self
                    .block(at, pointer, true)
                    .is_some_and(|block| stack == RawStack::NONE && block.counted != 0) => {}
            GuardReport::Made { pointer, size, align, has_zones } => {
                let align = align.map(|align| align.ilog2() as u8);
                let origin = (stack == RawStack::NONE).then(|| self.origin(ledger, at, pointer)).flatten();
                let (stack, account) = origin.map_or((stack, None), |it| (it.stack, Some(it.account)));
                let block = Block { size, thread, stack, account, align, ..Block::default() };
                let heap = &mut self.heaps[at];
                heap.blocks[usize::from(has_zones)].insert(pointer, block);
                heap.has_blocks_without_zones |= !has_zones;
            }
            GuardReport::Freed { pointer, layout, has_zones } => {
                let layout = layout.map(|wire::Layout { size, align }| (size, align));
                let finding = self
                    .free((at, ledger), (thread, stack), pointer, layout, has_zones)
                    .filter(|_| !was_counted);
                let is_passed_on = finding.is_some_and(|it| !has_zones && it.kind != ErrorKind::WrongLayout);
                self.counted_frees.extend(is_passed_on.then_some(thread));
                finding.into_iter().for_each(|finding| self.add(finding));
            }
            GuardReport::Refused { pointer } if !was_counted => {
                let finding = self.bad_free((at, ledger), (thread, stack), pointer, true);
                self.add(finding);
            }
            GuardReport::Damaged { pointer, damage, first, last } => {
                self.damage(at, thread, pointer, damage, (first, last));
            }
            GuardReport::Faulted { address } => _ = self.heaps[at].faults.insert(address, stack),
            GuardReport::Finished => self.heaps[at].is_finished = true,
            GuardReport::Started(_) | GuardReport::Refused { .. } | GuardReport::Suspected { .. } => {}
        }
    }

    fn free(
        &mut self,
        (at, ledger): (usize, &Ledger),
        (thread, stack): (ThreadId, RawStack),
        pointer: Address,
        layout: Option<(u64, NonZeroU64)>,
        has_zones: bool,
    ) -> Option<Finding> {
        let heap = &mut self.heaps[at];
        let is_inherited = heap.parent.is_some();
        let live =
            heap.blocks[usize::from(has_zones)].get_mut(pointer).filter(|block| block.freed().is_none());
        let Some(block) = live else {
            // The shim vouches for a block with zones, and a fork may have had any from its parent.
            let may_be_right = has_zones || is_inherited;
            return (!may_be_right).then(|| self.bad_free((at, ledger), (thread, stack), pointer, false));
        };
        block.freed = stack;
        let freed_as = layout.map(|(size, align)| Layout { size, align: Some(align.get()) });
        let (kind, is_of_c) = match (block.align, freed_as) {
            (Some(_), Some(freed_as)) if freed_as != block.layout() => (ErrorKind::WrongLayout, None),
            (Some(_), None) => (ErrorKind::WrongAllocator, Some(stack)),
            (None, Some(_)) => (ErrorKind::WrongAllocator, Some(block.stack)),
            _ => return None,
        };
        let provisos =
            Provisos { all_layouts_seen: !has_zones || is_of_c.is_some(), is_of_c, all_calls_seen: false };
        Some(Finding {
            culprit: Some(stack),
            freed_as,
            provisos,
            ..Finding::new(kind, thread, Some(block.made()))
        })
    }

    /// The free of a pointer that is not live: in `free` if `has_zones`, and else in Rust's allocator.
    #[cold]
    fn bad_free(
        &mut self,
        (at, ledger): (usize, &Ledger),
        (thread, stack): (ThreadId, RawStack),
        pointer: Address,
        has_zones: bool,
    ) -> Finding {
        let [own, other] = [has_zones, !has_zones].map(|kind| self.block(at, pointer, kind).copied());
        let finding = match (own, other) {
            (_, Some(block)) if block.freed().is_none() => {
                let provisos =
                    Provisos { is_of_c: (!has_zones).then_some(block.stack), ..Provisos::default() };
                Finding { provisos, ..Finding::new(ErrorKind::WrongAllocator, thread, Some(block.made())) }
            }
            (Some(block), _) | (_, Some(block)) => Finding {
                freed: block.freed(),
                ..Finding::new(ErrorKind::DoubleFree, thread, Some(block.made()))
            },
            (None, None)
                if self.origin(ledger, at, pointer).is_some_and(|it| has_zones && it.live_size.is_none()) =>
            {
                let made = self.origin(ledger, at, pointer).map(|origin| Made::by_ledger(thread, origin));
                Finding::new(ErrorKind::DoubleFree, thread, made)
            }
            (None, None) => {
                let blocks = self.heaps[at]
                    .blocks
                    .iter()
                    .flat_map(LiveMap::iter)
                    .filter(|(_, block)| block.freed().is_none());
                let mut around =
                    blocks.filter(|(start, block)| pointer.get().wrapping_sub(start.get()) < block.size);
                let find = || {
                    let told =
                        around.next().map(|(start, block)| (block.made(), pointer.get() - start.get()));
                    let recorded = || ledger.block_around(self.heaps[at].process, pointer);
                    let found =
                        told.or_else(|| recorded().map(|(it, offset)| (Made::by_ledger(thread, it), offset)));
                    found.map(|(made, offset)| (made, offset as i64))
                };
                let (made, offset) = self.inside.entry(stack).or_insert_with(find).unzip();
                Finding { offsets: offset.zip(offset), ..Finding::new(ErrorKind::InvalidFree, thread, made) }
            }
        };
        Finding {
            culprit: Some(stack),
            provisos: Provisos { all_layouts_seen: !has_zones, ..finding.provisos },
            ..finding
        }
    }

    #[cold]
    fn damage(&mut self, at: usize, thread: ThreadId, pointer: Address, damage: Damage, offsets: (i64, i64)) {
        let bit = 1 << damage as u8;
        let block = self.block(at, pointer, true).map(|block| (*block, block.counted |= bit).0);
        if block.is_some_and(|block| block.counted & bit != 0) {
            return;
        }
        let pointer = pointer.get();
        let end = pointer.saturating_add(block.map_or(0, |block| block.size));
        let (kind, addresses) = match damage {
            Damage::Overrun => (ErrorKind::Overrun, end..end.saturating_add(NEAR_BYTES)),
            Damage::Underrun => (ErrorKind::Underrun, pointer.saturating_sub(NEAR_BYTES)..pointer),
            Damage::AfterFree => (ErrorKind::WriteAfterFree, pointer..end),
        };
        self.add(Finding {
            freed: block.filter(|_| damage == Damage::AfterFree).and_then(Block::freed),
            culprit: self.heaps[at].faults.range(addresses).next().map(|(_, &stack)| stack),
            offsets: Some(offsets),
            ..Finding::new(kind, thread, block.map(Block::made))
        });
    }
}
