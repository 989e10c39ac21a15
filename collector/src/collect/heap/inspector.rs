//! Joins what the shim says about a block with the tally that the ledger gives it.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::Purpose;
use super::blocks::{Caller, Heap, Live, ThreadMemory};
use super::findings::{self, Findings, NOT_INSPECTED};
use super::identity::Identity;
use super::watcher::Watcher;
use crate::collect::event::inspect::{Inspection, Pause, SLOT_ADDRESSES, Serial};
use crate::collect::event::{Block, Event, Op, ProcessId, Sink, ThreadId, Trace};
use crate::collect::ledger::{AccountId, TallyId};
use crate::collect::{Collected, Collector};
use crate::profile::{Moment, Snapshot, Source};

/// `pvalloc` rounds a size up to a page.
const MAX_PAGE_BYTES: u64 = 64 << 10;

/// A thread that waits to be resumed.
pub struct Paused {
    pub heap: Option<usize>,
    pub thread: ThreadId,
    pub ticket: u32,
    pub reason: Pause,
    pub time: Duration,
}

pub struct Inspector<'a> {
    pub collector: Collector<'a>,
    pub purpose: Purpose,
    pub heaps: Vec<Heap>,
    pub accounts: FxHashMap<AccountId, Findings>,
    pub paused: VecDeque<Paused>,
    heap_ids: FxHashMap<ProcessId, Option<usize>>,
    callers: FxHashMap<ThreadId, Caller>,
}

impl Sink for Inspector<'_> {
    fn event(&mut self, trace: &Trace, Event { thread, op }: Event) -> Result<()> {
        if let Op::AllocAndFree { stack, block } = op {
            let ops =
                [Op::Alloc { stack, block: Some(block) }, Op::Free { stack, address: Some(block.address) }];
            return self.events(trace, thread, &ops);
        }
        self.collector.events(trace, thread, &[op])?;
        let Some(heap) = self.heap_of(trace, thread) else { return Ok(()) };
        match op {
            Op::Alloc { block: Some(block), .. } | Op::Realloc { block: Some(block), .. } => {
                self.attach(heap, thread, block);
            }
            Op::ReallocStart { old } | Op::ReallocFailed { old } => {
                let block = self.heaps[heap].blocks.get_mut(&old.get());
                block.into_iter().for_each(|it| it.is_outgrown = matches!(op, Op::ReallocStart { .. }));
            }
            _ => {}
        }
        Ok(())
    }

    /// A profile meanwhile has the holders of the scans so far.
    fn caught_up(&mut self, trace: &Trace, time: Duration) {
        self.collector.look(trace, time, |test, account, resolver| {
            let scans = self.accounts.get(&account).into_iter().flat_map(|findings| &findings.scans);
            test.snapshots = scans.map(|scan| scan.clone().symbolize(trace, resolver)).collect();
        });
    }

    fn inspection(&mut self, trace: &Trace, thread: ThreadId, inspection: Inspection) {
        let heap = self.heap_of(trace, thread);
        match (inspection, heap) {
            (Inspection::Started { address, value }, _) => self.start_heap(trace, thread, address, value),
            (Inspection::Time(time), _) => self.callers.entry(thread).or_default().time = time,
            (Inspection::Paused { ticket, reason }, _) => {
                let time = self.callers.entry(thread).or_default().time;
                self.paused.push_back(Paused { heap, thread, ticket, reason, time });
            }
            (_, None) => {}
            (
                Inspection::Thread { descriptor, stack_top, program_tls, shim_tls: (start, end) },
                Some(heap),
            ) => {
                let memory = ThreadMemory { id: thread, stack_top, program_tls, shim_tls: start..end };
                self.heaps[heap].threads.insert(descriptor, memory);
            }
            (Inspection::Allocated { pointer, size, weight, serial, is_zeroed, is_sampled }, Some(heap)) => {
                if let Some((old_pointer, old)) = self.heaps[heap].stop_moving(thread) {
                    self.retire(heap, old_pointer, old, None);
                }
                self.callers.entry(thread).or_default().serial = serial;
                let block =
                    Live { size, tally: None, bytes: 0, weight, is_zeroed, is_sampled, is_outgrown: false };
                self.heaps[heap].blocks.insert(pointer, block);
            }
            (Inspection::Moving { pointer }, Some(heap)) => {
                let Heap { blocks, moving, .. } = &mut self.heaps[heap];
                moving.push((thread, pointer, blocks.remove(&pointer)));
            }
            (Inspection::Unmoved, Some(heap)) => {
                let old = self.heaps[heap].stop_moving(thread);
                self.heaps[heap].blocks.extend(old);
            }
            (Inspection::Freed { pointer, unused }, Some(heap)) => {
                if let Some(block) = self.heaps[heap].blocks.remove(&pointer) {
                    self.retire(heap, pointer, block, Some(unused).filter(|_| !block.is_outgrown));
                }
            }
        }
    }
}

impl<'a> Inspector<'a> {
    pub fn new(collector: Collector<'a>, purpose: Purpose) -> Self {
        let (heaps, accounts, paused, heap_ids, callers) = Default::default();
        Self { collector, purpose, heaps, accounts, paused, heap_ids, callers }
    }

    fn start_heap(&mut self, trace: &Trace, thread: ThreadId, address: u64, value: u64) {
        let process = trace.thread(thread).process;
        let identity = Identity { pid: trace.process(process).pid.unwrap_or(0), address, value };
        let watcher = (self.purpose == Purpose::Figures).then(|| Watcher::start(identity)).flatten();
        self.heap_ids.insert(process, Some(self.heaps.len()));
        self.heaps.push(Heap::new(identity, process, watcher));
    }

    fn heap_of(&mut self, trace: &Trace, thread: ThreadId) -> Option<usize> {
        let process = trace.thread(thread).process;
        *self.heap_ids.entry(process).or_insert_with(|| {
            let pid = trace.process(process).pid.filter(|_| !trace.process(process).is_fork)?;
            let at = self.heaps.iter().rposition(|heap| heap.identity.pid == pid)?;
            trace.process(self.heaps[at].process).is_superseded.then(|| self.heaps[at].process = process)?;
            Some(at)
        })
    }

    /// The ledger has just counted the block.
    fn attach(&mut self, heap_id: usize, thread: ThreadId, Block { address, size }: Block) {
        let (heap, ledger) = (&mut self.heaps[heap_id], &mut self.collector.ledger);
        let is_it = |it: &&mut Live| {
            it.size == size || it.size.is_multiple_of(4096) && it.size.abs_diff(size) < MAX_PAGE_BYTES
        };
        let Some(block) = heap.blocks.get_mut(&address.get()).filter(is_it) else {
            return heap.has_foreign_blocks = true;
        };
        let Some((tally, bytes)) = ledger.holder_of(heap.process, address) else { return };
        (block.tally, block.bytes) = (Some(tally), bytes);
        let account = ledger.account_of(tally);
        if account == AccountId::NOBODY {
            return;
        }
        let caller = self.callers.entry(thread).or_default();
        // A thread that a `LockedAllocator` has introduced again began with its program.
        let start = caller.time.max(Duration::from_nanos(heap.identity.value));
        let findings = self.accounts.entry(account).or_insert_with(|| Findings::new(heap_id, start));
        findings.live_blocks += 1;
        findings.sites.entry(tally).or_default().is_sampled |= block.is_sampled;
        findings.misses_uses |= block.weight.is_some() && !SLOT_ADDRESSES.contains(&address.get());
        if findings.peak.0 != ledger.peak_number(account) {
            findings.peak = (ledger.peak_number(account), caller.serial);
        }
    }

    /// A block has been freed, with `unused` bytes, or has become another by a reallocation.
    fn retire(&mut self, heap: usize, pointer: u64, block: Live, unused: Option<u64>) {
        self.stop_following(heap, pointer, block);
        if let Some((tally, findings)) = self.open_findings(block) {
            findings.live_blocks = findings.live_blocks.saturating_sub(1);
            unused.into_iter().for_each(|unused| findings.count_unused(tally, &block, unused));
        }
    }

    fn open_findings(&mut self, block: Live) -> Option<(TallyId, &mut Findings)> {
        let findings = self.accounts.get_mut(&self.collector.ledger.account_of(block.tally?))?;
        findings.end.is_none().then_some((block.tally?, findings))
    }

    fn stop_following(&mut self, heap: usize, pointer: u64, block: Live) -> Option<()> {
        let (weight, mut seen) = (block.weight?, self.heaps[heap].watcher.as_ref()?.seen());
        let (life, tally) = (seen.lives.remove(&pointer)?, block.tally?);
        let findings = self.accounts.get_mut(&self.collector.ledger.account_of(tally))?;
        life.may_count(&seen.ends, findings.start).then(|| findings.lives.push((tally, weight.get(), life)))
    }

    /// Also returns, for each entry, the allocation that made its peak.
    pub fn finish(mut self, trace: &Trace) -> (Collected, Vec<Option<Serial>>) {
        for heap in 0..self.heaps.len() {
            for (pointer, block) in std::mem::take(&mut self.heaps[heap].blocks) {
                self.stop_following(heap, pointer, block);
            }
        }
        let Self { collector, heaps, mut accounts, .. } = self;
        let tallies: FxHashMap<_, _> = accounts
            .keys()
            .map(|&account| (account, collector.ledger.tallies_of(account).to_vec()))
            .collect();
        let mut peaks = Vec::new();
        let collected = collector.finish_with(trace, Source::Builtin, |test, account, resolver| {
            let findings = accounts.remove(&account);
            peaks.push(findings.as_ref().map(|findings| findings.peak.1));
            match findings {
                _ if !test.coverage.calls => {}
                Some(findings) => {
                    let heap = &heaps[findings.heap];
                    findings.add_to(test, &tallies[&account], heap, |scan| scan.symbolize(trace, resolver));
                }
                // It has no block, so each figure is 0.
                None if test.totals().bytes == Some(0) => {
                    (test.coverage.contents, test.coverage.uses) = (true, true);
                    test.snapshots = vec![Snapshot::empty(Moment::End)];
                }
                None => findings::explain(test, "figures", NOT_INSPECTED),
            }
        });
        (collected, peaks)
    }
}
