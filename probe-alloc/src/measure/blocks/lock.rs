//! The lock around the ledger. Unlike std's on some platforms, it never allocates. It is held across a
//! `fork`, as `malloc`'s locks are, so that the child finds the ledger consistent and unlocked.

use std::cell::UnsafeCell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use super::ledger::Ledger;
use crate::measure::thread_id::this_thread;

struct Locked {
    /// The thread that holds the lock, or 0.
    owner: AtomicUsize,
    /// The owner holds it for a fork, and is not using the ledger.
    is_held_for_fork: AtomicBool,
    ledger: UnsafeCell<Ledger>,
}

// SAFETY: only the owner touches the ledger.
unsafe impl Sync for Locked where Ledger: Send {}

static LOCKED: Locked = Locked {
    owner: AtomicUsize::new(0),
    is_held_for_fork: AtomicBool::new(false),
    ledger: UnsafeCell::new(Ledger::new()),
};

/// Takes the lock. Returns false if this thread holds it already.
fn acquire() -> bool {
    let (thread, mut attempts) = (this_thread(), 0_u32);
    while let Err(owner) = LOCKED.owner.compare_exchange(0, thread, Acquire, Relaxed) {
        match attempts {
            _ if owner == thread => return false,
            0..16 => std::hint::spin_loop(),
            16..24 => std::thread::yield_now(),
            _ => std::thread::sleep(Duration::from_micros(50)),
        }
        attempts = attempts.saturating_add(1);
    }
    true
}

/// `work` must not panic or use the global allocator. It is skipped only for a signal handler that
/// interrupts another `work`, where `malloc` could not be called either.
pub fn with_ledger<T>(work: impl FnOnce(&mut Ledger) -> T) -> Option<T> {
    let is_acquired = acquire();
    // Other fork handlers may allocate.
    if !is_acquired && !LOCKED.is_held_for_fork.swap(false, Acquire) {
        return None;
    }
    // SAFETY: this thread holds the lock, and no caller further out is using the ledger.
    let result = work(unsafe { &mut *LOCKED.ledger.get() });
    if is_acquired {
        LOCKED.owner.store(0, Release);
    } else {
        LOCKED.is_held_for_fork.store(true, Release);
    }
    Some(result)
}

/// Registers the fork handlers. Call it before the first use of the ledger. Threads that race may each
/// register them, which does no harm, whereas a fork could leave a `Once` locked for good.
pub fn prepare_for_forks() {
    #[cfg(unix)]
    {
        type Handler = extern "C" fn();
        unsafe extern "C" {
            safe fn pthread_atfork(before: Handler, in_parent: Handler, in_child: Handler)
            -> std::ffi::c_int;
        }
        extern "C" fn before() {
            if acquire() {
                LOCKED.is_held_for_fork.store(true, Relaxed);
            }
        }
        extern "C" fn after() {
            if LOCKED.owner.load(Relaxed) == this_thread() && LOCKED.is_held_for_fork.swap(false, Relaxed) {
                LOCKED.owner.store(0, Release);
            }
        }
        static IS_PREPARED: AtomicBool = AtomicBool::new(false);
        if !IS_PREPARED.load(Acquire) {
            IS_PREPARED.fetch_or(pthread_atfork(before, after, after) == 0, Release);
        }
    }
}
