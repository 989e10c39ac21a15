//! Picks out the frees that may be wrong, so that only those need a stack and a size.
//!
//! Each thread remembers a few of its latest blocks. Another thread may have freed and reused the address
//! since, so this only raises a suspicion, and the collector decides.

use std::cell::Cell;

const SLOTS: usize = 128;
/// A slot holds a block's address above these bits. They hold the low bits of its size, or 0 once it is
/// freed.
const SIZE_BITS: u32 = 16;

thread_local!(static LATEST: [Cell<u64>; SLOTS] = const { [const { Cell::new(0) }; SLOTS] });

#[inline(always)]
fn word(pointer: usize, size: usize) -> u64 {
    (pointer as u64) << SIZE_BITS | size as u16 as u64
}

#[inline(always)]
fn replace(pointer: usize, size: usize) -> u64 {
    LATEST.with(|latest| latest[(pointer >> 4) % SLOTS].replace(word(pointer, size)))
}

#[inline(always)]
pub fn allocated(pointer: usize, size: usize) {
    replace(pointer, size);
}

/// Marks the block as freed, and returns whether it was last seen with another size or already freed.
#[inline(always)]
pub fn is_doubtful_free(pointer: usize, size: usize) -> bool {
    let difference = replace(pointer, 0) ^ word(pointer, size);
    difference != 0 && difference >> SIZE_BITS == 0
}
