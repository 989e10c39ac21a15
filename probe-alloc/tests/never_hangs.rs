//! What hangs an allocator that locks other threads out. Each case runs under every kind of measurement.

mod support;

use std::alloc::System;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::channel;
use std::sync::{Barrier, Mutex};
use std::thread;
use std::time::Duration;

use probe_alloc::{LockedAllocator, measure, memory_measured, memory_measured_exclusive};
use support::{block, finishes};

#[global_allocator]
static GLOBAL: LockedAllocator<System> = LockedAllocator::system();

/// Runs a closure, and returns the bytes that it allocated.
type Measure = fn(&mut dyn FnMut()) -> usize;

const MEASURES: [Measure; 3] = [
    |work| memory_measured(&GLOBAL, work).bytes_allocated,
    |work| measure(work).1.bytes_allocated,
    |work| memory_measured_exclusive(&GLOBAL, Duration::from_millis(10), work).stats.bytes_allocated,
];

/// More than a thread's start or a channel takes.
const LARGE: usize = 1 << 20;

fn under_each(case: fn(Measure)) {
    finishes(move || MEASURES.into_iter().for_each(case));
}

#[test]
fn a_panic_inside() {
    under_each(|measure| {
        assert!(catch_unwind(AssertUnwindSafe(|| measure(&mut || panic!("inside")))).is_err());
        assert_eq!(thread::spawn(move || measure(&mut || drop(block(5)))).join().unwrap(), 5);
        assert_eq!(measure(&mut || drop(block(7))), 7);
    });
}

#[test]
fn nesting() {
    under_each(|outer| {
        for inner in MEASURES {
            let total = outer(&mut || {
                block(1);
                assert_eq!(inner(&mut || drop(block(20))), 20);
                block(300);
            });
            assert_eq!(total, 321);
        }
    });
}

#[test]
fn spawn_and_join() {
    under_each(|measure| {
        let bytes = measure(&mut || thread::spawn(|| drop(block(LARGE))).join().unwrap());
        assert!((1..LARGE).contains(&bytes), "{bytes}");
    });
}

#[test]
fn waiting_for_a_mutex_whose_holder_allocates() {
    under_each(|measure| {
        let (mutex, barrier) = (Mutex::new(Vec::new()), Barrier::new(2));
        thread::scope(|scope| {
            scope.spawn(|| {
                let mut held = mutex.lock().unwrap();
                barrier.wait();
                *held = block(LARGE);
            });
            let bytes = measure(&mut || {
                barrier.wait();
                assert_eq!(mutex.lock().unwrap().capacity(), LARGE);
            });
            assert!(bytes < LARGE, "{bytes}");
        });
    });
}

#[test]
fn waiting_on_a_channel_whose_sender_allocates() {
    under_each(|measure| {
        let ((ask, questions), (answer, answers)) = (channel(), channel());
        let server = thread::spawn(move || answer.send(block(questions.recv().unwrap())).unwrap());
        let bytes = measure(&mut || {
            ask.send(LARGE).unwrap();
            assert_eq!(answers.recv().unwrap().capacity(), LARGE);
        });
        assert!(bytes < LARGE, "{bytes}");
        server.join().unwrap();
    });
}

#[test]
fn printing_while_another_thread_holds_stdout_and_allocates() {
    use std::io::Write;
    under_each(|measure| {
        let barrier = Barrier::new(2);
        thread::scope(|scope| {
            scope.spawn(|| {
                let _stdout = std::io::stdout().lock();
                barrier.wait();
                println!("{}", block(LARGE).capacity());
            });
            let bytes = measure(&mut || {
                barrier.wait();
                println!("measured");
                // The harness captures `println!` before it takes the lock.
                std::io::stdout().flush().unwrap();
            });
            assert!(bytes < LARGE, "{bytes}");
        });
    });
}

#[cfg(unix)]
#[test]
fn a_fork_inside_a_measurement_and_beside_one() {
    under_each(|measure| {
        let fork = || support::holds_in_child(|| measure(&mut || drop(block(9))) == 9);
        assert_eq!(measure(&mut || assert!(fork())), 0);
        measure(&mut || thread::scope(|scope| assert!(scope.spawn(fork).join().unwrap())));
    });
}

#[test]
fn allocating_and_measuring_in_a_thread_locals_destructor() {
    struct Last(Measure, std::sync::mpsc::Sender<usize>);
    impl Drop for Last {
        fn drop(&mut self) {
            block(3);
            self.1.send(self.0(&mut || drop(block(11)))).unwrap();
        }
    }
    thread_local!(static LAST: std::cell::Cell<Option<Last>> = const { std::cell::Cell::new(None) });
    under_each(|measure| {
        let (sender, receiver) = channel();
        measure(&mut || {
            let last = Last(measure, sender.clone());
            thread::spawn(move || LAST.set(Some(last))).join().unwrap();
        });
        assert_eq!(receiver.recv(), Ok(11));
    });
}
