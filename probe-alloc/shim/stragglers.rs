//! In a test binary, a thread waits as it ends for those of its threads that are ending too.
//!
//! `std::thread::scope` returns as soon as its closures have, before their threads have dropped
//! their thread-locals. Without the wait, whether those count as leaked would be a matter of chance.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::time::{Duration, Instant};

use crate::recorder::arch::Syscall;
use crate::recorder::os::{procfs, sys};

/// A thread that works for longer than this is not about to end.
const MAX_WORK: Duration = Duration::from_millis(2);
const MAX_WAIT: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_micros(50);

pub struct Started {
    parent: AtomicU32,
    tid: AtomicU32,
    has_returned: AtomicBool,
}

/// The threads that started last. A new one takes the place of the oldest.
// SAFETY: zeros are valid atomics.
static STARTED: [Started; 4096] = unsafe { std::mem::zeroed() };
static COUNT: AtomicUsize = AtomicUsize::new(0);

/// Cargo ends a test binary's name with a dash and a hash.
pub fn is_test_binary() -> bool {
    matches!(sys::exec_path().and_then(|path| path.to_bytes().last_chunk::<17>()), Some([b'-', hash @ ..]) if hash.iter().all(u8::is_ascii_hexdigit))
}

impl Started {
    /// Lists the calling thread, if this is a test binary.
    pub fn now(parent: u32) -> Option<&'static Self> {
        let started = is_test_binary().then(|| &STARTED[COUNT.fetch_add(1, Relaxed) % STARTED.len()])?;
        started.has_returned.store(false, Relaxed);
        started.tid.store(sys::thread_id(), Relaxed);
        started.parent.store(parent, Release);
        Some(started)
    }

    /// Call it when the thread's function has returned.
    pub fn finish(&self) {
        let (tid, since) = (sys::thread_id(), Instant::now());
        if self.tid.load(Relaxed) == tid {
            self.has_returned.store(true, Release);
        }
        let listed = STARTED.iter().take(COUNT.load(Relaxed));
        listed
            .filter(|child| child.parent.load(Acquire) == tid)
            .for_each(|child| child.wait_while_ending(since));
    }

    fn wait_while_ending(&self, since: Instant) {
        let tid = self.tid.load(Relaxed);
        let Some(first) = processor_time(tid) else { return };
        while let Some(used) = processor_time(tid).filter(|_| since.elapsed() < MAX_WAIT) {
            // A busy machine may keep the child from running, so its processor time counts, not the clock.
            let may_be_returning = procfs::is_runnable(tid) && used.saturating_sub(first) < MAX_WORK;
            if !may_be_returning && !self.has_returned.load(Acquire) {
                return;
            }
            // SAFETY: the call reads one `timespec`.
            let _ = unsafe { sys::call(Syscall::NANOSLEEP, [sys::timespec(POLL).as_ptr() as usize, 0]) };
        }
    }
}

/// The processor time that a thread has used, or `None` once the thread is gone.
fn processor_time(tid: u32) -> Option<Duration> {
    /// The kernel's number for a thread's clock is its id, inverted, above these three bits.
    const THREAD_SCHEDULER_CLOCK: i32 = 0b110;
    sys::time(!(tid as i32) << 3 | THREAD_SCHEDULER_CLOCK)
}
