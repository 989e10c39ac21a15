//! `malloc` and its relatives under `--inspect`.

use std::ptr::null_mut;
use std::sync::OnceLock;

use super::block::{Block, Libc};
use super::pauses::{self, send};
use super::{copies, slots, windows};
use crate::heap::{self, Heap};
use crate::next::{Next, Pointer};
use crate::recorder::wire::inspect::Inspection;
use crate::recorder::wire::mapping::Change;
use crate::tls;

static LIBC: OnceLock<Libc> = OnceLock::new();

/// Puts these functions in the place of libc's. `None` if the allocator is another, whose own
/// records the collector would take for the program's pointers.
pub fn install(next: &mut Next) -> Option<()> {
    let usable_size = next.usable_size.filter(|_| next.bypassed_libc.is_none() && !next.has_other_entries)?;
    LIBC.get_or_init(|| Libc { allocator: heap::stand_in::<Inspected>(next), usable_size });
    Some(())
}

/// An address in libc.
pub fn in_libc() -> u64 {
    LIBC.get().map_or(0, |libc| libc.allocator.free as *const () as u64)
}

/// Has `make` allocate a block, in a slot if its use is to be followed, and reports that block.
#[inline(always)]
fn report_new(size: usize, make: impl FnOnce(&Libc, bool) -> Option<Block>) -> Option<Pointer> {
    let thread = tls::thread();
    let serial = thread.serial.get().next();
    let slots::Choice { weight, is_sampled } = slots::choose(size, serial);
    let Block { pointer, is_zeroed, .. } = make(LIBC.get()?, weight.is_some())?;
    if weight.is_some() {
        windows::note_followed_block();
    }
    let (pointer, size) = (pointer as u64, size as u64);
    if send(Inspection::Allocated { pointer, size, weight, serial, is_zeroed, is_sampled }).is_some() {
        thread.serial.set(serial);
        pauses::note_allocation(serial);
    }
    Some(pointer as Pointer)
}

/// A mapping can make a peak or end one, as an allocator call can.
pub fn before_mapping(change: Change) {
    pauses::pass_gate();
    let serial = tls::thread().serial.get().next();
    if (change.has_stack() || change == Change::Touched) && send(Inspection::Mapping(serial)).is_some() {
        tls::thread().serial.set(serial);
        pauses::note_allocation(serial);
    }
}

/// Makes the pauses that are due before an allocator call.
#[inline(always)]
fn before_call(allocates: bool) {
    pauses::pass_gate();
    windows::count_operation();
    if allocates {
        pauses::before_allocation();
    }
}

struct Inspected;

impl Heap for Inspected {
    fn allocate(size: usize, alignment: usize, is_zeroed: bool) -> Pointer {
        before_call(true);
        let make = |libc: &Libc, in_slot| {
            Block::new(libc, size, alignment, is_zeroed, in_slot)
                .inspect(|&block| copies::note_new(libc, block))
        };
        report_new(size, make).unwrap_or_default()
    }

    unsafe fn resize(old: Pointer, size: usize) -> Pointer {
        before_call(true);
        copies::forget(old.cast());
        send(Inspection::Moving { pointer: old as u64 });
        // SAFETY: `old` is a live block from `malloc`, which the program gives up, as `realloc` requires.
        let moved = report_new(size, |libc, in_slot| unsafe {
            let pointer = old.cast();
            let unlabelled = || Block { pointer, size: (libc.usable_size)(old), is_zeroed: false };
            Block::at(libc, pointer).unwrap_or_else(unlabelled).resize(libc, size, in_slot)
        });
        moved.unwrap_or_else(|| {
            send(Inspection::Unmoved);
            null_mut()
        })
    }

    unsafe fn free(pointer: Pointer) {
        let Some(libc) = LIBC.get() else { return };
        before_call(false);
        // SAFETY: `pointer` is a live block from `malloc`, which the program gives up, as `free` requires.
        unsafe {
            let block = Block::at(libc, pointer.cast());
            let unused = block.map_or(0, |block| block.count_unused());
            let written = block.and_then(|block| block.written());
            let equals_source = block.is_some_and(|block| copies::equals_source(libc, block));
            copies::forget(pointer.cast());
            send(Inspection::Freed { pointer: pointer as u64, unused, written, equals_source });
            block.map_or_else(|| (libc.allocator.free)(pointer), |block| block.free(libc));
        }
    }

    unsafe fn usable_size(pointer: Pointer) -> usize {
        let Some(libc) = LIBC.get() else { return 0 };
        // SAFETY: `pointer` is a live block from `malloc`, as `malloc_usable_size` requires.
        unsafe {
            Block::at(libc, pointer.cast()).map_or_else(|| (libc.usable_size)(pointer), |block| block.size)
        }
    }
}
