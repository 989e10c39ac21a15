//! Worker threads, tasks and futures.

mod support;

use std::alloc::System;
use std::future::poll_fn;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::thread;

use probe_alloc::{Handle, LockedAllocator, measure, measure_future, untracked};
use support::{assert_has, block, failure};

#[global_allocator]
static GLOBAL: LockedAllocator<System> = LockedAllocator::system();

fn poll<F: Future>(future: std::pin::Pin<&mut F>) -> Poll<F::Output> {
    future.poll(&mut Context::from_waker(Waker::noop()))
}

async fn pause() {
    let mut is_first = true;
    poll_fn(|_| if std::mem::take(&mut is_first) { Poll::Pending } else { Poll::Ready(()) }).await;
}

#[test]
fn workers_count_inside_the_handle_only_and_for_outer_measurements_too() {
    let ((_kept, inner), outer) = measure(|| {
        measure(|| {
            let handle = Handle::current();
            let work = || (block(9000), handle.enter(|| handle.enter(|| block(100))));
            untracked(|| {
                thread::scope(|scope| [(); 4].map(|()| scope.spawn(work)).map(|it| it.join().unwrap()))
            })
        })
    });
    assert_eq!((inner.calls(), inner.peak_bytes, inner.retained_bytes), (4, 400, 400));
    assert_eq!((outer.stats(), outer.retained_bytes), (inner.stats(), 400));
}

#[test]
fn a_thread_that_enters_one_measurement_leaves_the_other() {
    let ((), first) = measure(|| {
        let handle = Handle::current();
        let ((), second) = untracked(|| measure(|| drop((handle.enter(|| block(10)), block(200)))));
        assert_eq!(second.bytes_allocated, 200);
    });
    assert_eq!((first.bytes_allocated, first.retained_bytes), (10, 0));
}

#[test]
fn a_handle_that_outlives_its_measurement_counts_for_no_later_one() {
    let (ended, _) = measure(Handle::current);
    measure(|| ended.enter(|| block(10))).1.assert_no_allocations();
}

#[test]
fn there_is_no_handle_outside_a_measurement() {
    assert_has(&failure(Handle::current), "inside the measured closure");
    assert_has(&failure(|| measure(|| untracked(Handle::current))), "outside `untracked`");
}

#[test]
fn a_future_is_followed_from_thread_to_thread_and_only_while_it_is_polled() {
    let mut future = pin!(measure_future(async {
        let held = block(100);
        pause().await;
        drop((held, block(20)));
        pause().await;
        block(3)
    }));
    let polls = [(); 3].map(|()| {
        let step = || (poll(future.as_mut()), block(5000)).0;
        thread::scope(|scope| scope.spawn(step).join().unwrap())
    });
    let [Poll::Pending, Poll::Pending, Poll::Ready((_kept, report))] = polls else { panic!("{polls:?}") };
    assert_eq!((report.bytes_allocated, report.peak_bytes, report.retained_bytes), (123, 120, 3));
}

#[test]
fn a_futures_own_fields_are_freed_within_its_measurement() {
    let mut held = Vec::<u8>::new();
    let future = poll_fn(move |_| {
        held.reserve_exact(10);
        Poll::Ready(())
    });
    let Poll::Ready(((), report)) = poll(pin!(measure_future(future))) else { panic!("it is pending") };
    assert_eq!((report.deallocations, report.peak_bytes, report.retained_bytes), (1, 10, 0));
}

#[test]
fn a_cancelled_future_leaves_nothing_behind() {
    let (_, report) = measure(|| {
        poll(pin!(measure_future(async {
            let _held = block(10);
            pause().await;
        })))
    });
    assert_eq!((report.calls(), report.deallocations, report.retained_bytes), (1, 1, 0));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn tasks_that_share_threads_keep_their_own_figures() {
    let task = |size| async move {
        for _ in 0..50 {
            block(size);
            // Tokio's own yield allocates a list of wakers once per thread.
            poll_fn(|context| Poll::Ready(context.waker().clone())).await.wake();
            pause().await;
        }
    };
    let tasks: Vec<_> = (1..=32).map(|size| tokio::spawn(measure_future(task(size)))).collect();
    for (size, task) in (1..).zip(tasks) {
        let ((), report) = task.await.unwrap();
        assert_eq!((report.calls(), report.bytes_allocated, report.peak_bytes), (50, 50 * size, size));
    }

    let ((), report) = measure_future(async {
        let child = Handle::current().enter_future(task(7));
        untracked(|| tokio::spawn(child)).await.unwrap();
    })
    .await;
    assert_eq!((report.calls(), report.bytes_allocated), (50, 350));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_joined_task_is_never_retained_and_what_it_keeps_is() {
    // The first spawn and the first wait each allocate blocks that are never freed.
    tokio::spawn(tokio::task::yield_now()).await.unwrap();
    for round in 0..600 {
        let (kept, report) = measure_future(async {
            match round % 3 {
                0 => tokio::spawn(async { Vec::new() }).await,
                1 => tokio::spawn(Handle::current().enter_future(async { Vec::new() })).await,
                _ => tokio::spawn(Handle::current().enter_future(async { block(77) })).await,
            }
        })
        .await;
        assert_eq!(report.retained_bytes, kept.unwrap().capacity(), "in round {round}");
    }
    let (_handle, report) = measure(|| tokio::spawn(async {}));
    assert!(report.retained_bytes > 0, "a task lives as long as its handle");
}

#[cfg(unix)]
#[test]
fn a_closure_that_only_makes_a_future_gets_one_warning() {
    use std::os::fd::AsRawFd;
    let ((reader, writer), line) = (std::io::pipe().unwrap(), line!() + 6);
    assert!(support::holds_in_child(move || {
        // SAFETY: both descriptors are open, and the child has no other thread.
        unsafe { libc::dup2(writer.as_raw_fd(), libc::STDERR_FILENO) };
        for _ in 0..2 {
            measure(|| block(1)).1.assert_calls_at_most(1);
            measure(|| async { block(1) }).1.assert_no_allocations();
            probe_alloc::assert_no_growth(pause);
        }
        true
    }));
    let stderr = std::io::read_to_string(reader).unwrap();
    let [first, second] = stderr.lines().collect::<Vec<_>>()[..] else { panic!("{stderr}") };
    assert_has(first, &format!("tests/handles.rs:{line}:13: the closure seems to return a future"));
    assert_has(first, "`probe_alloc::measure_future`");
    assert_has(second, "assert_no_growth_async");
}
