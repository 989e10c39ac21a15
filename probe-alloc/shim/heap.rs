//! Builds all of libc's allocation functions from the four that a mode implements.

use std::ffi::c_int;
use std::ptr::null_mut;

use crate::next::{Allocator, Next, Pointer};
use crate::pages::page_bytes;

/// The alignment that `malloc` guarantees.
pub const USUAL_ALIGNMENT: usize = 16;

/// The allocator of a mode.
pub trait Heap {
    /// `is_zeroed` is never combined with more than the usual alignment.
    fn allocate(size: usize, alignment: usize, is_zeroed: bool) -> Pointer;
    /// # Safety
    /// `old` must be a pointer that the program passed to `realloc`. It must not be null, nor `size` be 0.
    unsafe fn resize(old: Pointer, size: usize) -> Pointer;
    /// # Safety
    /// `pointer` must be one that the program passed to `free`, and not null.
    unsafe fn free(pointer: Pointer);
    /// # Safety
    /// `pointer` must be one that the program passed to `malloc_usable_size`, and not null.
    unsafe fn usable_size(pointer: Pointer) -> usize;
}

/// Puts `H` in the place of the allocator that the shim passes its calls on to, and returns that.
pub fn stand_in<H: Heap>(next: &mut Next) -> Allocator {
    (next.posix_memalign, next.aligned_alloc) = (posix_memalign::<H>, memalign::<H>);
    next.valloc = Some(valloc::<H>);
    next.pvalloc = Some(pvalloc::<H>);
    next.usable_size = Some(usable_size::<H>);
    next.can_measure_blocks = true;
    let allocator = Allocator {
        malloc: malloc::<H>,
        calloc: calloc::<H>,
        realloc: realloc::<H>,
        free: free::<H>,
        memalign: memalign::<H>,
    };
    std::mem::replace(&mut next.allocator, allocator)
}

extern "C" fn malloc<H: Heap>(size: usize) -> Pointer {
    H::allocate(size, USUAL_ALIGNMENT, false)
}

extern "C" fn calloc<H: Heap>(count: usize, size: usize) -> Pointer {
    H::allocate(count.saturating_mul(size), USUAL_ALIGNMENT, true)
}

extern "C" fn memalign<H: Heap>(alignment: usize, size: usize) -> Pointer {
    H::allocate(size, alignment, false)
}

extern "C" fn valloc<H: Heap>(size: usize) -> Pointer {
    memalign::<H>(page_bytes(), size)
}

extern "C" fn pvalloc<H: Heap>(size: usize) -> Pointer {
    valloc::<H>(size.checked_next_multiple_of(page_bytes()).unwrap_or(usize::MAX))
}

/// # Safety
/// `out` must be writable.
unsafe extern "C" fn posix_memalign<H: Heap>(out: *mut Pointer, alignment: usize, size: usize) -> c_int {
    const ENOMEM: c_int = 12;
    const EINVAL: c_int = 22;
    if !alignment.is_power_of_two() || alignment < size_of::<Pointer>() {
        return EINVAL;
    }
    let pointer = memalign::<H>(alignment, size);
    if pointer.is_null() {
        return ENOMEM;
    }
    // SAFETY: `out` is writable, as `posix_memalign` requires.
    unsafe { out.write(pointer) };
    0
}

/// # Safety
/// `pointer` must be null, or one that the program passed to `malloc_usable_size`.
unsafe extern "C" fn usable_size<H: Heap>(pointer: Pointer) -> usize {
    // SAFETY: the pointer is the program's argument, and is not null.
    if pointer.is_null() { 0 } else { unsafe { H::usable_size(pointer) } }
}

/// # Safety
/// `pointer` must be null, or one that the program passed to `free`.
unsafe extern "C" fn free<H: Heap>(pointer: Pointer) {
    if !pointer.is_null() {
        // SAFETY: the pointer is the program's argument, and is not null.
        unsafe { H::free(pointer) }
    }
}

/// # Safety
/// `old` must be null, or a pointer that the program passed to `realloc`.
unsafe extern "C" fn realloc<H: Heap>(old: Pointer, size: usize) -> Pointer {
    // SAFETY: `old` is the program's argument, and the match rules out a null pointer and a resize to 0.
    unsafe {
        match size {
            _ if old.is_null() => malloc::<H>(size),
            0 => {
                H::free(old);
                null_mut()
            }
            _ => H::resize(old, size),
        }
    }
}
