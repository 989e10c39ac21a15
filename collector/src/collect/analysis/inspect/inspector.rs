//! Joins what the shim says about a block with the tally that the ledger gives it.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::findings::{Findings, InspectionResults};
use super::heap::{Heap, HeapBlock, ThreadMemory};
use super::identity::Identity;
use super::stops::{Paused, Stops};
use super::watcher::Watcher;
use super::writes::WriteCounts;
use crate::collect::analysis::Entry;
use crate::collect::attribute::Books;
use crate::collect::event::inspect::{Inspection, Pause, Progress, SLOT_ADDRESSES, Serial};
use crate::collect::event::mapping::Change;
use crate::collect::event::{Block, Op, ProcessId, ThreadId, Trace};
use crate::collect::ledger::{AccountId, Ledger};
use crate::collect::source::builtin::Step;
use crate::collect::symbolize::Resolver;

/// What a thread has reported last.
#[derive(Default)]
struct Latest {
    allocation: Serial,
    /// A thread reports the time at its start, and before each pause.
    time: Progress,
}

pub struct Inspector {
    /// This run is only to find the holders at the peak, whose moment an earlier run has shown.
    is_for_peak: bool,
    /// Keyed by [`Trace::memory_of`].
    heaps: BTreeMap<ProcessId, Heap>,
    accounts: FxHashMap<AccountId, Findings>,
    threads: FxHashMap<ThreadId, Latest>,
    stops: Stops,
    writes: WriteCounts,
    /// The programs that wait at the end of a test, by the tickets that resume them.
    ending: FxHashMap<u32, ProcessId>,
}

impl Inspector {
    /// In the foreground, SIGUSR1 and Ctrl-C ask for a scan.
    pub fn new(is_for_peak: bool, is_foreground: bool) -> Result<Self> {
        let (heaps, accounts, threads, writes, ending) = Default::default();
        Ok(Self {
            is_for_peak,
            heaps,
            accounts,
            threads,
            writes,
            ending,
            stops: Stops::new(is_for_peak, is_foreground)?,
        })
    }

    /// Makes the scans that are due. Call it when the streams have been read, and again until it rests.
    pub fn attend(&mut self, trace: &Trace, books: &mut Books) -> Step {
        let step = self.stops.attend(trace, books, &self.heaps, &mut self.accounts);
        if let Step::Resume(ticket) = step
            && let Some(memory) = self.ending.remove(&ticket)
            && let Some(heap) = self.heaps.get(&memory)
        {
            self.writes.read_live_originals(memory, heap);
            self.count_verdicts(memory, &books.ledger);
        }
        step
    }

    fn count_verdicts(&mut self, memory: ProcessId, ledger: &Ledger) {
        let peak_of = |account| self.accounts.get(&account).map(|it| (it.peak_number, it.peak_allocation));
        self.writes.count_verdicts(memory, ledger, &peak_of);
    }

    fn heap_of(&mut self, trace: &Trace, ledger: &Ledger, thread: ThreadId) -> Option<&mut Heap> {
        let process = trace.thread(thread).process;
        let heap = self.heaps.get_mut(&trace.memory_of(process))?;
        if heap.process < process {
            heap.hand_over(ledger, process);
        }
        Some(heap)
    }

    /// Has the ledger count an event, and follows its block.
    pub fn count(&mut self, trace: &Trace, books: &mut Books, thread: ThreadId, op: Op) {
        match op {
            Op::AllocAndFree { stack, block } => {
                self.count(trace, books, thread, Op::Alloc { stack, block: Some(block) });
                return self.count(trace, books, thread, Op::Free { stack, address: Some(block.address) });
            }
            Op::Free { address: Some(old), .. } | Op::ReallocStart { old } | Op::ReallocFailed { old } => {
                let heap = self.heap_of(trace, &books.ledger, thread);
                let block = heap.and_then(|heap| heap.keep(&books.ledger, old.get()));
                if let Some(block) = block.filter(|_| !matches!(op, Op::Free { .. })) {
                    block.is_outgrown = matches!(op, Op::ReallocStart { .. });
                }
            }
            _ => {}
        }
        books.count(trace, thread, &[op]);
        if let Op::Alloc { stack, .. } = op
            && books.resolver.class(trace, stack).is_cloning
        {
            self.writes.copies(trace.memory_of(trace.thread(thread).process)).cloned(thread);
        }
        if let Op::Alloc { block: Some(block), .. } | Op::Realloc { block: Some(block), .. } = op {
            self.note_allocation(trace, &books.ledger, thread, block);
        } else if matches!(op, Op::Mapping { mapping, .. } if mapping.change.has_stack() || mapping.change == Change::Touched)
            && let Some(account) = books.attribution.account_of(trace, thread)
        {
            self.findings_after_growth(trace, &books.ledger, thread, account);
        }
    }

    /// The account's findings, now that `thread` has added to its memory and perhaps made a new peak.
    fn findings_after_growth(
        &mut self,
        trace: &Trace,
        ledger: &Ledger,
        thread: ThreadId,
        account: AccountId,
    ) -> Option<&mut Findings> {
        let program_start =
            self.heap_of(trace, ledger, thread).filter(|_| account != AccountId::NOBODY)?.identity.value;
        let latest = self.threads.entry(thread).or_default();
        // A thread that a `LockedAllocator` has introduced again reports no start. It began with its program.
        let start =
            Progress { time: latest.time.time.max(Duration::from_nanos(program_start)), ..latest.time };
        let heap = trace.memory_of(trace.thread(thread).process);
        let findings = self.accounts.entry(account).or_insert_with(|| Findings::new(heap, start));
        if findings.peak_number != ledger.peak_number(account) {
            (findings.peak_number, findings.peak_allocation) =
                (ledger.peak_number(account), latest.allocation);
        }
        Some(findings)
    }

    /// The ledger has just counted `block`.
    fn note_allocation(
        &mut self,
        trace: &Trace,
        ledger: &Ledger,
        thread: ThreadId,
        block: Block,
    ) -> Option<()> {
        let (pointer, heap) = (block.address.get(), self.heap_of(trace, ledger, thread)?);
        let block = heap.join(ledger, pointer, block.size)?;
        let findings = self.findings_after_growth(trace, ledger, thread, ledger.account_of(block.tally?))?;
        findings.live_blocks += 1;
        findings.sites.entry(block.tally?).or_default().is_sampled |= block.is_sampled;
        findings.misses_uses |= block.weight.is_some() && !SLOT_ADDRESSES.contains(&pointer);
        Some(())
    }

    /// Takes one of the shim's reports.
    pub fn take(&mut self, trace: &Trace, ledger: &Ledger, thread: ThreadId, inspection: Inspection) {
        let process = trace.thread(thread).process;
        let memory = trace.memory_of(process);
        match (inspection, self.heap_of(trace, ledger, thread)) {
            (Inspection::Started { address, value }, _) => {
                let identity = Identity { pid: trace.process(process).pid.unwrap_or(0), address, value };
                let watcher = if self.is_for_peak { None } else { Watcher::start(identity) };
                self.heaps.insert(memory, Heap::new(identity, process, watcher));
            }
            (Inspection::Time(time), _) => self.threads.entry(thread).or_default().time = time,
            (Inspection::Mapping(serial), _) => self.threads.entry(thread).or_default().allocation = serial,
            (Inspection::Paused { ticket, reason }, _) => {
                let time = self.threads.entry(thread).or_default().time;
                if matches!(reason, Pause::ThreadEnd | Pause::Exit | Pause::Return) {
                    self.ending.insert(ticket, memory);
                }
                self.stops.paused.push_back(Paused { heap: memory, thread, ticket, reason, time });
            }
            // A forked copy is not inspected.
            (_, None) => {}
            (
                Inspection::Thread { descriptor, stack_top, program_tls, shim_tls: (start, end) },
                Some(heap),
            ) => {
                heap.threads.insert(
                    descriptor,
                    ThreadMemory { id: thread, stack_top, program_tls, shim_tls: start..end },
                );
            }
            (Inspection::Allocated { pointer, size, weight, serial, is_zeroed, is_sampled }, Some(heap)) => {
                let block = HeapBlock {
                    size,
                    tally: None,
                    bytes: 0,
                    weight,
                    is_zeroed,
                    is_sampled,
                    is_outgrown: false,
                };
                heap.insert(pointer, block);
                let moved = heap.stop_moving(thread);
                if let Some((old_pointer, old)) = moved {
                    self.retire(ledger, memory, old_pointer, old, None);
                    self.writes.moved((memory, thread), (old_pointer, old), pointer);
                }
                self.writes.copies(memory).allocated(thread, pointer, size, serial, moved.is_none());
                self.threads.entry(thread).or_default().allocation = serial;
            }
            (Inspection::Moving { pointer }, Some(heap)) => {
                let block = heap.remove(ledger, pointer);
                heap.moving.push((thread, pointer, block));
                self.stops.censuses.note_reallocation(memory, pointer);
            }
            (Inspection::Unmoved, Some(heap)) => {
                heap.stop_moving(thread).into_iter().for_each(|(pointer, block)| heap.insert(pointer, block));
            }
            (Inspection::Copied { pointer, source, is_constant, written }, Some(heap)) => {
                let place = (ledger, heap.process, thread);
                self.writes.copied(memory, place, pointer, (source, is_constant), written);
            }
            (Inspection::CopiedFrom { pointer, written }, Some(heap)) => {
                if let Some(&mut HeapBlock { size, .. }) = heap.keep(ledger, pointer) {
                    self.writes.copies(memory).copied_from(pointer, size, written);
                }
            }
            (Inspection::Freed { pointer, unused, written, equals_source }, Some(heap)) => {
                if let Some(block) = heap.remove(ledger, pointer) {
                    self.retire(ledger, memory, pointer, block, Some(unused).filter(|_| !block.is_outgrown));
                    self.writes.freed((memory, thread), (pointer, block), written, equals_source);
                    self.stops.censuses.note_free(memory, pointer, written);
                    self.count_verdicts(memory, ledger);
                }
            }
        }
    }

    /// A block has been freed with `unused` bytes never written, or a reallocation has replaced it.
    fn retire(
        &mut self,
        ledger: &Ledger,
        heap: ProcessId,
        pointer: u64,
        block: HeapBlock,
        unused: Option<u64>,
    ) {
        stop_following(&mut self.accounts, ledger, &self.heaps[&heap], pointer, block);
        if let Some(tally) = block.tally
            && let Some(findings) = self.accounts.get_mut(&ledger.account_of(tally))
            && findings.end.is_none()
        {
            findings.live_blocks = findings.live_blocks.saturating_sub(1);
            unused.into_iter().for_each(|unused| findings.count_unused(tally, &block, unused));
        }
    }

    /// Gives a profile of the running program the holders that the scans have found so far.
    pub fn add_scans_to(&self, entries: &mut [Entry], trace: &Trace, resolver: &mut Resolver) {
        for entry in entries {
            let scans = self.accounts.get(&entry.account).into_iter().flat_map(|findings| &findings.scans);
            entry.test.snapshots = scans.map(|scan| scan.clone().symbolize(trace, resolver)).collect();
        }
    }

    pub fn finish(self, ledger: &Ledger) -> InspectionResults {
        let Self { heaps, mut accounts, mut writes, stops, .. } = self;
        writes.finish(ledger);
        for heap in heaps.values() {
            heap.blocks(ledger)
                .for_each(|(at, block)| _ = stop_following(&mut accounts, ledger, heap, at, block));
        }
        InspectionResults { heaps, accounts, writes, censuses: stops.censuses.into_tallies() }
    }
}

/// If the use of the block was followed, this moves what the watcher saw of it to its account's findings.
fn stop_following(
    accounts: &mut FxHashMap<AccountId, Findings>,
    ledger: &Ledger,
    heap: &Heap,
    pointer: u64,
    block: HeapBlock,
) -> Option<()> {
    let (weight, mut seen) = (block.weight?, heap.watcher.as_ref()?.seen());
    let (life, tally) = (seen.lives.remove(&pointer)?, block.tally?);
    let findings = accounts.get_mut(&ledger.account_of(tally))?;
    life.spans_a_window().then(|| findings.lives.push((tally, weight.get(), life)))
}
