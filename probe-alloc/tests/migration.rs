//! Tests as users of `stats_alloc_helper` write them. Only the `use` line names this crate.

use std::alloc::System;
use std::hint::black_box;

use probe_alloc::{LockedAllocator, Stats, StatsAlloc, memory_measured};

#[global_allocator]
static GLOBAL: LockedAllocator<System> = LockedAllocator::new(StatsAlloc::system());

#[test]
fn a_closure_borrows_its_surroundings_and_is_compared_with_a_literal() {
    let mut total = 0;
    let stats = memory_measured(&GLOBAL, || {
        let mut numbers = black_box(vec![10_u16, 20, 30, 40]);
        numbers.push(50);
        total = black_box(numbers).iter().sum();
    });
    assert_eq!(total, 150);
    let expected = Stats {
        allocations: 1,
        deallocations: 1,
        reallocations: 1,
        bytes_allocated: 16,
        bytes_deallocated: 16,
        bytes_reallocated: 8,
    };
    assert_eq!(stats, expected);
    assert_eq!(stats - expected, Stats::default());
}

#[cfg(feature = "async_tokio")]
#[tokio::test]
async fn a_future_is_measured_from_inside_a_runtime() {
    let stats =
        probe_alloc::memory_measured_future(&GLOBAL, async { drop(black_box(Box::new([0_u64; 3]))) }).await;
    let expected = Stats {
        allocations: 1,
        deallocations: 1,
        bytes_allocated: 24,
        bytes_deallocated: 24,
        ..Stats::default()
    };
    assert_eq!(stats, expected);
}

#[cfg(feature = "async_tokio")]
#[tokio::test]
#[should_panic(expected = "from the future")]
async fn a_futures_panic_reaches_the_test() {
    probe_alloc::memory_measured_future(&GLOBAL, async { panic!("from the future") }).await;
}

/// Linking serde_json, as usdt would, adds `PartialEq` impls that make these ambiguous.
#[test]
fn comparisons_with_an_empty_array_still_compile() {
    assert_eq!(Vec::<u8>::new(), []);
    assert_eq!(Vec::<usize>::new(), []);
}
