//! Blocks that lie against a page which can be read but not written, so that the bad write faults.
//!
//! ```text
//!   for an overrun    |     zone | block | zone (read-only)      |
//!   for an underrun   | (read-only) zone | block | zone          |
//! ```
//!
//! Once such a block is freed, all its pages are read-only. Addresses are never used twice.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::block::Block;
use crate::pages::{PROT_NONE, PROT_READ, PROT_READ_WRITE, page_bytes, protect};
use crate::recorder::os::elf::Elf;
use crate::recorder::os::sys::{self, MAP_FIXED, MAP_NORESERVE};
use crate::recorder::transport::connection;
use crate::recorder::wire::guard::{SiteKey, ZONE_BYTES};
use crate::recorder::workspace;
use crate::tls;

const REGION_BYTES: usize = 1 << 40;
/// Each block takes three of the 65,530 mappings that a process may have. Further blocks go unprotected.
const MAX_BLOCKS: usize = 1 << 14;
/// The least that a protected block counts for in the quarantine, which leaves most of `MAX_BLOCKS` to live
/// ones.
pub const QUARANTINE_BYTES: usize = 16 << 10;

/// The region's start, or 0 if no stack is to be protected.
static START: AtomicUsize = AtomicUsize::new(0);
static USED_BYTES: AtomicUsize = AtomicUsize::new(0);
static BLOCKS: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Start,
    End,
}

fn keys() -> impl Iterator<Item = SiteKey> {
    let words = connection::current().into_iter().flat_map(|shared| &shared.header.protected);
    words.map(|word| SiteKey(word.load(Relaxed))).take_while(|key| key.0 != 0)
}

pub fn prepare() {
    if keys().next().is_some() {
        // SAFETY: `MAP_FIXED` is not among the flags.
        let region = unsafe { sys::map_at(0, REGION_BYTES, PROT_NONE, MAP_NORESERVE) };
        START.store(region.map_or(0, |region| region.as_ptr() as usize), Relaxed);
    }
}

#[inline(always)]
pub fn is_asked_for() -> bool {
    START.load(Relaxed) != 0
}

/// Which side of a block to protect, if the collector has asked that for the calling stack.
#[cold]
pub fn wanted() -> Option<Side> {
    let own = Elf::own()?;
    let is_wanted = |addresses: &[u64], side: Side| {
        let outside =
            addresses.iter().rev().copied().skip_while(|&address| own.segment_at(address).is_some());
        let key = SiteKey::new(outside, side == Side::Start);
        keys().any(|wanted| wanted == key)
    };
    workspace::with_stack(tls::thread(), |stack| {
        [Side::End, Side::Start].into_iter().find(|&side| is_wanted(stack.addresses, side))
    })?
}

fn with_zones(block: Block) -> Range<usize> {
    block.pointer - ZONE_BYTES..block.pointer + block.size + ZONE_BYTES
}

/// Finds `block` zeroed pages in the region, writes its zones, and protects one side.
#[cold]
pub fn place(block: Block, align: usize, side: Side) -> Option<Block> {
    let page = page_bytes();
    let inner_bytes = block.size.next_multiple_of(page);
    (align <= page && BLOCKS.load(Relaxed) < MAX_BLOCKS).then_some(())?;
    let offset = USED_BYTES.fetch_update(Relaxed, Relaxed, |used| {
        Some(used + inner_bytes + 2 * page).filter(|&used| used <= REGION_BYTES)
    });
    let inner = START.load(Relaxed) + offset.ok()? + page;
    let end = inner + inner_bytes;
    let pointer = if side == Side::Start { inner } else { (end - block.size) / align * align };
    let block = Block { pointer, is_protected: true, ..block };
    // SAFETY: these pages are new, and the zones are in them.
    unsafe {
        protect(inner - page..end + page, PROT_READ_WRITE)?;
        block.write_zones();
        protect(if side == Side::Start { inner - page..inner } else { end..end + page }, PROT_READ);
    }
    BLOCKS.fetch_add(1, Relaxed);
    Some(block)
}

/// # Safety
/// The block must have come from [`place`], and the program must have freed it.
pub unsafe fn seal(block: Block) {
    // SAFETY: the pages hold only this freed block, and a write to them is a fault that the shim handles.
    unsafe { protect(with_zones(block), PROT_READ) };
}

/// # Safety
/// The block must have come from [`place`], and nothing may read or write it any more.
pub unsafe fn release(block: Block) {
    let page = page_bytes();
    let start = block.pointer / page * page - page;
    let length = block.size.next_multiple_of(page) + 2 * page;
    // SAFETY: these are the pages that `place` took for the block, and nothing reads them any more.
    unsafe { sys::map_at(start, length, PROT_NONE, MAP_NORESERVE | MAP_FIXED) };
    BLOCKS.fetch_sub(1, Relaxed);
}

/// If the address is on a protected page, lets the write that faulted there go ahead.
pub fn lift(address: usize) -> Option<()> {
    let start = Some(START.load(Relaxed)).filter(|&start| start != 0)?;
    (address.wrapping_sub(start) < USED_BYTES.load(Relaxed)).then_some(())?;
    // SAFETY: the page is in the shim's own region, and only gains access.
    unsafe { protect(address..address + 1, PROT_READ_WRITE) }
}
