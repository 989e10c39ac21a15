//! The allocator itself. Only this thin layer is generic.

use std::alloc::{GlobalAlloc, Layout, System};

use super::watched;
use crate::hook;
use crate::hook::watchers::{self, NOBODY, ONLY_RECORDER};

/// Wraps an allocator, counts its calls inside measurements, and fires a probe for each.
///
/// ```
/// use probe_alloc::LockedAllocator;
/// use std::alloc::System;
///
/// #[global_allocator]
/// static GLOBAL: LockedAllocator<System> = LockedAllocator::system();
/// ```
#[derive(Debug, Default)]
pub struct LockedAllocator<A: GlobalAlloc> {
    inner: A,
}

/// The argument of [`LockedAllocator::new`], for code written against `stats_alloc_helper`.
///
/// It counts nothing itself: counters shared between threads would slow every allocation.
#[derive(Debug, Default)]
pub struct StatsAlloc<A: GlobalAlloc>(LockedAllocator<A>);

impl StatsAlloc<System> {
    /// Holds the system's allocator.
    pub const fn system() -> Self {
        Self::new(System)
    }
}

impl<A: GlobalAlloc> StatsAlloc<A> {
    /// Holds any allocator.
    pub const fn new(inner: A) -> Self {
        Self(LockedAllocator::wrap(inner))
    }
}

impl LockedAllocator<System> {
    /// Wraps the system's allocator.
    pub const fn system() -> Self {
        Self::wrap(System)
    }
}

/// Keeps the call that gave `pointer` from being a tail call. If the inner allocator maps memory, it is the
/// caller's frame which shows that this is not the program's own mapping.
#[inline(always)]
fn keeping_frame(pointer: *mut u8) -> *mut u8 {
    std::sync::atomic::compiler_fence(std::sync::atomic::Ordering::SeqCst);
    pointer
}

impl<A: GlobalAlloc> LockedAllocator<A> {
    /// Wraps any allocator, such as `MiMalloc` or `Jemalloc`.
    pub const fn wrap(inner: A) -> Self {
        Self { inner }
    }

    /// The constructor of `stats_alloc_helper`: `LockedAllocator::new(StatsAlloc::system())`.
    pub const fn new(holder: StatsAlloc<A>) -> Self {
        // A `const fn` cannot move a field out of a value that might have a destructor.
        // SAFETY: the holder is forgotten, so the value read from it has one owner.
        let allocator = unsafe { std::ptr::read(&raw const holder.0) };
        std::mem::forget(holder);
        allocator
    }

    /// # Safety
    /// `layout` must have a size other than 0.
    #[cfg_attr(debug_assertions, inline(always))]
    #[cfg_attr(not(debug_assertions), cold, inline(never))]
    unsafe fn alloc_recorded<const ZEROED: bool>(&self, layout: Layout) -> *mut u8 {
        // SAFETY: `layout` is not empty, as `GlobalAlloc::alloc` requires.
        let pointer =
            unsafe { if ZEROED { self.inner.alloc_zeroed(layout) } else { self.inner.alloc(layout) } };
        if pointer as usize != 0 {
            hook::record_allocated(pointer as usize, layout.size());
        }
        pointer
    }

    /// # Safety
    /// `pointer` must be a live block of this allocator, with `layout`.
    #[cfg_attr(debug_assertions, inline(always))]
    #[cfg_attr(not(debug_assertions), cold, inline(never))]
    unsafe fn dealloc_recorded(&self, pointer: *mut u8, layout: Layout) {
        hook::record_freeing(pointer as usize, layout.size());
        // SAFETY: the block came from the inner allocator with `layout`, as `GlobalAlloc::dealloc` requires.
        unsafe { self.inner.dealloc(pointer, layout) }
    }

    /// # Safety
    /// `old` must be a live block of this allocator with `layout`, and `size` must be valid for that
    /// alignment.
    #[cfg_attr(debug_assertions, inline(always))]
    #[cfg_attr(not(debug_assertions), cold, inline(never))]
    unsafe fn realloc_recorded(&self, old: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        hook::record_reallocating(old as usize);
        // SAFETY: `old` came from the inner allocator with `layout`, and `size` is valid for its alignment.
        let pointer = unsafe { self.inner.realloc(old, layout, size) };
        hook::record_reallocated(pointer as usize, size, old as usize, layout.size());
        pointer
    }

    /// # Safety
    /// `layout` must have a size other than 0.
    #[cfg_attr(debug_assertions, inline(always))]
    #[cfg_attr(not(debug_assertions), inline(never))]
    unsafe fn alloc_sampled<const ZEROED: bool>(&self, layout: Layout, watchers: u64) -> *mut u8 {
        // SAFETY: `layout` is not empty, as each of these calls requires.
        let pointer = unsafe {
            match hook::passes_over_allocation(watchers, layout.size()) {
                true if ZEROED => self.inner.alloc_zeroed(layout),
                true => self.inner.alloc(layout),
                false => self.alloc_watched(layout, ZEROED),
            }
        };
        keeping_frame(pointer)
    }

    /// # Safety
    /// `old` must be a live block of this allocator with `layout`, and `size` must be valid for that
    /// alignment.
    #[cfg_attr(debug_assertions, inline(always))]
    #[cfg_attr(not(debug_assertions), inline(never))]
    unsafe fn realloc_sampled(&self, old: *mut u8, layout: Layout, size: usize, watchers: u64) -> *mut u8 {
        // SAFETY: `old` came from the inner allocator with `layout`, and `size` is valid for its alignment.
        let pointer = unsafe {
            if hook::passes_over_free(watchers, old as usize) && hook::passes_over_allocation(watchers, size)
            {
                self.inner.realloc(old, layout, size)
            } else {
                self.realloc_watched(old, layout, size)
            }
        };
        keeping_frame(pointer)
    }

    /// # Safety
    /// `layout` must have a size other than 0.
    #[cold]
    #[inline(never)]
    unsafe fn alloc_watched(&self, layout: Layout, zeroed: bool) -> *mut u8 {
        watched::before_alloc();
        // SAFETY: `layout` is not empty, as `GlobalAlloc::alloc` requires.
        let pointer =
            unsafe { if zeroed { self.inner.alloc_zeroed(layout) } else { self.inner.alloc(layout) } };
        watched::allocated(pointer as usize, layout.size(), layout.align());
        pointer
    }

    /// # Safety
    /// `pointer` must be a live block of this allocator, with `layout`.
    #[cold]
    #[inline(never)]
    unsafe fn dealloc_watched(&self, pointer: *mut u8, layout: Layout) {
        watched::freeing(pointer as usize, layout.size());
        // SAFETY: the block came from the inner allocator with `layout`, as `GlobalAlloc::dealloc` requires.
        unsafe { self.inner.dealloc(pointer, layout) }
    }

    /// # Safety
    /// `old` must be a live block of this allocator with `layout`, and `size` must be valid for that
    /// alignment.
    #[cold]
    #[inline(never)]
    unsafe fn realloc_watched(&self, old: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let call = watched::reallocating(old as usize, layout.size());
        // SAFETY: `old` came from the inner allocator with `layout`, and `size` is valid for its alignment.
        let pointer = unsafe { self.inner.realloc(old, layout, size) };
        watched::reallocated(call, pointer as usize, size, old as usize, layout.size());
        pointer
    }
}

// In an optimised build these methods are not inlined. They would grow `Vec`'s and `Box`'s code until that is
// no longer inlined in turn, which slows a program more than one call does. A debug build has no such
// inlining to lose, and pays for every frame.
// SAFETY: every call goes to the inner allocator unchanged, and nothing in between unwinds.
unsafe impl<A: GlobalAlloc> GlobalAlloc for LockedAllocator<A> {
    #[cfg_attr(debug_assertions, inline(always))]
    #[cfg_attr(not(debug_assertions), inline(never))]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: `layout` is not empty, as `GlobalAlloc::alloc` requires.
        unsafe {
            match watchers::current() {
                NOBODY => self.inner.alloc(layout),
                ONLY_RECORDER => self.alloc_recorded::<false>(layout),
                watchers => self.alloc_sampled::<false>(layout, watchers),
            }
        }
    }

    #[cfg_attr(debug_assertions, inline(always))]
    #[cfg_attr(not(debug_assertions), inline(never))]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: `layout` is not empty, as `GlobalAlloc::alloc_zeroed` requires.
        unsafe {
            match watchers::current() {
                NOBODY => self.inner.alloc_zeroed(layout),
                ONLY_RECORDER => self.alloc_recorded::<true>(layout),
                watchers => self.alloc_sampled::<true>(layout, watchers),
            }
        }
    }

    #[cfg_attr(debug_assertions, inline(always))]
    #[cfg_attr(not(debug_assertions), inline(never))]
    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the block came from this allocator with `layout`, as `GlobalAlloc::dealloc` requires.
        unsafe {
            match watchers::current() {
                NOBODY => self.inner.dealloc(pointer, layout),
                ONLY_RECORDER => self.dealloc_recorded(pointer, layout),
                watchers if hook::passes_over_free(watchers, pointer as usize) => {
                    self.inner.dealloc(pointer, layout)
                }
                _ => self.dealloc_watched(pointer, layout),
            }
        }
    }

    #[cfg_attr(debug_assertions, inline(always))]
    #[cfg_attr(not(debug_assertions), inline(never))]
    unsafe fn realloc(&self, old: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: `old` came from this allocator with `layout`, and `size` is valid, as `realloc` requires.
        unsafe {
            match watchers::current() {
                NOBODY => self.inner.realloc(old, layout, size),
                ONLY_RECORDER => self.realloc_recorded(old, layout, size),
                watchers => self.realloc_sampled(old, layout, size, watchers),
            }
        }
    }
}
