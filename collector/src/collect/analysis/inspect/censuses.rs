//! When the heap is read by its types, and how the results reach each account's findings.
//!
//! A test's heap is read in its second run: just before the allocation that makes the peak, and after it. Any
//! other program runs only once, so its heap is read at its end.

use anyhow::Result;
use probe_alloc::wire::written::Written;
use rustc_hash::FxHashMap;

use super::heap::Heap;
use super::scan::{Program, Scanner, Suspects, TypedHeap, UsedBytes};
use crate::collect::attribute::Books;
use crate::collect::event::ProcessId;
use crate::collect::ledger::TallyId;
use crate::profile::Census;

#[derive(Default)]
pub struct Censuses {
    /// Keyed like the inspector's heaps.
    before_peak: FxHashMap<ProcessId, UsedBytes>,
    suspects: FxHashMap<ProcessId, Suspects>,
    by_tally: FxHashMap<TallyId, Census>,
}

impl Censuses {
    pub fn take_before_peak(
        &mut self,
        id: ProcessId,
        scanner: &mut Scanner,
        program: &Program,
        books: &mut Books,
    ) -> Result<()> {
        self.before_peak.insert(id, TypedHeap::read(scanner, program, books)?.used_bytes());
        Ok(())
    }

    pub fn take_at_peak(
        &mut self,
        id: ProcessId,
        scanner: &mut Scanner,
        program: &Program,
        books: &mut Books,
    ) -> Result<()> {
        let earlier = self.before_peak.remove(&id).unwrap_or_default();
        let (counted, suspects) =
            TypedHeap::read(scanner, program, books)?.census(program.trace, books, Some(&earlier));
        self.add(counted);
        self.suspects.insert(id, suspects);
        Ok(())
    }

    pub fn take_at_end(&mut self, scanner: &mut Scanner, program: &Program, books: &mut Books) -> Result<()> {
        let (counted, suspects) =
            TypedHeap::read(scanner, program, books)?.census(program.trace, books, None);
        self.add(counted.into_iter().chain(suspects.judge_as_scanned()));
        Ok(())
    }

    fn add(&mut self, counted: impl IntoIterator<Item = (TallyId, Census)>) {
        counted.into_iter().for_each(|(tally, more)| self.by_tally.entry(tally).or_default().absorb(&more));
    }

    pub fn note_reallocation(&mut self, id: ProcessId, address: u64) {
        self.suspects.get_mut(&id).into_iter().for_each(|suspects| suspects.acquit(address));
    }

    pub fn note_free(&mut self, id: ProcessId, address: u64, last: Option<Written>) {
        let judged = self.suspects.get_mut(&id).and_then(|suspects| suspects.judge(address, last));
        self.add(judged);
    }

    /// The program is about to exit.
    pub fn note_exit(&mut self, id: ProcessId, heap: &Heap) {
        if let Some((suspects, space)) = self.suspects.remove(&id).zip(heap.identity.open().ok()) {
            self.add(suspects.judge_rest(&space));
        }
    }

    pub fn into_tallies(self) -> FxHashMap<TallyId, Census> {
        self.by_tally
    }
}
