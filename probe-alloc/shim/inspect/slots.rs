//! Blocks whose use is followed. Each is a mapping of its own, so the kernel can say of it alone
//! whether any code or system call has touched it.

use std::num::NonZeroU64;
use std::sync::atomic::Ordering::{AcqRel, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use crate::recorder::arch::Syscall;
use crate::recorder::os::sys;
use crate::recorder::wire::description::mix;
use crate::recorder::wire::inspect::{SLOT_ADDRESSES, SLOT_BYTES, SLOTS, SLOTS_START, Serial};

/// Every block of this size is followed, until slots run short. The size then doubles with each
/// [`SLOTS_PER_DOUBLING`] that are in use.
const FIRST_THRESHOLD: u64 = 4096;
const SLOTS_PER_DOUBLING: usize = 64;
/// A block starts at a varying multiple of this within the first half of its slot, so that a stale pointer to
/// an earlier block seldom leads into it.
const STEP_BYTES: u64 = 64 << 10;
const MAX_BYTES: usize = SLOT_BYTES as usize / 2 - SPARE_BYTES;
/// The room after a block, for code that reads a little too far.
const SPARE_BYTES: usize = 16;

/// What the shim knows of a block. It follows a block from libc, and is kept here for one in a slot.
#[repr(C)]
pub struct Tail {
    /// If the block is a copy: the address that it came from, with its bits inverted. Otherwise 0.
    pub source: AtomicU64,
    /// It is 0 once the block is freed.
    pub label: AtomicU64,
}

static TAILS: [Tail; SLOTS] = [const { Tail { source: AtomicU64::new(0), label: AtomicU64::new(0) } }; SLOTS];
/// The address of each slot's block, until a copy is made from it, and then 0. Its bits are inverted, so that a
/// scan does not take it for a pointer.
static UNCOPIED: [AtomicUsize; SLOTS] = [const { AtomicUsize::new(0) }; SLOTS];
static USED: AtomicUsize = AtomicUsize::new(0);
static TAKEN: AtomicU64 = AtomicU64::new(0);

pub struct Choice {
    pub weight: Option<NonZeroU64>,
    pub is_sampled: bool,
}

/// A block under the threshold is followed with a chance in proportion to its size, and then stands
/// for as many bytes as the threshold.
pub fn choose(size: usize, serial: Serial) -> Choice {
    let threshold = FIRST_THRESHOLD << (USED.load(Relaxed).min(SLOTS) / SLOTS_PER_DOUBLING);
    let is_chosen = mix(mix(0, serial.0), 0) & (threshold - 1) < size as u64;
    let weight = NonZeroU64::new(threshold.max(size as u64)).filter(|_| is_chosen);
    Choice { weight, is_sampled: (size as u64) < threshold }
}

#[inline(always)]
fn slot_of(pointer: *const u8) -> Option<usize> {
    SLOT_ADDRESSES.contains(&(pointer as u64)).then(|| ((pointer as u64 - SLOTS_START) / SLOT_BYTES) as usize)
}

/// The tail of the block around `pointer`, if that is in a slot.
#[inline(always)]
pub fn tail_of(pointer: *const u8) -> Option<&'static Tail> {
    TAILS.get(slot_of(pointer)?)
}

/// The start of the block around `pointer`, the first time that this is asked since it was mapped or resized.
pub fn first_copy_from(pointer: *const u8) -> Option<*mut u8> {
    Some(UNCOPIED.get(slot_of(pointer)?)?.swap(0, Relaxed))
        .filter(|&start| start != 0)
        .map(|start| !start as *mut u8)
}

/// Maps a zeroed block in a slot. `None` if no slot or address is free, or the block is too large.
pub fn map(size: usize, alignment: usize, has_small_pages: bool) -> Option<*mut u8> {
    const MAP_FIXED_NOREPLACE: usize = 0x10_0000;
    (size <= MAX_BYTES && alignment as u64 <= STEP_BYTES).then_some(())?;
    let is_taken = |Tail { label, .. }: &Tail| {
        label.load(Relaxed) == 0 && label.compare_exchange(0, u64::MAX, AcqRel, Relaxed).is_ok()
    };
    let slot = TAILS.iter().position(is_taken)?;
    let offset = TAKEN.fetch_add(STEP_BYTES, Relaxed) % (SLOT_BYTES / 2);
    let (wanted, length) = ((SLOTS_START + slot as u64 * SLOT_BYTES + offset) as usize, size + SPARE_BYTES);
    // SAFETY: this flag never replaces a mapping. A kernel too old to know it may choose another address,
    // and that mapping is removed before anything has used it.
    unsafe {
        let mapped = sys::map_at(wanted, length, sys::PROT_READ_WRITE, MAP_FIXED_NOREPLACE);
        let Some(block) = mapped.filter(|at| at.as_ptr() as usize == wanted) else {
            mapped.inspect(|&elsewhere| sys::unmap(elsewhere, length));
            TAILS[slot].label.store(0, Release);
            return None;
        };
        if has_small_pages {
            sys::advise(block, length, sys::Advice::NoHugePages);
        }
    }
    USED.fetch_add(1, Relaxed);
    UNCOPIED[slot].store(!wanted, Relaxed);
    Some(wanted as *mut u8)
}

/// Resizes a block in place. Returns false if that fails, and the block is then as it was.
///
/// # Safety
/// `pointer` is a block of `old_size` bytes in a slot.
pub unsafe fn resize(pointer: *mut u8, old_size: usize, size: usize) -> bool {
    slot_of(pointer).into_iter().for_each(|slot| UNCOPIED[slot].store(!(pointer as usize), Relaxed));
    let lengths = [old_size, size].map(|size| size.saturating_add(SPARE_BYTES));
    // SAFETY: the range is the block's own mapping, and without flags `mremap` does not move it.
    size <= MAX_BYTES
        && unsafe { sys::call(Syscall::MREMAP, [pointer as usize, lengths[0], lengths[1], 0]) }.is_ok()
}

/// # Safety
/// `pointer` is a block of `size` bytes in a slot, which nothing uses any more.
pub unsafe fn unmap(pointer: *mut u8, size: usize) {
    // SAFETY: the range is the block's own mapping, which nothing uses any more.
    let _ = unsafe { sys::call(Syscall::MUNMAP, [pointer as usize, size + SPARE_BYTES]) };
    USED.fetch_sub(1, Relaxed);
    tail_of(pointer).into_iter().for_each(|tail| tail.label.store(0, Release));
}
