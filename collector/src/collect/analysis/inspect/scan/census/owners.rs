//! How much of each block is in use, by the vector or the slices that point to it.
//!
//! A vector is believed only if it points to the start of a block of exactly its capacity. So it can also be
//! recognized in memory of no known type, such as a stack. A move leaves an old copy of a vector behind, and
//! the longest of them counts, so that an error can only hide spare room.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::elements::{Elements, Memory, number_at, variant_at};
use crate::collect::analysis::inspect::scan::contents::Blocks;
use crate::collect::analysis::inspect::scan::graph::Node;
use crate::collect::symbolize::Binary;
use crate::collect::symbolize::layout::{Container, Layout, Part, Shape, TypeEntry};
use crate::support::procfs::AddressSpace;

/// A block whose type only its owner tells is read in the next round. This many rounds are made.
const MAX_ROUNDS: usize = 8;

#[derive(Default)]
pub struct Owner {
    /// The bytes in use. Of slices, each counts, as it would if it were copied out.
    pub used: u64,
    /// The block's type as its owner has it, which may not be the one that it was allocated with.
    pub elements: Option<Elements>,
    pub field: Option<Arc<str>>,
    pub is_sliced: bool,
    /// The block with the reference count of the slices.
    pub counter: Option<Node>,
}

#[derive(Default)]
pub struct Owners {
    by_block: FxHashMap<Node, Owner>,
    /// The address of the pointer in each slice that was found by its type.
    slice_pointers: FxHashSet<u64>,
    layouts: FxHashMap<TypeEntry, Option<Arc<Layout>>>,
}

/// The block that is being read.
struct Holder<'a> {
    blocks: &'a Blocks,
    binary: Option<&'a Binary>,
    address: u64,
    bytes: &'a [u8],
}

/// The block of a vector with these three words, and how many bytes of it are in use.
fn buffer(blocks: &Blocks, [capacity, pointer, length]: [u64; 3], element_bytes: u64) -> Option<(Node, u64)> {
    let node = blocks.at(pointer).filter(|_| length <= capacity)?;
    let addresses = blocks.addresses(node as usize);
    let is_its =
        addresses.start == pointer && capacity.checked_mul(element_bytes) == Some(addresses.end - pointer);
    is_its.then(|| (node, length * element_bytes))
}

impl Owners {
    /// `roots` are the addresses of the pointers outside the heap.
    pub fn find(
        memory: &mut Memory,
        allocated_as: &[Option<Elements>],
        binary: Option<&Binary>,
        roots: &[u64],
        space: &AddressSpace,
    ) -> Self {
        let mut owners = Self::default();
        owners.read_typed(memory, allocated_as, binary);
        let counters = FxHashSet::from_iter(owners.by_block.values().filter_map(|owner| owner.counter));
        let mut bytes = Vec::new();
        for node in (0..allocated_as.len() as Node).filter(|node| !counters.contains(node)) {
            memory.read(node, &mut bytes);
            let start = memory.blocks.list[node as usize].0;
            for (offset, pointer) in memory.blocks.addresses_in(&bytes) {
                let words = [offset.checked_sub(8), Some(offset + 8)].map(|at| number_at(&bytes, at?, 8));
                owners.note_untyped(&memory.blocks, allocated_as, start + offset, pointer, words);
            }
        }
        for &address in roots {
            let [before, pointer, after] = [address - 8, address, address + 8].map(|at| space.word_at(at));
            owners.note_untyped(&memory.blocks, allocated_as, address, pointer.unwrap_or(0), [before, after]);
        }
        owners
    }

    pub fn of(&self, node: Node) -> Option<&Owner> {
        self.by_block.get(&node)
    }

    pub fn all(&self) -> impl Iterator<Item = (Node, &Owner)> {
        self.by_block.iter().map(|(&node, owner)| (node, owner))
    }

    fn read_typed(
        &mut self,
        memory: &mut Memory,
        allocated_as: &[Option<Elements>],
        binary: Option<&Binary>,
    ) {
        let mut waiting =
            Vec::from_iter((0..).zip(allocated_as).filter_map(|(at, it)| Some((at, it.clone()?))));
        let mut bytes = Vec::new();
        for _ in 0..MAX_ROUNDS {
            let mut typed = Vec::new();
            for (node, elements) in waiting.drain(..).filter(|(_, it)| !it.layout.parts.is_empty()) {
                memory.read(node, &mut bytes);
                let (blocks, address) = (&memory.blocks, memory.blocks.list[node as usize].0);
                let holder = Holder { blocks, binary, address, bytes: &bytes };
                for offset in elements.offsets(bytes.len()) {
                    self.visit(&holder, &elements.layout.parts, offset, None, &mut typed);
                }
            }
            typed.sort_unstable_by_key(|&(node, _)| node);
            waiting.extend(typed.into_iter().filter(|(node, elements)| {
                allocated_as[*node as usize].as_ref().is_none_or(|it| it.layout.name != elements.layout.name)
            }));
        }
    }

    /// Notes the vectors and slices among the parts. Each block that gets its type from one is added to `typed`.
    fn visit(
        &mut self,
        holder: &Holder,
        parts: &[Part],
        start: u64,
        outer_field: Option<&Arc<str>>,
        typed: &mut Vec<(Node, Elements)>,
    ) {
        for Part { offset, field, shape } in parts {
            let (offset, field) = (start.saturating_add(*offset), field.as_ref().or(outer_field));
            let word = |at: u64| number_at(holder.bytes, offset.saturating_add(at), 8).unwrap_or(0);
            match *shape {
                Shape::Vector { capacity, pointer, length, element, element_bytes } => {
                    let words = [capacity, pointer, length].map(word);
                    let Some((node, used)) = buffer(holder.blocks, words, element_bytes) else { continue };
                    let owner = self.by_block.entry(node).or_default();
                    if owner.is_sliced {
                        continue;
                    }
                    (owner.used, owner.field) = (owner.used.max(used), owner.field.take().or(field.cloned()));
                    let layout =
                        self.layouts.entry(element).or_insert_with(|| holder.binary?.layout_at(element));
                    if let (None, Some(layout)) = (&owner.elements, layout.clone()) {
                        let elements =
                            owner.elements.insert(Elements { container: Container::Vector, layout });
                        typed.push((node, elements.clone()));
                    }
                }
                Shape::Slice { pointer, length, owner: counter } => {
                    let Some(node) = holder.blocks.at(word(pointer)) else { continue };
                    let owner = self.by_block.entry(node).or_default();
                    if !owner.is_sliced {
                        let counter = holder.blocks.at(word(counter)).filter(|&counter| counter != node);
                        *owner =
                            Owner { field: field.cloned(), is_sliced: true, counter, ..Owner::default() };
                    }
                    if self.slice_pointers.insert(holder.address + offset + pointer) {
                        owner.add_slice(holder.blocks, node, word(length));
                    }
                }
                Shape::Enum(ref enum_) => {
                    let parts = variant_at(enum_, holder.bytes, offset).map_or(&[][..], |it| &it.parts);
                    self.visit(holder, parts, offset, field, typed);
                }
                Shape::Array { ref element, count } => {
                    (0..count).for_each(|at| {
                        self.visit(holder, &element.parts, offset + at * element.bytes, field, typed)
                    });
                }
                Shape::Uninit(ref value) => self.visit(holder, &value.parts, offset, field, typed),
            }
        }
    }

    /// Takes any pointer with the words around it. rustc puts a vector's capacity before its pointer, and the
    /// length of a vector or slice after it.
    fn note_untyped(
        &mut self,
        blocks: &Blocks,
        allocated_as: &[Option<Elements>],
        address: u64,
        pointer: u64,
        [before, after]: [Option<u64>; 2],
    ) -> Option<()> {
        let node = blocks.at(pointer)?;
        if let Some(owner) = self.by_block.get_mut(&node).filter(|owner| owner.is_sliced) {
            let length = after.filter(|&length| length > 0).unwrap_or(u64::MAX);
            return (!self.slice_pointers.contains(&address)).then(|| owner.add_slice(blocks, node, length));
        }
        // A copy from before the block got another type says nothing about it now.
        let elements =
            self.of(node).and_then(|it| it.elements.as_ref()).or(allocated_as[node as usize].as_ref());
        let element_bytes = elements.filter(|it| it.container == Container::Vector)?.layout.bytes;
        let (_, used) = buffer(blocks, [before?, pointer, after?], element_bytes)?;
        let owner = self.by_block.entry(node).or_default();
        owner.used = owner.used.max(used);
        Some(())
    }
}

impl Owner {
    fn add_slice(&mut self, blocks: &Blocks, node: Node, length: u64) {
        self.used = self.used.saturating_add(length).min(blocks.list[node as usize].1.size);
    }
}
