//! The verdicts of `assert_constant_memory` and `assert_no_growth` on patterns that could mislead them.

mod support;

use std::alloc::System;
use std::collections::{HashMap, VecDeque};
use std::hint::black_box;

use probe_alloc::{
    Handle, LockedAllocator, assert_constant_memory, assert_constant_memory_at, assert_no_growth,
    assert_no_growth_over, measure, untracked,
};
use support::{assert_has, block, failure};

#[global_allocator]
static GLOBAL: LockedAllocator<System> = LockedAllocator::system();

#[inline(never)]
fn recurse<const FRAME: usize>(depth: usize) {
    let frame = [0_u8; FRAME];
    black_box(&frame);
    if depth > 0 {
        recurse::<FRAME>(depth - 1);
    }
    black_box(&frame);
}

#[test]
fn steps_that_do_not_follow_n_pass() {
    let mut table = Vec::new();
    assert_constant_memory(|_| table.resize(1 << 20, 0_u8));
    let scaling = assert_constant_memory(|n| block(100 * n.ilog2() as usize));
    assert_eq!((scaling.units, scaling.peak_bytes, scaling.heap_bytes_per_unit), (100_000, 1700, 0.001));
    assert_constant_memory(|n| block(if n > 150_000 { 8192 } else { 4096 }));
    assert_constant_memory(|n| recurse::<200>(n.ilog2() as usize));
    assert_constant_memory(|n| recurse::<200>(n.min(5000)));
    assert_constant_memory(|n| recurse::<4000>(n.min(200)));
    let mut per_call = Vec::with_capacity(100);
    assert_constant_memory(|_| per_call.push(block(50_000)));
}

#[test]
fn one_bit_per_unit_fails() {
    assert_has(&failure(|| assert_constant_memory(|n| block(n / 8))), "heap grows by 0.13 bytes per unit");
}

#[test]
fn input_can_be_left_out() {
    assert_eq!(assert_constant_memory(|n| untracked(|| block(n))).peak_bytes, 0);
}

#[test]
fn a_leak_below_an_early_peak_fails() {
    let mut kept = Vec::with_capacity(100);
    let work = |n| {
        block(1 << 20);
        kept.push(block(n));
    };
    let message = failure(|| assert_constant_memory(work));
    assert_has(&message, "1 byte per unit\n  100,000 bytes retained for n = 100,000, and 200,000");
}

#[test]
fn a_list_that_outlives_the_runs_fails_whatever_its_first_capacity() {
    for capacity in (1..400).step_by(13) {
        let mut list = block(capacity);
        let push = |n| (0..n).for_each(|_| list.push(0));
        assert_has(&failure(|| assert_constant_memory_at(1000, push)), "the heap grows");
    }
}

#[test]
fn a_reused_buffer_and_a_memo_fail() {
    let (mut buffer, mut memo) = (Vec::new(), HashMap::new());
    assert_has(&failure(|| assert_constant_memory(|n| buffer.resize(n, 0_u8))), "the heap grows");
    let remember = |n| (0..n).for_each(|key| _ = memo.insert(key, ()));
    assert_has(&failure(|| assert_constant_memory_at(5000, remember)), "the heap grows");
}

fn stack_per_unit(message: &str) -> f64 {
    let (_, rest) = message.split_once("the stack grows by ").expect(message);
    rest.split(' ').next().and_then(|number| number.replace(',', "").parse().ok()).expect(message)
}

#[test]
fn frames_of_any_size_are_measured_without_an_overflow() {
    for (frame, recurse) in
        [(16.0, recurse::<16> as fn(_)), (3000.0, recurse::<3000>), (100_000.0, recurse::<100_000>)]
    {
        let per_unit = stack_per_unit(&failure(|| assert_constant_memory(recurse)));
        assert!((frame..frame + 512.0).contains(&per_unit), "{per_unit} for {frame}");
    }
    assert!(stack_per_unit(&failure(|| assert_constant_memory_at(50_000_000, recurse::<16>))) >= 16.0);
}

#[test]
fn a_chain_of_boxes_grows_both_heap_and_stack() {
    fn chain(n: usize) {
        let link = black_box(Box::new(0_u64));
        if n > 1 {
            chain(n - 1);
        }
        drop(black_box(link));
    }
    let message = failure(|| assert_constant_memory(chain));
    assert_has(&message, "the stack grows");
    assert_has(&message, "and the heap grows by 8 bytes per unit");
}

#[test]
fn the_work_can_panic_let_workers_in_and_count_for_an_outer_measurement() {
    assert_eq!(failure(|| assert_constant_memory(|n| assert!(n < 1000, "too many"))), "too many");
    assert_eq!(failure(|| assert_no_growth(|| "x".parse::<u8>().map_err(|_| panic!("no")))), "no");
    let on_worker = |n| {
        let handle = Handle::current();
        std::thread::spawn(move || handle.enter(|| drop(block(2 * n)))).join().unwrap();
    };
    assert_has(&failure(|| assert_constant_memory(on_worker)), "the heap grows by 2");

    let mut runs = 0;
    let (_, outer) = measure(|| assert_constant_memory(|_| (runs += 1, block(10))));
    assert_eq!((outer.calls(), outer.peak_bytes, outer.retained_bytes), (runs, 10, 0));
}

#[test]
fn too_few_units_or_repeats_are_refused() {
    assert_has(&failure(|| assert_constant_memory_at(999, |_| ())), "from 1,000");
    assert_has(&failure(|| assert_no_growth_over(31, || ())), "at least 32");
}

/// Runs `operation` with the number of each repeat, from 1, and returns how many there were.
fn repeats(mut operation: impl FnMut(usize)) -> usize {
    let mut count = 0;
    assert_no_growth(|| {
        count += 1;
        operation(count);
    });
    count
}

#[test]
fn caches_that_stop_growing_pass() {
    assert_eq!(repeats(|_| drop(block(100))), 256);
    for limit in [1, 100, 129, 1000, 2048] {
        let mut cache = VecDeque::new();
        repeats(|_| {
            cache.truncate(limit - 1);
            cache.push_front(block(50));
        });
    }
    for late in [1, 64, 65, 128, 200, 256] {
        let mut table = Vec::new();
        repeats(|repeat| table.resize(if repeat >= late { 1 << 20 } else { 0 }, 0_u8));
    }
}

#[test]
fn memory_that_comes_and_goes_passes() {
    for period in [2, 7, 100, 1000] {
        let mut batch = Vec::new();
        repeats(|repeat| if repeat % period == 0 { batch = Vec::new() } else { batch.push(block(100)) });
    }
    for seed in 0..30 {
        let (mut random, mut latest) = (support::random(seed), Vec::new());
        repeats(|_| latest = block(random(100_000)));
    }
}

#[test]
fn leaks_fail_however_they_are_spread() {
    let mut bytes = Vec::<u8>::new();
    assert_has(&failure(|| repeats(|_| bytes.push(0))), "keeps more memory: 1 byte per repeat");
    for capacity in [3, 100, 200, 255] {
        let mut list = block(capacity);
        assert_has(&failure(|| repeats(|_| list.push(0))), "keeps more memory");
    }
    let mut kept = Vec::with_capacity(10_000);
    let seldom = |repeat| kept.extend((repeat % 64 == 0).then(|| block(640)));
    assert_has(&failure(|| repeats(seldom)), "10 bytes per repeat");

    let mut batch = Vec::with_capacity(16);
    let beside_a_batch = |repeat| {
        kept.push(block(8));
        batch.truncate(repeat % 16);
        batch.push(block(10_000));
    };
    assert_has(&failure(|| repeats(beside_a_batch)), "8 bytes per repeat");
}

#[test]
fn a_set_number_of_repeats_is_kept_to() {
    let mut kept = Vec::with_capacity(100);
    let message = failure(|| assert_no_growth_over(50, || kept.push(block(24))));
    assert_has(&message, "24 bytes per repeat\n  600 bytes retained after 25 repeats, and 1,200 after 50");
    assert_eq!(kept.len(), 50);

    let mut reserved = block(1000);
    assert_has(&failure(|| assert_no_growth_over(20_000, || reserved.push(0))), "keeps more memory");
}

#[test]
fn a_large_leak_fails_before_it_takes_all_memory() {
    let mut kept = Vec::with_capacity(5000);
    assert_has(&failure(|| assert_no_growth(|| kept.push(block(10 << 20)))), "10,485,760 bytes per repeat");
    assert_eq!(kept.len(), 128);
}
