//! Each thread's own storage in a process that the shim was attached to.
//!
//! The loader does not know of an attached shim, so that has no thread-locals. Each thread gets a page
//! instead, which is found by the address of libc's descriptor of the thread. libc gives that address to a
//! later thread, so a page is never freed.

use std::cell::{Cell, UnsafeCell};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};

use crate::recorder::arch;
use crate::recorder::os::sys::{self, Advice};

const PLACES: usize = 1 << 16;
/// A thread that finds no place within this many is not recorded.
const MOST_PROBES: usize = 256;
pub const LOCALS_BYTES: usize = 4080;

/// All zeros is a block that no thread has used.
#[repr(C, align(16))]
pub struct Block {
    /// The shim's thread-locals, at the offsets that the linker has given them. They must come first.
    pub locals: UnsafeCell<[u8; LOCALS_BYTES]>,
    /// The kernel's id of the thread that last used the block.
    pub tid: Cell<u32>,
    /// The thread may be using the recording's memory.
    pub is_inside: AtomicBool,
}

#[repr(C)]
struct Place {
    descriptor: AtomicU64,
    block: AtomicPtr<Block>,
}

static TABLE: [Place; PLACES] =
    [const { Place { descriptor: AtomicU64::new(0), block: AtomicPtr::new(null_mut()) } }; PLACES];

#[inline(always)]
fn first_place(descriptor: u64) -> usize {
    (descriptor.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - PLACES.ilog2())) as usize
}

#[inline(always)]
fn places(descriptor: u64) -> impl Iterator<Item = &'static Place> {
    let first = first_place(descriptor);
    (first..first + MOST_PROBES).map(|index| &TABLE[index % PLACES])
}

/// The calling thread's block, if it has one.
#[inline(always)]
pub fn own() -> Option<&'static Block> {
    let descriptor = arch::thread_pointer();
    let mut taken = places(descriptor).map(|place| (place.descriptor.load(Relaxed), place));
    let (owner, place) = taken.find(|&(owner, _)| owner == descriptor || owner == 0)?;
    // SAFETY: the pointer is null or points to a block, which is never unmapped.
    unsafe { place.block.load(Relaxed).as_ref() }.filter(|_| owner != 0)
}

/// The calling thread's block. `None` if there is no room for one.
#[inline(always)]
pub fn own_or_new() -> Option<&'static Block> {
    own().or_else(add)
}

#[cold]
fn add() -> Option<&'static Block> {
    let descriptor = arch::thread_pointer();
    let takes = |place: &&Place| {
        let owner = place.descriptor.compare_exchange(0, descriptor, AcqRel, Acquire);
        owner.err().is_none_or(|owner| owner == descriptor)
    };
    sys::map_once(&places(descriptor).find(takes)?.block, size_of::<Block>(), Advice::NoHugePages)?;
    own()
}

/// The start of the calling thread's thread-locals. This is [`own`] in a form whose result the compiler can reuse.
///
/// # Safety
/// [`own_or_new`] must have returned a block on this thread.
#[cfg(attached)]
#[inline(always)]
pub unsafe fn own_locals() -> u64 {
    let descriptor = arch::thread_pointer();
    let block;
    // SAFETY: the thread has a place in the table, which ends the loop, and that place never changes again.
    unsafe {
        std::arch::asm!(
            "2: and {offset}, {mask}",
            "add {offset}, 16",
            "cmp [{table} + {offset} - 16], {descriptor}",
            "jne 2b",
            "mov {offset}, [{table} + {offset} - 8]",
            offset = inout(reg) first_place(descriptor) * size_of::<Place>() => block,
            mask = const size_of::<[Place; PLACES]>() - 1,
            table = in(reg) TABLE.as_ptr(),
            descriptor = in(reg) descriptor,
            options(pure, nomem, nostack),
        );
    }
    block
}

/// The blocks of all threads, also of those that have ended.
pub fn all() -> impl Iterator<Item = &'static Block> {
    // SAFETY: each pointer is null or points to a block, which is never unmapped.
    TABLE.iter().filter_map(|place| unsafe { place.block.load(Acquire).as_ref() })
}
