//! Reads the live blocks by their types, to find spare room, equal contents and enums of small variants.
//!
//! Each block's `elements` have a type, by the stack that allocated it. The vectors and slices in those are
//! the `owners` of other blocks, and say how much of them is in use. The `enums` in them are counted by variant.
//! One moment cannot show that room stays spare or that contents stay equal, so such blocks are `suspects`
//! until the program frees them.

mod elements;
mod enums;
mod owners;
mod suspects;

use std::sync::Arc;

use anyhow::Result;
use probe_alloc::wire::written::Written;
use rustc_hash::FxHashMap;

use super::contents::{Blocks, Reader};
use super::graph::Node;
use super::holders::place_of;
use super::{Program, Scanner};
use crate::collect::attribute::Books;
use crate::collect::event::Trace;
use crate::collect::ledger::TallyId;
use crate::collect::symbolize::Binary;
use crate::collect::symbolize::layout::{Container, Layout};
use crate::profile::{Census, Frame, Origin, SlackCause};
use elements::{Elements, Memory};
use owners::{Owner, Owners};
use suspects::{Room, Suspect};
pub use suspects::{Suspects, UsedBytes};

/// The live blocks, with the type and the owner of each.
pub struct TypedHeap<'a> {
    memory: Memory<'a>,
    /// What each block holds, by its stack.
    allocated_as: Vec<Option<Elements>>,
    owners: Owners,
    binary: Option<Arc<Binary>>,
}

impl<'a> TypedHeap<'a> {
    pub fn read(scanner: &mut Scanner, program: &Program<'a>, books: &mut Books) -> Result<Self> {
        let blocks = Blocks::new(program.heap.blocks(&books.ledger).collect());
        let mut reader = Reader::new(program.space);
        let roots = scanner.roots(program, &blocks, &mut reader)?.addresses;
        let mut by_tally = FxHashMap::default();
        let mut elements_of = |tally: TallyId| {
            let find = || books.resolver.layout_of(program.trace, books.ledger.stack_of(tally));
            by_tally.entry(tally).or_insert_with(find).clone()
        };
        let allocated_as = Vec::from_iter(blocks.list.iter().map(|(_, block)| {
            let (container, layout) = elements_of(block.tally?)?;
            Some(Elements { container, layout })
        }));
        let binary = books.resolver.program(program.trace, program.heap.process);
        let mut memory = Memory::new(blocks, reader);
        let owners = Owners::find(&mut memory, &allocated_as, binary.as_deref(), &roots, program.space);
        Ok(Self { memory, allocated_as, owners, binary })
    }

    pub fn used_bytes(&self) -> UsedBytes {
        self.owners
            .all()
            .map(|(node, owner)| (self.memory.blocks.list[node as usize].0, owner.used))
            .collect()
    }

    /// Counts each tally's blocks and enums, and lists the blocks that may be wasteful. `earlier` says how much
    /// of each block was in use just before the peak. Without it, this moment stands for both.
    pub fn census(
        mut self,
        trace: &Trace,
        books: &mut Books,
        earlier: Option<&UsedBytes>,
    ) -> (FxHashMap<TallyId, Census>, Suspects) {
        let (mut censuses, mut suspects) = (FxHashMap::<TallyId, Census>::default(), Suspects::default());
        let (mut lines, mut line_numbers, mut bytes) =
            (FxHashMap::default(), FxHashMap::default(), Vec::new());
        for node in 0..self.memory.blocks.list.len() as Node {
            let (address, block) = self.memory.blocks.list[node as usize];
            let (owner, allocated_as) = (self.owners.of(node), self.allocated_as[node as usize].as_ref());
            let elements = owner.and_then(|owner| owner.elements.as_ref()).or(allocated_as);
            let (Some(tally), Some(elements)) = (block.tally, elements) else { continue };
            if !self.memory.read(node, &mut bytes) {
                continue;
            }
            let census = censuses.entry(tally).or_default();
            (census.blocks, census.bytes) = (census.blocks + 1, census.bytes + block.size);
            let (written, used) = (Written::of(&bytes), owner.map(|owner| owner.used));
            let filled = used.filter(|&used| used > 0 && elements.container == Container::Vector);
            // A zeroed block has no pattern, so only its owner can tell where its values end.
            if filled.is_some() || !block.is_zeroed {
                enums::count(elements, &bytes, filled.unwrap_or(written.length), &mut census.enums);
            }

            let contents = shareable(elements, &bytes[..filled.unwrap_or(written.length) as usize]);
            let cause = owner.map(|it| self.cause(it, allocated_as, trace, books)).unwrap_or_default();
            // With any other cause, the line that allocated the block did not choose what it holds now.
            let contents = contents.filter(|_| used != Some(0) && cause == SlackCause::Capacity);
            let contents = contents.map(|contents| {
                let line = *lines.entry(tally).or_insert_with(|| {
                    let next = line_numbers.len();
                    *line_numbers.entry(place_of(trace, books, books.ledger.stack_of(tally))).or_insert(next)
                });
                (line, Written::of(contents).hash)
            });
            let has_room = elements.container == Container::Vector || owner.is_some_and(|it| it.is_sliced);
            let room = (has_room && used != Some(block.size)).then(|| {
                Box::new(Room {
                    element_bytes: elements.layout.bytes,
                    used,
                    used_earlier: earlier.map_or(used, |earlier| earlier.get(&address).copied()),
                    field: owner.and_then(|owner| owner.field.clone()),
                    cause,
                })
            });
            let is_immutable = elements.container == Container::Counted;
            if room.is_some() || contents.is_some() {
                suspects
                    .add(address, Suspect { tally, size: block.size, written, room, contents, is_immutable });
            }
        }
        (censuses, suspects)
    }

    fn cause(
        &self,
        owner: &Owner,
        allocated_as: Option<&Elements>,
        trace: &Trace,
        books: &mut Books,
    ) -> SlackCause {
        if owner.is_sliced {
            // A buffer gets its reference count when it is first sliced.
            let tally = owner.counter.and_then(|node| self.memory.blocks.list[node as usize].1.tally);
            return SlackCause::Sliced(tally.and_then(|tally| users_frame(trace, books, tally)));
        }
        let layouts: Option<(&Layout, &Layout)> =
            allocated_as.zip(owner.elements.as_ref()).map(|(from, to)| (&*from.layout, &*to.layout));
        match layouts.filter(|(from, to)| from.bytes > to.bytes) {
            Some((from, to)) => {
                SlackCause::Collected(self.binary.as_ref().and_then(|it| it.collect_between(from, to)))
            }
            None => SlackCause::Capacity,
        }
    }
}

/// The bytes by which a block is compared with others. `None` if one block could not stand in for another:
/// it is a table, has a cell, or is a buffer of zeros.
fn shareable<'b>(elements: &Elements, written: &'b [u8]) -> Option<&'b [u8]> {
    let contents = match elements.container {
        Container::Vector | Container::Boxed => written,
        Container::Counted => written.get(Container::COUNTS_BYTES as usize..)?,
        Container::Ring | Container::Table | Container::TreeNode => return None,
    };
    (!elements.layout.has_cell && contents.iter().any(|&byte| byte != 0)).then_some(contents)
}

/// The innermost frame of the user's code on a tally's stack.
fn users_frame(trace: &Trace, books: &mut Books, tally: TallyId) -> Option<Frame> {
    let stack = books.resolver.stack(trace, books.ledger.stack_of(tally), &[]).id;
    let stacks = &books.resolver.stacks;
    let frames = stacks.frame_ids(stack).into_iter().map(|id| stacks.frame(id));
    frames
        .take_while(|it| it.origin != Origin::Allocator)
        .filter(|it| it.origin == Origin::User)
        .last()
        .cloned()
}
