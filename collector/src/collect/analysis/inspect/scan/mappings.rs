//! Puts the program's own mappings among the blocks of a scan.
//!
//! A program often keeps only the address of a mapping's start, which may be a guard page or a part that does
//! not count. So each part is a block, a pointer to any part holds the mapping's head, and that holds
//! the others.

use rustc_hash::FxHashMap;

use crate::collect::analysis::inspect::heap::HeapBlock;
use crate::collect::event::ProcessId;
use crate::collect::ledger::Ledger;

#[derive(Clone, Copy)]
pub struct Part {
    /// The start of its mapping's first part that counts.
    pub head: u64,
    pub is_readable: bool,
}

/// The mappings of which something counts.
#[derive(Default)]
pub struct Mappings {
    pub blocks: Vec<(u64, HeapBlock)>,
    /// Keyed by their starts.
    pub parts: FxHashMap<u64, Part>,
    /// The starts of the other parts of each head's mapping.
    pub followers: FxHashMap<u64, Vec<u64>>,
}

impl Mappings {
    pub fn of(ledger: &Ledger, process: ProcessId) -> Self {
        let (mut mappings, mut heads) = (Self::default(), FxHashMap::default());
        for (part, tally) in
            ledger.mapping_parts(process).filter_map(|part| part.tally.map(|tally| (part, tally)))
        {
            heads.entry(part.origin).or_insert((part.addresses.start, tally));
        }
        for part in ledger.mapping_parts(process) {
            let Some(&(head, tally)) = heads.get(&part.origin) else { continue };
            let (start, size) = (part.addresses.start, part.addresses.end - part.addresses.start);
            let (tally, bytes) = part.tally.map_or((tally, 0), |own| (own, size));
            let (weight, is_zeroed, is_sampled, is_outgrown) = Default::default();
            let block =
                HeapBlock { size, tally: Some(tally), bytes, weight, is_zeroed, is_sampled, is_outgrown };
            mappings.blocks.push((start, block));
            mappings.parts.insert(start, Part { head, is_readable: !part.is_closed });
            mappings.followers.entry(head).or_default().extend((start != head).then_some(start));
        }
        mappings
    }
}
