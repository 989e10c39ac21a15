//! Judges what the shim reports about each program's blocks.

use std::collections::BTreeMap;
use std::time::Instant;

use rustc_hash::FxHashMap;

use super::findings::{Finding, Findings, Made, Provisos};
use super::heap::{Heap, ReportedBlock};
use crate::collect::event::guard::{Damage, GuardReport, Layouts};
use crate::collect::event::{Address, ProcessId, RawStack, ThreadId, Trace};
use crate::collect::ledger::{BlockOrigin, Ledger, LiveMap};
use crate::profile::{ErrorKind, Layout};

/// A write that skips the red zone of a protected block can still fault this far from it.
const NEAR_BYTES: u64 = 4096;
/// The ledger must know the origin of every block in the shim's quarantine, which holds half as many.
const REMEMBERED_FREES: usize = 1 << 15;

#[derive(Default)]
pub struct Checker {
    /// The user gave `--guard`.
    pub(super) is_asked_for: bool,
    /// If findings are printed as they come: when the recording began, and how many have been dealt with.
    pub(super) announced: Option<(Instant, usize)>,
    /// Keyed by [`Trace::memory_of`].
    pub(super) heaps: BTreeMap<ProcessId, Heap>,
    /// Threads whose bad free was counted in Rust's allocator, and may be reported again from `free`.
    counted_frees: Vec<ThreadId>,
    /// For each stack that freed a pointer to no block's start: the block that its first such pointer was
    /// inside, and the offset. The search looks at every block, so it is made once per stack.
    inside: FxHashMap<RawStack, Option<(Made, i64)>>,
    pub(super) findings: Findings,
}

/// The call that a report came from.
#[derive(Clone, Copy)]
pub(super) struct Caller<'a> {
    pub ledger: &'a Ledger,
    pub heap: ProcessId,
    pub thread: ThreadId,
    pub stack: RawStack,
}

impl Checker {
    pub fn for_guard(announces: bool) -> Self {
        Self { is_asked_for: true, announced: announces.then(|| (Instant::now(), 0)), ..Self::default() }
    }

    /// Whether the shim is guarding any program. It cannot in one that is static, for example.
    pub(super) fn is_guarding(&self) -> bool {
        !self.heaps.is_empty()
    }

    pub(super) fn heap_of(&self, trace: &Trace, process: ProcessId) -> Option<&Heap> {
        self.heaps.get(&trace.memory_of(process))
    }

    /// Starts the heap of a forked child, which reports no start of its own.
    #[cold]
    fn add_fork(&mut self, trace: &Trace, thread: ThreadId) {
        let ancestors = std::iter::successors(Some(thread), |&thread| trace.thread(thread).parent);
        let mut heaps = ancestors.map(|thread| trace.memory_of(trace.thread(thread).process));
        let parent = heaps.find(|heap| self.heaps.contains_key(heap));
        let layouts = parent.map_or(Layouts::Unseen, |parent| self.heaps[&parent].layouts);
        self.heaps.insert(
            trace.memory_of(trace.thread(thread).process),
            Heap { layouts, parent, ..Heap::default() },
        );
    }

    /// The heap, and those that it is a forked copy of. They may have changed since the fork.
    fn lineage(&self, heap: ProcessId) -> impl Iterator<Item = ProcessId> {
        std::iter::successors(Some(heap), |heap| self.heaps.get(heap)?.parent)
    }

    fn block(&mut self, heap: ProcessId, pointer: Address, has_zones: bool) -> Option<&mut ReportedBlock> {
        let layer = usize::from(has_zones);
        let owner = self.lineage(heap).find(|heap| self.heaps[heap].blocks[layer].get(pointer).is_some())?;
        self.heaps.get_mut(&owner)?.blocks[layer].get_mut(pointer)
    }

    fn origin(&self, caller: Caller, pointer: Address) -> Option<BlockOrigin> {
        self.lineage(caller.heap).find_map(|heap| caller.ledger.origin_of(heap, pointer))
    }

    pub fn take(
        &mut self,
        trace: &Trace,
        ledger: &mut Ledger,
        thread: ThreadId,
        report: GuardReport,
        stack: RawStack,
    ) {
        let process = trace.thread(thread).process;
        let heap = trace.memory_of(process);
        match report {
            GuardReport::Suspected { pointer, size } => {
                return self.judge_suspected_free(
                    Caller { ledger, heap: process, thread, stack },
                    pointer,
                    size,
                );
            }
            GuardReport::Started(layouts) => {
                ledger.remember_frees(REMEMBERED_FREES);
                self.heaps.insert(heap, Heap { layouts, ..Heap::default() });
            }
            _ if trace.process(process).is_fork && !self.heaps.contains_key(&heap) => {
                self.add_fork(trace, thread)
            }
            _ => {}
        }
        let counted = self.counted_frees.iter().position(|&it| it == thread);
        let was_counted = counted.map(|index| self.counted_frees.swap_remove(index)).is_some();
        let finding = self.judge(Caller { ledger, heap, thread, stack }, report, was_counted);
        if was_counted && matches!(report, GuardReport::Misdirected { .. }) {
            // This is the same free, and now it is proven.
            self.findings.take_back_latest();
        } else if report == GuardReport::Finished {
            ledger.forget_frees(process);
        }
        finding.into_iter().for_each(|finding| self.findings.add(finding));
    }

    /// `was_counted` says that the thread's previous report was of a bad free, which this one may repeat.
    fn judge(&mut self, caller: Caller, report: GuardReport, was_counted: bool) -> Option<Finding> {
        let heap = self.heaps.get_mut(&caller.heap)?;
        match report {
            GuardReport::Made { pointer, size, align, has_zones } => {
                heap.has_blocks_without_zones |= !has_zones;
                let align = align.map(|align| align.ilog2() as u8);
                self.add_block(
                    caller,
                    pointer,
                    has_zones,
                    ReportedBlock { size, align, ..ReportedBlock::default() },
                );
            }
            GuardReport::Freed { pointer, layout, has_zones } => {
                let layout =
                    layout.map(|layout| Layout { size: layout.size, align: Some(layout.align.get()) });
                let finding = self.free(caller, pointer, layout, has_zones).filter(|_| !was_counted)?;
                if !has_zones && finding.kind != ErrorKind::WrongLayout {
                    self.counted_frees.push(caller.thread);
                }
                return Some(finding);
            }
            GuardReport::Refused { pointer } if !was_counted => {
                return Some(self.bad_free(caller, pointer, true));
            }
            GuardReport::Damaged { pointer, damage, first, last } => {
                return self.damage(caller, pointer, damage, (first, last));
            }
            GuardReport::Faulted { address } => _ = heap.faults.insert(address, caller.stack),
            GuardReport::Misdirected { pointer } => {
                let made = self.block(caller.heap, pointer, true).map(|block| block.made());
                let finding = Finding::new(ErrorKind::WrongAllocator, caller.thread, made);
                return Some(Finding { culprit: Some(caller.stack), ..finding });
            }
            GuardReport::Finished => heap.is_finished = true,
            GuardReport::Started(_) | GuardReport::Refused { .. } | GuardReport::Suspected { .. } => {}
        }
        None
    }

    /// A block that is reported without a stack is one that the ledger has.
    fn add_block(&mut self, caller: Caller, pointer: Address, has_zones: bool, mut block: ReportedBlock) {
        (block.thread, block.stack) = (caller.thread, caller.stack);
        if caller.stack == RawStack::NONE {
            // A damaged block is never used again, and the shim may report it at each check.
            if self.block(caller.heap, pointer, true).is_some_and(|known| known.counted != 0) {
                return;
            }
            if let Some(origin) = self.origin(caller, pointer) {
                (block.stack, block.account) = (origin.stack, Some(origin.account));
            }
        }
        self.heaps.entry(caller.heap).or_default().blocks[usize::from(has_zones)].insert(pointer, block);
    }

    /// `freed_as` is what Rust's allocator was told. A free from C has none.
    fn free(
        &mut self,
        caller: Caller,
        pointer: Address,
        freed_as: Option<Layout>,
        has_zones: bool,
    ) -> Option<Finding> {
        let heap = self.heaps.get_mut(&caller.heap)?;
        // The shim itself checks that a block with zones is live, and a fork may have any block from its parent.
        let may_be_unknown = has_zones || heap.parent.is_some();
        let live =
            heap.blocks[usize::from(has_zones)].get_mut(pointer).filter(|block| block.freed().is_none());
        let Some(block) = live else {
            return (!may_be_unknown).then(|| self.bad_free(caller, pointer, false));
        };
        block.freed = caller.stack;
        let (kind, is_of_c) = match (block.align, freed_as) {
            (Some(_), Some(freed_as)) if freed_as != block.layout() => (ErrorKind::WrongLayout, None),
            (Some(_), None) => (ErrorKind::WrongAllocator, Some(caller.stack)),
            (None, Some(_)) => (ErrorKind::WrongAllocator, Some(block.stack)),
            _ => return None,
        };
        let provisos =
            Provisos { all_layouts_seen: !has_zones || is_of_c.is_some(), is_of_c, all_calls_seen: false };
        let finding = Finding::new(kind, caller.thread, Some(block.made()));
        Some(Finding { culprit: Some(caller.stack), freed_as, provisos, ..finding })
    }

    /// Says what is wrong with the free of a pointer that is not live in the allocator that it was given to.
    /// That is libc's if `has_zones`, and otherwise Rust's.
    #[cold]
    fn bad_free(&mut self, caller: Caller, pointer: Address, has_zones: bool) -> Finding {
        let thread = caller.thread;
        let [own, other] =
            [has_zones, !has_zones].map(|layer| self.block(caller.heap, pointer, layer).copied());
        let freed_lately =
            self.origin(caller, pointer).filter(|origin| has_zones && origin.live_size.is_none());
        let finding = match (own, other, freed_lately) {
            (_, Some(block), _) if block.freed().is_none() => {
                let provisos =
                    Provisos { is_of_c: (!has_zones).then_some(block.stack), ..Provisos::default() };
                Finding { provisos, ..Finding::new(ErrorKind::WrongAllocator, thread, Some(block.made())) }
            }
            (Some(block), ..) | (_, Some(block), _) => Finding {
                freed: block.freed(),
                ..Finding::new(ErrorKind::DoubleFree, thread, Some(block.made()))
            },
            (None, None, Some(origin)) => {
                Finding::new(ErrorKind::DoubleFree, thread, Some(Made::by_ledger(thread, origin)))
            }
            (None, None, None) => {
                let search = || block_around(&self.heaps[&caller.heap], caller, pointer);
                let (made, offset) = self.inside.entry(caller.stack).or_insert_with(search).unzip();
                Finding { offsets: offset.zip(offset), ..Finding::new(ErrorKind::InvalidFree, thread, made) }
            }
        };
        let provisos = Provisos { all_layouts_seen: !has_zones, ..finding.provisos };
        Finding { culprit: Some(caller.stack), provisos, ..finding }
    }

    /// `None` if this kind of damage to this block has been counted already.
    #[cold]
    fn damage(
        &mut self,
        caller: Caller,
        pointer: Address,
        damage: Damage,
        offsets: (i64, i64),
    ) -> Option<Finding> {
        let bit = 1 << damage as u8;
        let block = match self.block(caller.heap, pointer, true) {
            Some(block) if block.counted & bit != 0 => return None,
            Some(block) => {
                block.counted |= bit;
                Some(*block)
            }
            None => None,
        };
        let start = pointer.get();
        let end = start.saturating_add(block.map_or(0, |block| block.size));
        let (kind, addresses) = match damage {
            Damage::Overrun => (ErrorKind::Overrun, end..end.saturating_add(NEAR_BYTES)),
            Damage::Underrun => (ErrorKind::Underrun, start.saturating_sub(NEAR_BYTES)..start),
            Damage::AfterFree => (ErrorKind::WriteAfterFree, start..end),
        };
        Some(Finding {
            freed: block.filter(|_| damage == Damage::AfterFree).and_then(ReportedBlock::freed),
            culprit: self.heaps[&caller.heap].faults.range(addresses).next().map(|(_, &stack)| stack),
            offsets: Some(offsets),
            ..Finding::new(kind, caller.thread, block.map(ReportedBlock::made))
        })
    }
}

/// The live block that `pointer` points into, and the offset.
fn block_around(heap: &Heap, caller: Caller, pointer: Address) -> Option<(Made, i64)> {
    let live = heap.blocks.iter().flat_map(LiveMap::iter).filter(|(_, block)| block.freed().is_none());
    let mut offsets = live.map(|(start, block)| (block, pointer.get().wrapping_sub(start.get())));
    if let Some((block, offset)) = offsets.find(|&(block, offset)| offset < block.size) {
        return Some((block.made(), offset as i64));
    }
    let (origin, offset) = caller.ledger.block_around(caller.heap, pointer)?;
    Some((Made::by_ledger(caller.thread, origin), offset as i64))
}
