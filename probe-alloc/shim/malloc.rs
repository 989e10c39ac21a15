//! `malloc` and its relatives. Each passes its call on, and has libc's contract.

#![allow(clippy::missing_safety_doc)]

use std::ffi::c_int;
use std::mem::transmute;
use std::ptr::null_mut;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use crate::next::{self, Next, Pointer};
use crate::trace::probes::Probe;
use crate::trace::wire::hook;
use crate::trace::{fire, process, record};

#[inline(always)]
fn is_tracing() -> bool {
    process::hook() == hook::MALLOC
}

#[inline(always)]
fn allocate(size: usize, real: impl FnOnce(&Next) -> Pointer) -> Pointer {
    let Some(next) = next::get() else { return next::early_alloc(size) };
    let pointer = real(next);
    if !pointer.is_null() && is_tracing() {
        record::allocated(pointer as usize, size);
        if Probe::Alloc.is_attached() {
            fire::operation(Probe::Alloc, pointer as usize, size, None);
        }
    }
    pointer
}

/// Keeps the unwinder out of the rarely used functions, which would each hold a copy.
#[inline(never)]
fn allocate_rarely(size: usize, real: &dyn Fn(&Next) -> Pointer) -> Pointer {
    allocate(size, real)
}

type Malloc = unsafe extern "C" fn(usize) -> Pointer;
type Free = unsafe extern "C" fn(Pointer);

/// Where the two most frequent calls jump to.
static MALLOC: AtomicPtr<()> = AtomicPtr::new(traced_malloc as Malloc as *mut ());
static FREE: AtomicPtr<()> = AtomicPtr::new(traced_free as Free as *mut ());

/// Gets out of the way, once a `LockedAllocator` does the recording.
pub fn step_aside() {
    let Some(next) = next::get() else { return };
    MALLOC.store(next.malloc as *mut (), Relaxed);
    // An early block must never reach libc's `free`.
    if !next::has_early_blocks() {
        FREE.store(next.free as *mut (), Relaxed);
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn malloc(size: usize) -> Pointer {
    // SAFETY: only a `Malloc` is stored there, and the caller keeps libc's contract.
    unsafe { transmute::<*mut (), Malloc>(MALLOC.load(Relaxed))(size) }
}

unsafe extern "C" fn traced_malloc(size: usize) -> Pointer {
    // SAFETY: the caller keeps libc's contract.
    allocate(size, |next| unsafe { (next.malloc)(size) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn calloc(count: usize, size: usize) -> Pointer {
    // SAFETY: the caller keeps libc's contract.
    allocate(count.saturating_mul(size), |next| unsafe { (next.calloc)(count, size) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn aligned_alloc(alignment: usize, size: usize) -> Pointer {
    // SAFETY: the caller keeps libc's contract.
    allocate_rarely(size, &|next| unsafe { (next.aligned_alloc)(alignment, size) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn memalign(alignment: usize, size: usize) -> Pointer {
    // SAFETY: the caller keeps libc's contract.
    allocate_rarely(size, &|next| unsafe { (next.memalign)(alignment, size) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn valloc(size: usize) -> Pointer {
    // SAFETY: the caller keeps libc's contract.
    allocate_rarely(size, &|next| next.valloc.map_or(null_mut(), |real| unsafe { real(size) }))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pvalloc(size: usize) -> Pointer {
    // SAFETY: the caller keeps libc's contract.
    allocate_rarely(size, &|next| next.pvalloc.map_or(null_mut(), |real| unsafe { real(size) }))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn posix_memalign(out: *mut Pointer, alignment: usize, size: usize) -> c_int {
    const ENOMEM: c_int = 12;
    let status = std::cell::Cell::new(ENOMEM);
    // SAFETY: the caller keeps libc's contract, so `out` is readable once the call has succeeded.
    allocate_rarely(size, &|next| unsafe {
        status.set((next.posix_memalign)(out, alignment, size));
        if status.get() == 0 { *out } else { null_mut() }
    });
    status.get()
}

/// `free` is not told the size, so the probe gives 0.
#[inline(always)]
fn report_free(pointer: Pointer) {
    if is_tracing() {
        record::freeing(pointer as usize);
        if Probe::Dealloc.is_attached() {
            fire::operation(Probe::Dealloc, pointer as usize, 0, None);
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn free(pointer: Pointer) {
    // SAFETY: only a `Free` is stored there, and the caller keeps libc's contract.
    unsafe { transmute::<*mut (), Free>(FREE.load(Relaxed))(pointer) }
}

unsafe extern "C" fn traced_free(pointer: Pointer) {
    if !pointer.is_null()
        && next::early_room(pointer).is_none()
        && let Some(next) = next::get()
    {
        report_free(pointer);
        // SAFETY: the caller keeps libc's contract.
        unsafe { (next.free)(pointer) }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn realloc(old: Pointer, size: usize) -> Pointer {
    // SAFETY: the caller keeps libc's contract, and an early block has `room` readable bytes.
    unsafe {
        if old.is_null() {
            return allocate_rarely(size, &|next| (next.realloc)(old, size));
        }
        if let Some(room) = next::early_room(old) {
            let pointer = allocate_rarely(size, &|next| (next.malloc)(size));
            if !pointer.is_null() {
                std::ptr::copy(old.cast::<u8>(), pointer.cast(), room.min(size));
            }
            return pointer;
        }
        if size == 0 {
            // This frees the block. Some allocators then hand out an empty one.
            report_free(old);
            return allocate_rarely(0, &|next| (next.realloc)(old, 0));
        }
        let Some(next) = next::get() else { return null_mut() };
        if !is_tracing() {
            return (next.realloc)(old, size);
        }
        record::reallocating(old as usize, 0);
        let pointer = (next.realloc)(old, size);
        record::reallocated(pointer as usize, size);
        if Probe::Realloc.is_attached() && !pointer.is_null() {
            fire::operation(Probe::Realloc, pointer as usize, size, Some((old as usize, 0)));
        }
        pointer
    }
}
