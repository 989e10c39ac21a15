//! Every call reaches the wrapped allocator as it was made, watched or not.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::Mutex;

use probe_alloc::{LockedAllocator, StatsAlloc, memory_measured};

/// Logs each call's name, size and alignment.
struct Spy<'a>(&'a Mutex<Vec<(&'static str, usize, usize)>>);

impl Spy<'_> {
    fn log(&self, call: &'static str, size: usize, layout: Layout) -> System {
        self.0.lock().unwrap().push((call, size, layout.align()));
        System
    }
}

// SAFETY: every call is passed on unchanged. This is never the global allocator, so it may allocate.
unsafe impl GlobalAlloc for Spy<'_> {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the arguments go to `System` unchanged, and are valid as `GlobalAlloc` requires.
        unsafe { self.log("alloc", layout.size(), layout).alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the arguments go to `System` unchanged, and are valid as `GlobalAlloc` requires.
        unsafe { self.log("alloc_zeroed", layout.size(), layout).alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the arguments go to `System` unchanged, and are valid as `GlobalAlloc` requires.
        unsafe { self.log("dealloc", layout.size(), layout).dealloc(pointer, layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the arguments go to `System` unchanged, and are valid as `GlobalAlloc` requires.
        unsafe { self.log("realloc", size, layout).realloc(pointer, layout, size) }
    }
}

fn make_each_call(allocator: &impl GlobalAlloc) {
    let layout = |size| Layout::from_size_align(size, 64).unwrap();
    // SAFETY: each block is freed once, with its latest layout, and read within its size.
    unsafe {
        allocator.dealloc(allocator.alloc(layout(10)), layout(10));
        let grown = allocator.realloc(allocator.alloc_zeroed(layout(100)), layout(100), 300);
        assert_eq!(std::slice::from_raw_parts(grown, 100), [0; 100]);
        allocator.dealloc(grown, layout(300));
    }
}

#[test]
fn each_call_is_passed_on_once_and_zeroing_is_left_to_the_inner_allocator() {
    let log = Mutex::default();
    let calls = [("alloc", 10), ("dealloc", 10), ("alloc_zeroed", 100), ("realloc", 300), ("dealloc", 300)];
    let expected = calls.map(|(call, size)| (call, size, 64));
    for allocator in [LockedAllocator::wrap(Spy(&log)), LockedAllocator::new(StatsAlloc::new(Spy(&log)))] {
        make_each_call(&allocator);
        assert_eq!(std::mem::take(&mut *log.lock().unwrap()), expected);

        let stats = memory_measured(&allocator, || make_each_call(&allocator));
        assert_eq!(std::mem::take(&mut *log.lock().unwrap()), expected);
        assert_eq!((stats.allocations, stats.reallocations, stats.bytes_allocated), (2, 1, 310));
    }
}
