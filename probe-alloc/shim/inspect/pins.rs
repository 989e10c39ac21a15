//! Keeps pages of libc's heap mapped, so that they can be read later without asking the kernel.
//!
//! The first small block that is freed in a page is never given back to libc, which so cannot unmap that page.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// No page is smaller.
const PAGE_BYTES: usize = 4096;

/// The numbers of the pinned pages, each at its remainder. They cover 64 MiB at most.
static PAGES: [AtomicUsize; 1 << 14] = [const { AtomicUsize::new(0) }; 1 << 14];

/// Whether the freed block at `pointer` now pins its page, and so must never reach libc.
pub fn take(pointer: *mut u8) -> bool {
    let page = pointer as usize / PAGE_BYTES;
    let entry = &PAGES[page % PAGES.len()];
    entry.load(Relaxed) == 0 && entry.compare_exchange(0, page, Relaxed, Relaxed).is_ok()
}

/// Whether these bytes stay readable for as long as the program runs.
pub fn cover(start: usize, length: usize) -> bool {
    let mut pages = start / PAGE_BYTES..=start.saturating_add(length) / PAGE_BYTES;
    pages.all(|page| page != 0 && PAGES[page % PAGES.len()].load(Relaxed) == page)
}
