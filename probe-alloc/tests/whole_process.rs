//! The assertions that count every thread.

mod support;

use std::alloc::System;
use std::sync::Mutex;

use probe_alloc::{LockedAllocator, untracked, whole_process};
use support::{HAS_SITES, assert_has, block};
use tokio::runtime::{Builder, Runtime};

#[global_allocator]
static GLOBAL: LockedAllocator<System> = LockedAllocator::system();

/// Printing a failure allocates after its turn has ended.
fn alone() -> std::sync::MutexGuard<'static, ()> {
    static ALONE: Mutex<()> = Mutex::new(());
    ALONE.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

fn runtimes() -> [Runtime; 2] {
    [Builder::new_multi_thread().worker_threads(2), &mut Builder::new_current_thread()]
        .map(|builder| builder.build().unwrap())
}

const LEAK_LINE: u32 = line!() + 2;
async fn keep(bytes: usize, kept: &Mutex<Vec<Vec<u8>>>) {
    let buffer = block(bytes);
    untracked(|| kept.lock().unwrap().push(buffer));
}

#[test]
fn a_leak_in_a_spawned_task_is_caught_at_its_line() {
    static KEPT: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());
    let _alone = alone();
    for runtime in runtimes() {
        let leak = || runtime.spawn(keep(1000, &KEPT));
        let blocking = support::failure(|| whole_process::assert_no_growth(|| runtime.block_on(leak())));
        let awaited =
            support::failure(|| runtime.block_on(whole_process::assert_no_growth_over_async(256, leak)));
        for message in [blocking, awaited] {
            assert_has(&message, "every repeat keeps more memory");
            assert_has(&message, "run this test alone");
            if HAS_SITES && cfg!(debug_assertions) {
                assert_has(&message, "1,000 bytes per repeat at tests/support/mod.rs");
                assert_has(&message, &format!("called from tests/whole_process.rs:{LEAK_LINE}"));
            }
        }
    }
}

#[test]
fn tasks_that_keep_nothing_pass_and_so_do_untracked_ones() {
    let _alone = alone();
    for runtime in runtimes() {
        let mut kept = Vec::with_capacity(10_000);
        whole_process::assert_no_growth(|| runtime.block_on(runtime.spawn(async { block(1000) })));
        runtime.block_on(whole_process::assert_no_growth_async(async || {
            kept.push(tokio::spawn(async { untracked(|| block(100)) }).await);
        }));
    }
}

#[test]
fn finished_tasks_whose_handles_are_kept_are_growth() {
    let _alone = alone();
    let ([runtime, _], mut handles) = (runtimes(), Vec::with_capacity(100));
    let keep_handle = || handles.push(runtime.spawn(async {}));
    assert_has(
        &support::failure(|| whole_process::assert_no_growth_over(64, keep_handle)),
        "keeps more memory",
    );
}

#[test]
fn memory_that_follows_n_on_another_thread_is_caught() {
    let _alone = alone();
    let [runtime, _] = runtimes();
    let job = |bytes| runtime.spawn(async move { block(bytes).capacity() });
    whole_process::assert_constant_memory(|_| runtime.block_on(job(50_000)));
    runtime.block_on(whole_process::assert_constant_memory_async(|_| job(50_000)));

    let blocking =
        support::failure(|| whole_process::assert_constant_memory(|n| runtime.block_on(job(3 * n))));
    let awaited =
        support::failure(|| runtime.block_on(whole_process::assert_constant_memory_async(|n| job(3 * n))));
    for message in [blocking, awaited] {
        let rate = message.split_once("the heap grows by ").and_then(|(_, rest)| rest.split(' ').next());
        assert_eq!(rate.map(|rate| rate.parse::<f64>().unwrap().round()), Some(3.0), "{message}");
    }
}

#[test]
fn two_take_turns_even_on_one_thread_and_cannot_nest() {
    let _alone = alone();
    let ([_, runtime], order) = (runtimes(), Mutex::new(Vec::with_capacity(64)));
    let check = |id: u8| {
        let order = &order;
        whole_process::assert_no_growth_over_async(32, async move || order.lock().unwrap().push(id))
    };
    runtime.block_on(async { tokio::join!(check(1), check(2)) });
    assert_eq!(*order.lock().unwrap(), [[1; 32], [2; 32]].concat());

    let nested = || whole_process::assert_no_growth(|| whole_process::assert_no_growth(|| ()));
    assert_has(&support::failure(nested), "cannot run inside another");
    whole_process::assert_no_growth(|| ());
}
