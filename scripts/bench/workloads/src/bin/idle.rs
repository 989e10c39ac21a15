//! The cost of an allocation and its free with nothing attached and nothing measured, against
//! `System`'s. The allocators take turns, and each one's best round counts.

use std::alloc::{GlobalAlloc, Layout, System};
use std::hint::black_box;
use std::time::Instant;

static OURS: probe_alloc::LockedAllocator<System> = probe_alloc::LockedAllocator::system();
static HELPER: stats_alloc_helper::LockedAllocator<System> =
    stats_alloc_helper::LockedAllocator::new(stats_alloc::StatsAlloc::system());

const PAIRS: u32 = 2_000_000;
const ROUNDS: usize = 40;

/// Like `__rust_alloc`, a function that the allocator is inlined into.
#[inline(never)]
fn allocate(allocator: &impl GlobalAlloc, layout: Layout) -> *mut u8 {
    // SAFETY: the layout is not empty.
    unsafe { allocator.alloc(layout) }
}

#[inline(never)]
unsafe fn free(allocator: &impl GlobalAlloc, block: *mut u8, layout: Layout) {
    // SAFETY: the caller passes a block from `allocate`.
    unsafe { allocator.dealloc(block, layout) }
}

fn nanoseconds_per_pair(allocator: &(impl GlobalAlloc + Sync), threads: usize) -> f64 {
    let work = || {
        let (start, layout) = (Instant::now(), black_box(Layout::new::<[u64; 4]>()));
        for _ in 0..PAIRS {
            // SAFETY: the block was just allocated with this layout.
            unsafe { free(allocator, black_box(allocate(allocator, layout)), layout) };
        }
        start.elapsed().as_nanos() as f64 / f64::from(PAIRS)
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
        threads.into_iter().map(|thread| thread.join().expect("it does not panic")).fold(0.0, f64::max)
    })
}

fn main() {
    println!("| threads | System, ns | LockedAllocator | stats_alloc_helper |\n|---|---|---|---|");
    for threads in [1, 2] {
        let mut best = [f64::MAX; 3];
        for _ in 0..ROUNDS {
            best[0] = best[0].min(nanoseconds_per_pair(&System, threads));
            best[1] = best[1].min(nanoseconds_per_pair(&OURS, threads));
            best[2] = best[2].min(nanoseconds_per_pair(&HELPER, threads));
        }
        println!(
            "| {threads} | {:.1} | {:.2} times | {:.1} times |",
            best[0],
            best[1] / best[0],
            best[2] / best[0]
        );
    }
}
