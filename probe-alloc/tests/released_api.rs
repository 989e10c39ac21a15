//! Every public item of every release, with its signature, bounds and traits. Only add to this file.

use std::alloc::{GlobalAlloc, Layout, System};
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::hint::black_box;
use std::marker::PhantomData;
use std::pin::pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use probe_alloc::{
    Exclusive, Handle, LockedAllocator, Report, Scaling, Stats, StatsAlloc, assert_constant_memory,
    assert_constant_memory_at, assert_no_growth, assert_no_growth_over, measure, measure_future,
    memory_measured, memory_measured_exclusive, region, untracked,
};

#[global_allocator]
static GLOBAL: LockedAllocator<System> = LockedAllocator::system();

/// An allocator that has no other trait.
struct Plain;

// SAFETY: it passes each call on to `System`.
unsafe impl GlobalAlloc for Plain {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: `layout` is not empty, as `GlobalAlloc::alloc` requires.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the block came from `System` with `layout`, since `alloc` above gets every block there.
        unsafe { System.dealloc(pointer, layout) }
    }
}

static WRAPPED: LockedAllocator<Plain> = LockedAllocator::wrap(Plain);
static HELD: LockedAllocator<Plain> = LockedAllocator::new(StatsAlloc::new(Plain));
static HELD_SYSTEM: LockedAllocator<System> = LockedAllocator::new(StatsAlloc::system());

/// Compiles only if the type has the traits.
macro_rules! implements {
    ($type:ty: $($bounds:tt)+) => {
        const _: () = {
            const fn check<T: $($bounds)+>() {}
            check::<$type>();
        };
    };
}

implements!(LockedAllocator<System>: GlobalAlloc + Debug + Default + Send + Sync + Unpin);
implements!(StatsAlloc<System>: Debug + Default + Send + Sync + Unpin);
implements!(Stats: Copy + Debug + Default + Eq + Hash + Send + Sync + Unpin);
implements!(Exclusive: Copy + Debug + Eq + Send + Sync + Unpin);
implements!(Scaling: Copy + Debug + PartialEq + Send + Sync + Unpin);
implements!(Report: Clone + Debug + Display + Send + Sync + Unpin + 'static);
implements!(Handle: Clone + Debug + Send + Sync + Unpin + 'static);
implements!((Report, Handle, LockedAllocator<System>): std::panic::UnwindSafe + std::panic::RefUnwindSafe);

/// Holding one keeps a closure or a future from being `Send`.
type Local = PhantomData<Rc<()>>;

const ONE_BLOCK: Stats = Stats {
    allocations: 1,
    deallocations: 1,
    reallocations: 0,
    bytes_allocated: 8_usize,
    bytes_deallocated: 8_usize,
    bytes_reallocated: 0_isize,
};

fn one_block() {
    black_box(Box::new(0_u64));
}

fn ready<T>(future: impl Future<Output = T>) -> T {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(value) => value,
        Poll::Pending => panic!("the future waits"),
    }
}

fn sendable<T: Send + 'static>(value: T) -> T {
    value
}

/// Makes a closure that is neither `Send` nor `FnMut`.
fn local(work: impl FnOnce()) -> impl FnOnce() {
    let marker = Local::default();
    move || {
        black_box(marker);
        work();
    }
}

#[test]
fn allocators_and_stats() {
    assert_eq!(
        [&WRAPPED, &HELD].map(|allocator| memory_measured(allocator, local(one_block))),
        [ONE_BLOCK; 2]
    );
    let mut stats = memory_measured::<System, _>(&HELD_SYSTEM, one_block);
    assert_eq!(stats - ONE_BLOCK, Stats::default());
    stats -= ONE_BLOCK;
    assert_eq!(stats, Stats::default());

    let Exclusive { stats, parked, timed_out, .. } =
        memory_measured_exclusive(&WRAPPED, Duration::ZERO, local(one_block));
    let _: (usize, bool) = (parked, timed_out);
    assert_eq!(stats, ONE_BLOCK);
}

#[test]
fn reports() {
    let name = String::from("borrowed");
    let (_, report): (Local, Report) = measure(|| {
        untracked::<()>(local(one_block));
        region::<()>(&name, local(one_block));
        Local::default()
    });
    let calls: [usize; 4] = [report.allocations, report.deallocations, report.reallocations, report.calls()];
    let bytes: [usize; 3] = [report.bytes_allocated, report.peak_bytes, report.retained_bytes];
    assert_eq!((calls, bytes), ([1, 1, 0, 1], [8, 8, 0]));

    let ((), report) = measure(local(one_block));
    let changes: (usize, isize) = (report.bytes_deallocated, report.bytes_reallocated);
    assert_eq!((report.stats(), changes), (ONE_BLOCK, (8, 0)));
    let _: &Report = report
        .assert_calls_at_most(1_usize)
        .assert_bytes_at_most(8_usize)
        .assert_peak_at_most(8_usize)
        .assert_retained_at_most(0_usize)
        .assert_no_leaks();
    let _: &Report = measure(|| ()).1.assert_no_allocations();
}

#[test]
fn handles_and_futures() {
    let work = local(one_block);
    assert_eq!(ready(measure_future(async { work() })).1.stats(), ONE_BLOCK);
    assert_eq!(ready(sendable(measure_future(async { one_block() }))).1.stats(), ONE_BLOCK);

    let ((), report) = measure(|| {
        let handle = Handle::current();
        handle.enter::<()>(local(one_block));
        let (outliving, work) = (sendable(handle.enter_future(async { one_block() })), local(one_block));
        ready(handle.enter_future(async { work() }));
        drop(handle);
        ready(outliving);
    });
    assert_eq!(report.allocations, 3);
}

#[test]
fn assertions_on_scaling_and_growth() {
    let mut runs = 0;
    let mut work = |_: usize| {
        runs += 1;
        one_block();
        Local::default()
    };
    assert_eq!(assert_constant_memory(&mut work).peak_bytes, 8_usize);
    let Scaling { units, heap_bytes_per_unit, stack_bytes_per_unit, .. } =
        assert_constant_memory_at(1_000_usize, &mut work);
    let _: (usize, f64) = (units, stack_bytes_per_unit);
    assert_eq!(heap_bytes_per_unit, 0.0_f64);

    let marker = Local::default();
    let mut operation = || (work(0), black_box(&marker));
    let ((), ()) = (assert_no_growth(&mut operation), assert_no_growth_over(1_000_usize, &mut operation));
    assert!(runs > 0);
}

#[cfg(feature = "async_tokio")]
#[tokio::test]
async fn futures_on_a_runtime_of_their_own() {
    let stats: Stats = sendable(probe_alloc::memory_measured_future(&WRAPPED, async { one_block() })).await;
    assert_eq!(stats, ONE_BLOCK);
}
