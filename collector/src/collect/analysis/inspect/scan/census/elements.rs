//! The values in a block, and the bytes that they are read from.

use std::sync::Arc;

use probe_alloc::wire::written::MAX_TYPED_BYTES;

use crate::collect::analysis::inspect::scan::contents::{Blocks, Reader};
use crate::collect::analysis::inspect::scan::graph::Node;
use crate::collect::symbolize::layout::{Container, Enum, Layout, Variant};

/// The type of a block.
#[derive(Clone)]
pub struct Elements {
    pub container: Container,
    pub layout: Arc<Layout>,
}

impl Elements {
    /// The offset of each element that a block of this size has room for.
    pub fn offsets(&self, block_bytes: usize) -> impl Iterator<Item = u64> + use<> {
        let bytes = self.layout.bytes;
        let (first, count) = self.container.slots(block_bytes as u64, bytes).unwrap_or_default();
        (0..count).map(move |index| first + index * bytes)
    }
}

pub struct Memory<'a> {
    pub blocks: Blocks,
    reader: Reader<'a>,
}

impl<'a> Memory<'a> {
    pub fn new(blocks: Blocks, reader: Reader<'a>) -> Self {
        Self { blocks, reader }
    }

    /// Fills `bytes` with a whole block. Returns false if it is too large or cannot be read.
    pub fn read(&mut self, node: Node, bytes: &mut Vec<u8>) -> bool {
        let size = self.blocks.list[node as usize].1.size;
        bytes.clear();
        if size <= MAX_TYPED_BYTES {
            self.reader.read_pieces(&self.blocks, node as usize, |piece| bytes.extend_from_slice(piece));
        }
        bytes.len() as u64 == size
    }
}

/// The number of up to eight bytes at an offset.
pub fn number_at(bytes: &[u8], offset: u64, length: u64) -> Option<u64> {
    let mut word = [0; 8];
    let found = bytes.get(offset as usize..offset.checked_add(length)? as usize)?;
    word.get_mut(..found.len())?.copy_from_slice(found);
    Some(u64::from_le_bytes(word))
}

/// The variant of the value at an offset. `None` if those bytes are not a value of the enum.
pub fn variant_at<'e>(enum_: &'e Enum, bytes: &[u8], offset: u64) -> Option<&'e Variant> {
    let tag = number_at(bytes, offset.checked_add(enum_.tag.0)?, enum_.tag.1)?;
    let with = |tag| enum_.variants.iter().find(|variant| variant.tag == tag);
    with(Some(tag)).or_else(|| with(None))
}
