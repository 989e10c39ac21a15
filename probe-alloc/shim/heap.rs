//! libc's allocation functions, in terms of the four that a mode has to write.

use std::ffi::c_int;
use std::ptr::null_mut;

use crate::next::{Allocator, Next, Pointer};
use crate::pages::page_bytes;

/// What `malloc` gives.
pub const USUAL_ALIGNMENT: usize = 16;

/// No pointer is null, and each is one that the program has passed to libc.
pub trait Heap {
    /// It is not asked for zeros with more than the usual alignment.
    fn allocate(size: usize, alignment: usize, is_zeroed: bool) -> Pointer;
    /// The size is not 0.
    unsafe fn resize(old: Pointer, size: usize) -> Pointer;
    unsafe fn free(pointer: Pointer);
    unsafe fn usable_size(pointer: Pointer) -> usize;
}

/// Puts `H` in the place of the allocator that the shim passes its calls on to, and returns that.
pub fn stand_in<H: Heap>(next: &mut Next) -> Allocator {
    (next.posix_memalign, next.aligned_alloc) = (posix_memalign::<H>, memalign::<H>);
    next.valloc = Some(valloc::<H>);
    next.pvalloc = Some(pvalloc::<H>);
    next.usable_size = Some(usable_size::<H>);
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
    // SAFETY: the caller gives a place for the pointer.
    unsafe { out.write(pointer) };
    0
}

unsafe extern "C" fn usable_size<H: Heap>(pointer: Pointer) -> usize {
    // SAFETY: the caller keeps libc's contract.
    if pointer.is_null() { 0 } else { unsafe { H::usable_size(pointer) } }
}

unsafe extern "C" fn free<H: Heap>(pointer: Pointer) {
    if !pointer.is_null() {
        // SAFETY: the caller keeps libc's contract.
        unsafe { H::free(pointer) }
    }
}

unsafe extern "C" fn realloc<H: Heap>(old: Pointer, size: usize) -> Pointer {
    // SAFETY: the caller keeps libc's contract.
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
