//! Freed blocks wait here, oldest first, so that a late write or a second free finds them unused.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

pub const MAX_BLOCKS: usize = 1 << 14;
const MAX_BYTES: usize = 32 << 20;
/// A larger block would push out too many others.
pub const MAX_BLOCK_BYTES: usize = MAX_BYTES / 2;

/// The waiting blocks' addresses, or 0. The thread that swaps one out owns that block.
static RING: [AtomicUsize; MAX_BLOCKS] = [const { AtomicUsize::new(0) }; MAX_BLOCKS];
/// How many have ever been added, and how many of those have certainly left.
static ADDED: AtomicUsize = AtomicUsize::new(0);
static LEFT: AtomicUsize = AtomicUsize::new(0);
static BYTES: AtomicUsize = AtomicUsize::new(0);

/// The block that a few more frees will push out, or 0.
#[inline(always)]
pub fn soon_to_leave() -> usize {
    RING[(ADDED.load(Relaxed) + 2) % MAX_BLOCKS].load(Relaxed)
}

/// `release` is given each block that must leave, and returns the bytes that it was added with.
#[inline(always)]
pub fn add(pointer: usize, bytes: usize, release: impl Fn(usize) -> usize) {
    let number = ADDED.fetch_add(1, Relaxed);
    let swap_out = |number: usize, new| match RING[number % MAX_BLOCKS].swap(new, AcqRel) {
        0 => 0,
        old => release(old),
    };
    let change = bytes.wrapping_sub(swap_out(number, pointer));
    let mut held = BYTES.fetch_add(change, Relaxed).wrapping_add(change);
    // Another thread can take a block's bytes off before its own thread has added them.
    while held as isize > MAX_BYTES as isize {
        LEFT.fetch_max((number + 1).saturating_sub(MAX_BLOCKS), Relaxed);
        let Ok(oldest) = LEFT.fetch_update(AcqRel, Acquire, |left| (left < number).then_some(left + 1))
        else {
            break;
        };
        let released = swap_out(oldest, 0);
        held = BYTES.fetch_sub(released, Relaxed).wrapping_sub(released);
    }
}
