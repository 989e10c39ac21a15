//! The sizes of a thread's latest blocks. A C allocator's `realloc` is not told the old size, and under
//! `--sample` the collector knows few blocks. A wrong guess costs precision, and adds no bias.

use std::cell::Cell;

use crate::tls;

const SLOTS: usize = 256;

/// The low half of an address, and a size.
type Slot = Cell<(u32, u32)>;

tls::zeroed_thread_local!(fn latest() -> [Slot; SLOTS], "alloc_flame_sizes");

/// The address is hashed, because blocks of one size class lie at multiples of it and share their low bits.
#[inline(always)]
fn slot(pointer: usize) -> &'static Slot {
    &latest()[((pointer as u32).wrapping_mul(0x9e37_79b9) >> (u32::BITS - SLOTS.ilog2())) as usize]
}

#[inline(always)]
pub fn remember(pointer: usize, size: usize) {
    slot(pointer).set((pointer as u32, size as u32));
}

#[inline(always)]
pub fn guess(pointer: usize) -> usize {
    let (found, size) = slot(pointer).get();
    if found == pointer as u32 { size as usize } else { 0 }
}
