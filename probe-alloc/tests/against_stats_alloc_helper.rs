//! Both crates count the same calls: this one's allocator wraps the other's.
#![cfg(unix)]

mod support;

use std::alloc::{GlobalAlloc, Layout, System};
use std::collections::{BTreeMap, HashMap};
use std::hint::black_box;

use probe_alloc::{LockedAllocator, Stats, measure, memory_measured};

static PEER: stats_alloc_helper::LockedAllocator<System> =
    stats_alloc_helper::LockedAllocator::new(stats_alloc::StatsAlloc::system());

struct ToPeer;

// SAFETY: every call is passed on unchanged.
unsafe impl GlobalAlloc for ToPeer {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: `layout` is not empty, as `GlobalAlloc::alloc` requires.
        unsafe { PEER.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the block came from the wrapped allocator with `layout`, since every block of this one
        // does.
        unsafe { PEER.dealloc(pointer, layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the block came from the wrapped allocator with `layout`, since every block of this one
        // does.
        unsafe { PEER.realloc(pointer, layout, size) }
    }
}

#[global_allocator]
static GLOBAL: LockedAllocator<ToPeer> = LockedAllocator::wrap(ToPeer);

fn compare(work: impl FnOnce()) {
    let (mut ours, mut theirs) = Default::default();
    let ((), report) = measure(|| {
        theirs = stats_alloc_helper::memory_measured(&PEER, || ours = memory_measured(&GLOBAL, work));
    });
    assert_ne!(ours, Stats::default());
    // The types have the same name and fields.
    assert_eq!(format!("{ours:?}"), format!("{theirs:?}"));
    assert_eq!(report.stats(), ours);
}

#[test]
fn strings_and_collections() {
    compare(|| drop(black_box("one two".replace("two", "three").to_uppercase())));
    compare(|| drop(black_box((0..500).map(|n| (n, n.to_string())).collect::<HashMap<_, _>>())));
    compare(|| drop(black_box((0..500).map(|n| (n, vec![0_u8; n])).collect::<BTreeMap<_, _>>())));
}

#[test]
fn calls_that_fail() {
    compare(|| {
        let too_much = isize::MAX as usize / 2;
        _ = black_box(black_box(&mut Vec::<u8>::new()).try_reserve_exact(too_much));
        _ = black_box(support::block(8).try_reserve_exact(too_much));
    });
}

#[test]
fn random_calls_on_new_and_older_blocks() {
    for seed in 0..20 {
        let mut random = support::random(seed);
        let mut blocks: Vec<_> = (0..16).map(support::block).collect();
        compare(|| {
            for _ in 0..200 {
                let (block, size) = (&mut blocks[random(16)], random(5000));
                match random(4) {
                    0 => *block = support::block(size),
                    1 => *block = vec![0; size],
                    2 => block.reserve_exact(size),
                    _ => block.shrink_to(size),
                }
            }
        });
    }
}
