//! Counts, for the tally that first allocated each block, how far the block was written and whether it was a
//! needless copy.

use std::collections::BTreeMap;
use std::sync::Arc;

use probe_alloc::wire::written::Written;
use rustc_hash::{FxHashMap, FxHashSet};

use super::copies::{Copies, Verdict};
use super::heap::{Heap, HeapBlock};
use crate::collect::event::inspect::Serial;
use crate::collect::event::{Address, ProcessId, RawStack, ThreadId, Trace};
use crate::collect::ledger::{AccountId, Ledger, TallyId};
use crate::collect::symbolize::Resolver;
use crate::collect::symbolize::layout::{Part, Shape};
use crate::profile::{Counted, Element, Frame, InUse, Origin, Original, Site, Writes};
use crate::support::toolchain::stdlib;

/// With this many blocks of equal contents, a tally is checked for an inlined copy of a string literal.
const LEAST_EQUAL_BLOCKS: u64 = 4;
const MAX_SOURCE_BYTES: u64 = 16 << 20;

/// What is known of one tally's blocks.
#[derive(Default)]
struct Figures {
    /// It is known once the recording has ended.
    stack: Option<RawStack>,
    writes: Writes,
    /// The addresses of the constants that it has copied.
    constants: FxHashSet<u64>,
    /// How many of its copies came from the blocks of each stack.
    originals: FxHashMap<RawStack, u64>,
    /// The ledger's number for the peak that `replacing_at_peak` belongs to.
    peak_number: u64,
    /// The contents of its first full block, and how many have had them.
    equal: Option<(Written, Counted)>,
}

#[derive(Default)]
struct Program {
    copies: Copies,
    /// The first tally of each block that has been reallocated, and how often that happened.
    moved: FxHashMap<u64, (TallyId, u64)>,
}

/// The ledger's number for an account's latest peak, and the allocation that made it.
pub type PeakOf<'a> = &'a dyn Fn(AccountId) -> Option<(u64, Serial)>;

#[derive(Default)]
pub struct WriteCounts {
    programs: BTreeMap<ProcessId, Program>,
    tallies: FxHashMap<TallyId, Figures>,
    /// By the name of the list's type.
    elements: FxHashMap<Arc<str>, Option<Element>>,
}

impl WriteCounts {
    pub fn copies(&mut self, memory: ProcessId) -> &mut Copies {
        &mut self.programs.entry(memory).or_default().copies
    }

    /// A reallocation has moved `old` from `old_pointer` to `pointer`.
    pub fn moved(
        &mut self,
        (memory, thread): (ProcessId, ThreadId),
        (old_pointer, old): (u64, HeapBlock),
        pointer: u64,
    ) {
        let Program { copies, moved } = self.programs.entry(memory).or_default();
        copies.ended(thread, (old_pointer, old.size), None, false);
        if let Some((first, steps)) = moved.remove(&old_pointer).or(old.tally.map(|tally| (tally, 0))) {
            moved.insert(pointer, (first, steps + 1));
        }
    }

    /// A `memcpy` from `source` has filled the block at `pointer`.
    pub fn copied(
        &mut self,
        memory: ProcessId,
        place @ (ledger, process, _): (&Ledger, ProcessId, ThreadId),
        pointer: u64,
        source: (u64, bool),
        written: Written,
    ) -> Option<()> {
        let block = ledger.block_at(process, Address::new(pointer)?)?;
        self.copies(memory).copied(place, block, source, written)?;
        self.tallies.entry(block.tally).or_default().writes.copies.traced += 1;
        Some(())
    }

    pub fn freed(
        &mut self,
        (memory, thread): (ProcessId, ThreadId),
        (pointer, block): (u64, HeapBlock),
        written: Option<Written>,
        equals_source: bool,
    ) -> Option<()> {
        let Program { copies, moved } = self.programs.entry(memory).or_default();
        let (written, first) = (written.filter(|_| !block.is_outgrown), moved.remove(&pointer));
        copies.ended(thread, (pointer, block.size), written, equals_source);
        let ((tally, reallocations), written) = (first.or(block.tally.map(|tally| (tally, 0)))?, written?);
        // The program may have read a zeroed block's zeros, or written more of them.
        let length = if block.is_zeroed { block.size } else { written.length };
        let (counted, Figures { writes, equal, .. }) =
            (Counted::one(block.size), self.tallies.entry(tally).or_default());
        if length == 0 && reallocations == 0 {
            writes.unwritten.add(counted);
        }
        if length <= InUse::MAX_BYTES {
            writes.add_in_use(InUse { length, counted, reallocations });
        }
        if written.length == block.size && reallocations == 0 {
            let (first, count) = equal.get_or_insert((written, Counted::default()));
            (*first == written).then(|| count.add(counted));
        }
        Some(())
    }

    /// Call it while the program waits at a test's end, after the last look at which blocks were used.
    pub fn read_live_originals(&mut self, memory: ProcessId, heap: &Heap) {
        self.copies(memory).judge_followed(|pointer, size| {
            let mut bytes = vec![0; size.try_into().ok()?];
            (heap.identity.open().ok()?.read(pointer, &mut bytes) == bytes.len()).then(|| Written::of(&bytes))
        });
    }

    /// Counts the verdicts that the program's latest events have led to.
    pub fn count_verdicts(&mut self, memory: ProcessId, ledger: &Ledger, peak_of: PeakOf) {
        let Some(program) = self.programs.get_mut(&memory) else { return };
        for (tally, verdict) in program.copies.verdicts.drain(..) {
            let Figures { writes: Writes { copies, .. }, constants, originals, peak_number, .. } =
                self.tallies.entry(tally).or_default();
            let mut count_original =
                |tally, blocks| *originals.entry(ledger.stack_of(tally)).or_default() += blocks;
            match verdict {
                Verdict::Replacing { bytes, original, allocations } => {
                    copies.replacing.add(Counted::one(bytes));
                    count_original(original, 1);
                    let peak =
                        peak_of(ledger.account_of(tally)).filter(|(_, at)| allocations.contains(&at.0));
                    if let Some((number, _)) = peak {
                        let is_same_peak = std::mem::replace(peak_number, number) == number;
                        copies.replacing_at_peak =
                            bytes + if is_same_peak { copies.replacing_at_peak } else { 0 };
                    }
                }
                Verdict::Outlived { copies: more, original } => {
                    copies.outlived.add(more);
                    count_original(original, more.blocks);
                }
                Verdict::Constant { bytes, address } => {
                    copies.constant.add(Counted::one(bytes));
                    copies.constants += u64::from(constants.insert(address));
                }
                Verdict::Cloned { bytes } => copies.clones.add(Counted::one(bytes)),
                Verdict::Reordered => copies.reordered += 1,
            }
        }
    }

    /// Takes from the ledger what [`Self::add_to`] needs.
    pub fn finish(&mut self, ledger: &Ledger) {
        self.programs.clear();
        self.tallies.iter_mut().for_each(|(&tally, figures)| figures.stack = Some(ledger.stack_of(tally)));
    }

    /// Gives a site the figures of its tally. `peak_number` is that of its account's last peak.
    pub fn add_to(
        &mut self,
        site: &mut Site,
        tally: TallyId,
        peak_number: u64,
        trace: &Trace,
        resolver: &mut Resolver,
    ) {
        let Some(Figures { mut writes, originals, equal, stack, peak_number: own_peak, .. }) =
            self.tallies.remove(&tally)
        else {
            return;
        };
        let copies = &mut writes.copies;
        if own_peak != peak_number {
            copies.replacing_at_peak = 0;
        }
        copies.original = originals.into_iter().max_by_key(|&(stack, copies)| (copies, stack.0)).and_then(
            |(stack, copies)| {
                let stack = resolver.stack(trace, stack, &[]).id;
                let mut frames = resolver.stacks.outwards(stack).map(|id| resolver.stacks.frame(id));
                let Frame { file, line, .. } = frames.find(|frame| frame.origin == Origin::User)?;
                Some(Original { copies, file: file.clone()?, line: (*line)? })
            },
        );
        if let Some((written, equal)) = equal.filter(|(_, equal)| equal.blocks >= LEAST_EQUAL_BLOCKS)
            && copies.traced == 0
            && is_inlined_literal(site, written, resolver) == Some(true)
        {
            (copies.traced, copies.constant, copies.constants) = (equal.blocks, equal, 1);
        }
        // `vec![a, b]` allocates a boxed array.
        if let Some(list) = site.type_.as_ref().filter(|it| it.starts_with("Vec<") || it.starts_with("Box<["))
        {
            writes.element = *self.elements.entry(Arc::clone(list)).or_insert_with(|| {
                let (_, layout) = resolver.layout_of(trace, stack?)?;
                Some(Element {
                    bytes: layout.bytes,
                    is_recursive: has_vector_of(&layout.parts, layout.bytes),
                })
            });
        }
        site.writes = (writes != Writes::default()).then(|| Box::new(writes));
    }
}

/// Whether a value with these parts has, in itself, a vector whose elements have so many `bytes`.
fn has_vector_of(parts: &[Part], bytes: u64) -> bool {
    parts.iter().any(|part| match &part.shape {
        Shape::Vector { element_bytes, .. } => *element_bytes == bytes,
        Shape::Enum(enum_) => enum_.variants.iter().any(|variant| has_vector_of(&variant.parts, bytes)),
        Shape::Array { element, .. } | Shape::Uninit(element) => has_vector_of(&element.parts, bytes),
        Shape::Slice { .. } => false,
    })
}

/// An optimised build copies a short constant without a call to `memcpy`. This says whether the site copies a
/// slice, and its blocks ended with the contents of a string literal in the site's file.
fn is_inlined_literal(site: &Site, written: Written, resolver: &Resolver) -> Option<bool> {
    let mut frames = resolver.stacks.outwards(site.stack).map(|id| resolver.stacks.frame(id));
    frames
        .find(|frame| stdlib::copies_a_value(&frame.function) || frame.origin == Origin::User)
        .filter(|it| it.origin == Origin::Std)?;
    let path =
        resolver.source_paths.get(frames.find(|frame| frame.origin == Origin::User)?.file.as_ref()?)?;
    path.metadata().ok().filter(|it| it.is_file() && it.len() <= MAX_SOURCE_BYTES)?;
    let source = std::fs::read(path).ok()?;
    Some(
        source
            .split(|&byte| byte == b'"')
            .any(|text| text.len() as u64 == written.length && Written::of(text) == written),
    )
}
