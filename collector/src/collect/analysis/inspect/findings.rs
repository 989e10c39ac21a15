//! What inspection has found out about each account, and how that enters a profile.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::heap::{Heap, HeapBlock};
use super::windows::{Life, Scale};
use super::writes::WriteCounts;
use crate::collect::analysis::Entry;
use crate::collect::event::inspect::{Progress, Serial};
use crate::collect::event::{ProcessId, RawStack, Trace};
use crate::collect::ledger::{AccountId, TallyId};
use crate::collect::symbolize::Resolver;
use crate::collect::symbolize::layout::{Container, number_bytes};
use crate::profile::{Census, Inspected, Mapped, Metric, Moment, NoteKind, Site, Snapshot, Test};
use crate::support::procfs;

const NOT_SCANNED: &str = "it was killed or ran another program, so its heap was not scanned then";
const FOREIGN_BLOCKS: &str = "its allocator does not pass each call on to libc's malloc";
const ONLY_HEAP: &str = "it follows the use of the allocator's blocks alone";
const NOT_INSPECTED: &str = "it is a forked copy, is linked statically, or does not use libc's malloc";

/// A snapshot whose places are yet to be symbolized.
#[derive(Clone)]
pub struct Scanned {
    pub snapshot: Snapshot,
    /// Each has a stack, and whether it maps memory.
    pub places: Vec<(RawStack, bool)>,
}

impl Scanned {
    pub fn symbolize(self, trace: &Trace, resolver: &mut Resolver) -> Snapshot {
        let place = |(stack, is_mapped)| Site {
            type_: if is_mapped { Some(Mapped::TYPE.into()) } else { resolver.type_of(trace, stack) },
            stack: resolver.stack(trace, stack, &[]).id,
            ..Site::default()
        };
        Snapshot { places: self.places.into_iter().map(place).collect(), ..self.snapshot }
    }
}

/// What has been found out about one account.
pub struct Findings {
    pub heap: ProcessId,
    pub sites: FxHashMap<TallyId, Inspected>,
    pub live_blocks: u64,
    pub start: Progress,
    /// When the scan at its end was made. Nothing is counted after that.
    pub end: Option<Progress>,
    /// Why a scan failed.
    pub obstacle: Option<String>,
    pub scans: Vec<Scanned>,
    /// Each followed block that lived long enough to count, with the number of bytes that it stands for.
    pub lives: Vec<(TallyId, u64, Life)>,
    /// A block was picked to be followed, but got no mapping of its own, so its use went unseen.
    pub misses_uses: bool,
    /// The ledger's number for the account's latest peak, and the allocation that made it.
    pub peak_number: u64,
    pub peak_allocation: Serial,
}

impl Findings {
    pub fn new(heap: ProcessId, start: Progress) -> Self {
        let (sites, live_blocks, end, obstacle, scans, lives, misses_uses, peak_number, peak_allocation) =
            Default::default();
        Self {
            heap,
            sites,
            live_blocks,
            start,
            end,
            obstacle,
            scans,
            lives,
            misses_uses,
            peak_number,
            peak_allocation,
        }
    }

    /// Counts a block at its final size.
    pub fn count_unused(&mut self, tally: TallyId, block: &HeapBlock, unused: u64) {
        let (site, unused) = (self.sites.entry(tally).or_default(), unused.min(block.size));
        site.unused = site.unused.saturating_add(unused.min(block.bytes));
        (site.room, site.most_used) = (site.room.max(block.size), site.most_used.max(block.size - unused));
        site.counts_zeros |= block.is_zeroed && unused > 0;
    }

    /// Adds lag, drag and void to the sites, if they can be known.
    fn count_uses(&mut self, heap: &Heap, test: &Test, tallies: &[TallyId]) -> Option<()> {
        let ends = &heap.watcher.as_ref().filter(|_| !self.misses_uses)?.seen().ends;
        let scale = Scale::new(ends, self.start..self.end.or(ends.last().map(|end| end.at))?)?;
        let plain =
            test.sites.iter().zip(tallies).filter(|(site, _)| site.type_.as_deref().is_some_and(is_plain));
        let plain = FxHashSet::from_iter(plain.map(|(_, tally)| tally));
        for (tally, weight, life) in &self.lives {
            let (site, shares) =
                (self.sites.entry(*tally).or_default(), scale.shares(life, !plain.contains(tally)));
            let [held, lag, drag, void] =
                [shares.held, shares.lag, shares.drag, shares.void].map(|it| (it * *weight as f64) as u64);
            site.absorb(&Inspected { held, lag, drag, void, ..Inspected::default() });
        }
        Some(())
    }

    /// `tallies` are those of the test's sites.
    fn add_to(
        mut self,
        test: &mut Test,
        tallies: &[TallyId],
        heap: &Heap,
        symbolize: impl FnMut(Scanned) -> Snapshot,
    ) {
        if heap.has_foreign_blocks {
            return explain(test, "figures", FOREIGN_BLOCKS);
        }
        if test.maps_memory() {
            explain(test, "`unused`, `lag`, `drag` or `void` of its mappings", ONLY_HEAP);
        }
        test.coverage.uses = self.count_uses(heap, test, tallies).is_some();
        if !procfs::marks_touched_pages() {
            explain(
                test,
                "`lag`, `drag` or `void`",
                "this kernel has no /proc/PID/clear_refs, which shows the uses",
            );
        }
        test.snapshots = self.scans.into_iter().map(symbolize).collect();
        let is_scanned = test.snapshots.iter().any(|snapshot| snapshot.at == Moment::End);
        if !is_scanned && test.value(Metric::Leaked) == Some(0) {
            test.snapshots.push(Snapshot::empty(Moment::End));
        } else if !is_scanned {
            let cause = self.obstacle.as_deref().unwrap_or(NOT_SCANNED);
            explain(test, "`unused`, `unreachable` or holders at its end", cause);
        }
        test.coverage.contents = is_scanned || test.value(Metric::Leaked) == Some(0);
        for (site, tally) in test.sites.iter_mut().zip(tallies) {
            site.inspected = self.sites.remove(tally).map(|found| {
                let unreachable = found.unreachable.min(site.leaked);
                Box::new(Inspected {
                    unreachable,
                    is_sampled: found.is_sampled && test.coverage.uses,
                    ..found
                })
            });
        }
    }
}

/// All that is left of an inspection once the recording has ended.
pub struct InspectionResults {
    pub(super) heaps: BTreeMap<ProcessId, Heap>,
    pub(super) accounts: FxHashMap<AccountId, Findings>,
    pub(super) writes: WriteCounts,
    pub(super) censuses: FxHashMap<TallyId, Census>,
}

impl InspectionResults {
    pub fn add_to(mut self, entries: &mut [Entry], trace: &Trace, resolver: &mut Resolver) {
        for Entry { test, account, tallies, peak_allocation, .. } in entries {
            match self.accounts.remove(account) {
                _ if !test.coverage.calls => {}
                Some(findings) => {
                    *peak_allocation = Some(findings.peak_allocation);
                    let heap = &self.heaps[&findings.heap];
                    for (site, &tally) in
                        test.sites.iter_mut().zip(&*tallies).filter(|_| !heap.has_foreign_blocks)
                    {
                        self.writes.add_to(site, tally, findings.peak_number, trace, resolver);
                    }
                    findings.add_to(test, tallies, heap, |scan| scan.symbolize(trace, resolver));
                    for (site, tally) in test.sites.iter_mut().zip(tallies) {
                        site.census = self.censuses.remove(tally).map(Box::new);
                    }
                }
                // The test made no block, so each figure is 0.
                None if test.value(Metric::Bytes) == Some(0) => {
                    (test.coverage.contents, test.coverage.uses) = (true, true);
                    test.snapshots = vec![Snapshot::empty(Moment::End)];
                }
                None => explain(test, "figures", NOT_INSPECTED),
            }
        }
    }
}

/// Whether the type is text or a list of numbers, which dropping does not read.
fn is_plain(type_: &str) -> bool {
    Container::of(type_).is_some_and(|(container, element)| {
        matches!(container, Container::Vector | Container::Ring | Container::Boxed)
            && number_bytes(&element).is_some()
    })
}

fn explain(test: &mut Test, lack: &str, cause: &str) {
    test.notes.push(NoteKind::NotInspected.saying(format!("--inspect has no {lack}: {cause}.")));
}
