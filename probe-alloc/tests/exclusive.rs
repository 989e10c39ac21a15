//! The exclusive measurement. It is one test, as a second would compete for the turn.

mod support;

use std::alloc::System;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Barrier, OnceLock};
use std::thread;
use std::time::Duration;

use probe_alloc::{Exclusive, LockedAllocator, memory_measured_exclusive, untracked};
use support::block;

#[global_allocator]
static GLOBAL: LockedAllocator<System> = LockedAllocator::system();

const SHORT: Duration = Duration::from_millis(5);

/// What the measuring thread can learn of the other one.
#[derive(Default)]
struct Other {
    /// Its file of status in `/proc`, where there is one.
    stat: OnceLock<Option<PathBuf>>,
    is_calling: AtomicBool,
    has_returned: AtomicBool,
}

impl Other {
    /// Once the thread is making its call, being parked is all that can put it to sleep.
    fn wait_until_parked_or_returned(&self) {
        let Some(Some(stat)) = self.stat.get() else { return };
        let is_asleep =
            || untracked(|| std::fs::read_to_string(stat).is_ok_and(|stat| stat.contains(") S ")));
        while !self.has_returned.load(SeqCst) && !is_asleep() {
            thread::yield_now();
        }
    }

    fn wait_until_returned(&self) {
        wait_for(&self.has_returned);
    }
}

/// Measures `work` while another thread makes `call`, and says whether that returned meanwhile.
fn beside(max_wait: Duration, call: fn(&mut Vec<u8>), work: fn(&Other)) -> (Exclusive, bool) {
    let (barrier, other) = (Barrier::new(2), Other::default());
    let Other { stat, is_calling, has_returned } = &other;
    thread::scope(|scope| {
        scope.spawn(|| {
            stat.get_or_init(|| Some(std::fs::canonicalize("/proc/thread-self").ok()?.join("stat")));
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
            wait_for(is_calling);
            block(40);
            work(&other);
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
            let (result, had_returned) = beside(Duration::MAX, call, Other::wait_until_parked_or_returned);
            assert_eq!((result.stats.bytes_allocated, result.timed_out, had_returned), (40, false, false));
            // Without `/proc`, the measurement may end before the other thread has made its call.
            assert!(result.parked > 0 || !cfg!(target_os = "linux"));

            let (result, _) = beside(SHORT, call, Other::wait_until_returned);
            assert_eq!((result.stats.bytes_allocated, result.timed_out), (40, true));
            assert!(result.parked > 0);
        }

        let rival = |_: &mut Vec<u8>| {
            let refused = memory_measured_exclusive(&GLOBAL, SHORT, || drop(block(6)));
            assert_eq!((refused.stats.bytes_allocated, refused.timed_out), (6, true));
        };
        assert!(beside(Duration::MAX, rival, Other::wait_until_returned).0.timed_out);

        support::failure(|| {
            memory_measured_exclusive(&GLOBAL, Duration::MAX, || "x".parse::<u8>().map(drop).unwrap())
        });
        let after_panic = thread::spawn(|| memory_measured_exclusive(&GLOBAL, Duration::MAX, || ()));
        assert!(!after_panic.join().unwrap().timed_out);
    });
}
