//! The exclusive measurement. It is one test, as a second would compete for the turn.

mod support;

use std::alloc::System;
use std::sync::Barrier;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Duration;

use probe_alloc::{Exclusive, LockedAllocator, memory_measured_exclusive};
use support::block;

#[global_allocator]
static GLOBAL: LockedAllocator<System> = LockedAllocator::system();

const SHORT: Duration = Duration::from_millis(5);

/// Measures `work` while another thread makes `call`, and says whether that returned meanwhile.
fn beside(max_wait: Duration, call: fn(&mut Vec<u8>), work: impl FnOnce(&AtomicBool)) -> (Exclusive, bool) {
    let (barrier, is_calling, has_returned) =
        (Barrier::new(2), AtomicBool::new(false), AtomicBool::new(false));
    thread::scope(|scope| {
        scope.spawn(|| {
            let mut own = block(8);
            barrier.wait();
            barrier.wait();
            is_calling.store(true, SeqCst);
            call(std::hint::black_box(&mut own));
            has_returned.store(true, SeqCst);
        });
        barrier.wait();
        let mut had_returned = false;
        let result = memory_measured_exclusive(&GLOBAL, max_wait, || {
            barrier.wait();
            wait_for(&is_calling);
            block(40);
            work(&has_returned);
            had_returned = has_returned.load(SeqCst);
        });
        (result, had_returned)
    })
}

fn wait_for(flag: &AtomicBool) {
    while !flag.load(SeqCst) {
        thread::yield_now();
    }
}

#[test]
fn parks_each_kind_of_call_for_a_bounded_time() {
    support::finishes(|| {
        let calls: [fn(&mut Vec<u8>); 3] =
            [|_| drop(block(8)), |own| *own = Vec::new(), |own| own.reserve_exact(99)];
        for call in calls {
            // Until a run sees the other thread arrive, which a busy machine can delay.
            loop {
                let (result, had_returned) = beside(Duration::MAX, call, |_| thread::sleep(4 * SHORT));
                assert_eq!(
                    (result.stats.bytes_allocated, result.timed_out, had_returned),
                    (40, false, false)
                );
                if result.parked > 0 {
                    break;
                }
            }
            let (result, _) = beside(SHORT, call, wait_for);
            assert_eq!((result.stats.bytes_allocated, result.timed_out), (40, true));
            assert!(result.parked > 0);
        }

        let rival = |_: &mut Vec<u8>| {
            let refused = memory_measured_exclusive(&GLOBAL, SHORT, || drop(block(6)));
            assert_eq!((refused.stats.bytes_allocated, refused.timed_out), (6, true));
        };
        assert!(beside(Duration::MAX, rival, wait_for).0.timed_out);

        support::failure(|| {
            memory_measured_exclusive(&GLOBAL, Duration::MAX, || "x".parse::<u8>().map(drop).unwrap())
        });
        let after_panic = thread::spawn(|| memory_measured_exclusive(&GLOBAL, Duration::MAX, || ()));
        assert!(!after_panic.join().unwrap().timed_out);
    });
}
