//! Reading a stopped program's memory, and finding the block that an address lies in.

use std::ops::Range;

use anyhow::Result;

use super::graph::Node;
use crate::collect::analysis::inspect::heap::HeapBlock;
use crate::collect::event::inspect::SLOT_ADDRESSES;
use crate::support::procfs::AddressSpace;
use probe_alloc::wire::pattern::{MIN_PAGED_BYTES, Page, Unused};

/// The most bytes that are read at once. It is a multiple of any page size.
const PIECE_BYTES: u64 = 1 << 20;
/// Blocks that lie no further apart are read together.
const MAX_GAP_BYTES: u64 = 4096;
/// The index has the address of one block in this many, so that it stays in the processor's caches.
const STRIDE: usize = 32;

pub struct Blocks {
    /// Sorted by address.
    pub list: Vec<(u64, HeapBlock)>,
    starts: Vec<u64>,
    index: Vec<u64>,
    extent: Range<u64>,
}

impl Blocks {
    pub fn new(mut list: Vec<(u64, HeapBlock)>) -> Self {
        list.sort_unstable_by_key(|&(start, _)| start);
        let starts: Vec<u64> = list.iter().map(|&(start, _)| start).collect();
        let end = list.last().map_or(0, |(start, block)| start.saturating_add(block.size).saturating_add(1));
        let extent = starts.first().copied().unwrap_or(0)..end;
        Self { index: starts.iter().copied().step_by(STRIDE).collect(), list, starts, extent }
    }

    pub fn addresses(&self, node: usize) -> Range<u64> {
        let (start, block) = &self.list[node];
        *start..start.saturating_add(block.size)
    }

    /// The block that `address` is in.
    pub fn at(&self, address: u64) -> Option<Node> {
        self.held_by(address).filter(|&node| self.addresses(node as usize).contains(&address))
    }

    /// The block that a pointer with this value holds. A pointer into the middle counts, since a `HashMap` has
    /// no other. So does one just past the end, which is all that a drained `BytesMut` has.
    #[inline]
    pub fn held_by(&self, address: u64) -> Option<Node> {
        self.extent.contains(&address).then_some(())?;
        let from = (self.index.partition_point(|&start| start <= address) - 1) * STRIDE;
        let near = &self.starts[from..self.starts.len().min(from + STRIDE)];
        let node = from + near.partition_point(|&start| start <= address) - 1;
        (address <= self.addresses(node).end).then_some(node as Node)
    }

    /// The offset and value of each word that may point into a block.
    pub fn addresses_in(&self, bytes: &[u8]) -> impl Iterator<Item = (u64, u64)> {
        let words = bytes.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word));
        (0..).step_by(8).zip(words).filter(|(_, word)| self.extent.contains(word))
    }
}

pub struct Reader<'a> {
    space: &'a AddressSpace,
    buffer: Vec<u8>,
    /// The addresses whose bytes the buffer has.
    held: Range<u64>,
    page_bytes: u64,
}

impl<'a> Reader<'a> {
    pub fn new(space: &'a AddressSpace) -> Self {
        let page_bytes = rustix::param::page_size() as u64;
        Self { space, buffer: vec![0; PIECE_BYTES as usize], held: 0..0, page_bytes }
    }

    /// The readable bytes of `wanted`, which spans at most [`PIECE_BYTES`]. To save system calls, this
    /// reads ahead as far as the address that `ahead` gives.
    fn bytes(&mut self, wanted: Range<u64>, ahead: impl FnOnce() -> u64) -> &[u8] {
        if wanted.start < self.held.start || wanted.end > self.held.end {
            let length = (ahead().max(wanted.end) - wanted.start).min(PIECE_BYTES) as usize;
            let read = self.space.read(wanted.start, &mut self.buffer[..length]);
            self.held = wanted.start..wanted.start + read as u64;
        }
        let [start, end] =
            [wanted.start, wanted.end.min(self.held.end)].map(|at| (at - self.held.start) as usize);
        &self.buffer[start..end]
    }

    /// Visits each page from an aligned address on, with its addresses and, unless it is untouched or
    /// `skips` says so, its bytes.
    pub fn read_pages(
        &mut self,
        addresses: Range<u64>,
        skips: impl Fn(&Range<u64>) -> bool,
        mut visit: impl FnMut(Page, Range<u64>, &[u8]),
    ) -> Result<()> {
        let size = self.page_bytes;
        for piece in addresses.clone().step_by(PIECE_BYTES as usize) {
            let length = (addresses.end - piece).min(PIECE_BYTES);
            let count = length.div_ceil(size) as usize;
            let states = match self.space.has_page_map() {
                true => {
                    Vec::from_iter(self.space.page_words(piece / size, count)?.into_iter().map(Page::decode))
                }
                false => vec![Page::Shared; count],
            };
            let is_touched = |state: &&Page| **state != Page::Untouched;
            for (index, state) in states.iter().enumerate() {
                let start = piece + index as u64 * size;
                let page = start..addresses.end.min(start + size);
                let ahead = || start + states[index..].iter().take_while(is_touched).count() as u64 * size;
                let bytes =
                    if is_touched(&state) && !skips(&page) { self.bytes(page.clone(), ahead) } else { &[] };
                visit(*state, page, bytes);
            }
        }
        Ok(())
    }

    /// Visits a block's bytes in order, but perhaps not its untouched pages. Returns how many were never
    /// written, if that is asked for.
    pub fn read_block(
        &mut self,
        blocks: &Blocks,
        node: usize,
        counts_unused: bool,
        mut visit: impl FnMut(&[u8]),
    ) -> Result<Option<u64>> {
        let (addresses, block) = (blocks.addresses(node), &blocks.list[node].1);
        let mut unused = counts_unused.then(|| Unused::new(block.is_zeroed));
        if block.is_zeroed
            && block.size >= MIN_PAGED_BYTES as u64
            && SLOT_ADDRESSES.contains(&addresses.start)
        {
            let visit_page = |page, at: Range<u64>, bytes: &[u8]| {
                unused.iter_mut().for_each(|it| it.add_page(page, (at.end - at.start) as usize, || bytes));
                visit(bytes);
            };
            self.read_pages(addresses, |_| false, visit_page)?;
            return Ok(unused.map(Unused::finish));
        }
        self.read_pieces(blocks, node, |bytes| {
            unused.iter_mut().for_each(|unused| unused.add(bytes));
            visit(bytes);
        });
        Ok(unused.map(Unused::finish))
    }

    /// Visits all of a block's bytes in order, as far as they can be read.
    pub fn read_pieces(&mut self, blocks: &Blocks, node: usize, mut visit: impl FnMut(&[u8])) {
        let addresses = blocks.addresses(node);
        for start in addresses.clone().step_by(PIECE_BYTES as usize) {
            let ahead = || {
                let later = (node + 1..blocks.list.len()).map(|node| blocks.addresses(node));
                let mut end = addresses.end;
                for next in later.take_while(|next| next.end.saturating_sub(start) <= PIECE_BYTES) {
                    if next.start.saturating_sub(end) > MAX_GAP_BYTES {
                        break;
                    }
                    end = next.end;
                }
                end
            };
            let bytes = self.bytes(start..addresses.end.min(start.saturating_add(PIECE_BYTES)), ahead);
            if bytes.is_empty() {
                break;
            }
            visit(bytes);
        }
    }
}
