//! `malloc` and its relatives under `--inspect`. Each has libc's contract.

use std::ffi::c_int;
use std::ptr::null_mut;
use std::sync::OnceLock;

use super::block::{Block, Libc, USUAL_ALIGNMENT};
use super::pauses::{self, send};
use super::slots;
use crate::next::{Allocator, Next, Pointer};
use crate::recorder::os::sys::{self, Auxiliary};
use crate::recorder::wire::inspect::Inspection;
use crate::tls;

static LIBC: OnceLock<Libc> = OnceLock::new();

/// Puts these functions in the place of libc's. `None` if the allocator is another, whose own
/// records the collector would take for the program's pointers.
pub fn install(next: &mut Next) -> Option<()> {
    let real_usable_size = next.usable_size.filter(|_| next.bypassed_libc.is_none())?;
    let real = std::mem::replace(&mut next.allocator, Allocator { malloc, calloc, realloc, free, memalign });
    LIBC.get_or_init(|| Libc { allocator: real, usable_size: real_usable_size });
    (next.posix_memalign, next.aligned_alloc) = (posix_memalign, memalign);
    next.valloc = Some(valloc);
    next.pvalloc = Some(pvalloc);
    next.usable_size = Some(usable_size);
    Some(())
}

/// An address in libc.
pub fn in_libc() -> u64 {
    LIBC.get().map_or(0, |libc| libc.allocator.free as *const () as u64)
}

/// Makes a block, in a slot if `make` is told so, and reports it.
#[inline(always)]
fn report_new(size: usize, make: impl FnOnce(&Libc, bool) -> Option<Block>) -> Option<Pointer> {
    let thread = tls::thread();
    let serial = thread.serial.get().next();
    let slots::Choice { weight, is_sampled } = slots::choose(size, serial);
    let Block { pointer, is_zeroed, .. } = make(LIBC.get()?, weight.is_some())?;
    let (pointer, size) = (pointer as u64, size as u64);
    if send(Inspection::Allocated { pointer, size, weight, serial, is_zeroed, is_sampled }).is_some() {
        thread.serial.set(serial);
        pauses::note_allocation(serial);
    }
    Some(pointer as Pointer)
}

fn allocate(size: usize, alignment: usize, is_zeroed: bool) -> Pointer {
    pauses::pass_gate();
    report_new(size, |libc, in_slot| Block::new(libc, size, alignment, is_zeroed, in_slot))
        .unwrap_or_default()
}

extern "C" fn malloc(size: usize) -> Pointer {
    allocate(size, USUAL_ALIGNMENT, false)
}

extern "C" fn calloc(count: usize, size: usize) -> Pointer {
    allocate(count.saturating_mul(size), USUAL_ALIGNMENT, true)
}

extern "C" fn memalign(alignment: usize, size: usize) -> Pointer {
    allocate(size, alignment, false)
}

fn page_bytes() -> usize {
    sys::auxiliary(Auxiliary::PageBytes).unwrap_or(sys::PAGE_BYTES) as usize
}

extern "C" fn valloc(size: usize) -> Pointer {
    memalign(page_bytes(), size)
}

extern "C" fn pvalloc(size: usize) -> Pointer {
    valloc(size.checked_next_multiple_of(page_bytes()).unwrap_or(usize::MAX))
}

unsafe extern "C" fn posix_memalign(out: *mut Pointer, alignment: usize, size: usize) -> c_int {
    const ENOMEM: c_int = 12;
    const EINVAL: c_int = 22;
    if !alignment.is_power_of_two() || alignment < size_of::<Pointer>() {
        return EINVAL;
    }
    let pointer = memalign(alignment, size);
    if pointer.is_null() {
        return ENOMEM;
    }
    // SAFETY: the caller gives a place for the pointer.
    unsafe { out.write(pointer) };
    0
}

unsafe extern "C" fn usable_size(pointer: Pointer) -> usize {
    let Some(libc) = LIBC.get().filter(|_| !pointer.is_null()) else { return 0 };
    // SAFETY: the caller keeps libc's contract.
    unsafe { Block::at(libc, pointer.cast()).map_or_else(|| (libc.usable_size)(pointer), |block| block.size) }
}

unsafe extern "C" fn free(pointer: Pointer) {
    let Some(libc) = LIBC.get().filter(|_| !pointer.is_null()) else { return };
    pauses::pass_gate();
    // SAFETY: the caller keeps libc's contract.
    unsafe {
        let block = Block::at(libc, pointer.cast());
        let unused = block.map_or(0, |block| block.count_unused());
        send(Inspection::Freed { pointer: pointer as u64, unused });
        block.map_or_else(|| (libc.allocator.free)(pointer), |block| block.free(libc));
    }
}

unsafe extern "C" fn realloc(old: Pointer, size: usize) -> Pointer {
    if old.is_null() {
        return malloc(size);
    }
    // SAFETY: the caller keeps libc's contract.
    unsafe {
        if size == 0 {
            free(old);
            return null_mut();
        }
        pauses::pass_gate();
        send(Inspection::Moving { pointer: old as u64 });
        let moved = report_new(size, |libc, in_slot| {
            let pointer = old.cast();
            let unlabelled = || Block { pointer, size: (libc.usable_size)(old), is_zeroed: false };
            Block::at(libc, pointer).unwrap_or_else(unlabelled).resize(libc, size, in_slot)
        });
        moved.unwrap_or_else(|| {
            send(Inspection::Unmoved);
            null_mut()
        })
    }
}
