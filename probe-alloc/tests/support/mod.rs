//! Shared by the test crates, each of which uses a part.
#![allow(dead_code)]

use std::hint::black_box;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

/// Whether failure messages can name call sites in this build.
pub const HAS_SITES: bool = cfg!(all(traced, feature = "symbolize"));

/// Says that a test cannot run. With `ALLOC_FLAME_NO_SKIP` set, it fails.
pub fn skip(reason: &str) {
    assert!(std::env::var_os("ALLOC_FLAME_NO_SKIP").is_none(), "this test {reason}");
    // Not `eprintln!`, which libtest hides for a test that passes.
    let name = std::thread::current().name().unwrap_or_default().to_owned();
    let _ = writeln!(std::io::stderr(), "skipped {name}: it {reason}");
}

/// One allocation of exactly `size` bytes.
#[inline(never)]
pub fn block(size: usize) -> Vec<u8> {
    black_box(Vec::with_capacity(size))
}

/// The message of the panic that `work` must end in.
#[track_caller]
pub fn failure<T>(work: impl FnOnce() -> T) -> String {
    let panic = catch_unwind(AssertUnwindSafe(|| drop(work()))).expect_err("it passed");
    let text = panic.downcast_ref::<&str>().map(|text| (*text).to_owned());
    text.or_else(|| panic.downcast_ref::<String>().cloned()).expect("the panic has no message")
}

#[track_caller]
pub fn assert_has(message: &str, part: &str) {
    assert!(message.contains(part), "`{part}` is not in:\n{message}");
}

/// Unwinds without running the panic hook, which would print and so allocate.
pub fn quiet_panic() {
    resume_unwind(Box::new(()));
}

/// Turns a hang into a failure.
pub fn finishes(work: impl FnOnce() + Send + 'static) {
    let (alive, ended) = channel::<()>();
    let thread = std::thread::spawn(move || {
        let _alive = alive;
        work();
    });
    assert_eq!(ended.recv_timeout(Duration::from_secs(240)), Err(RecvTimeoutError::Disconnected), "it hangs");
    thread.join().unwrap_or_else(|panic| resume_unwind(panic));
}

/// Whether `check` holds in a forked child. One that hangs is ended by an alarm.
#[cfg(unix)]
pub fn holds_in_child(check: impl FnOnce() -> bool) -> bool {
    // SAFETY: the child runs only `check`, and leaves without running destructors.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(120);
            libc::_exit((!catch_unwind(AssertUnwindSafe(check)).unwrap_or(false)).into());
        }
        let mut status = -1;
        child > 0 && libc::waitpid(child, &raw mut status, 0) == child && status == 0
    }
}

/// A seeded source of numbers below a bound.
pub fn random(mut seed: u64) -> impl FnMut(usize) -> usize {
    move |bound| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (seed >> 33) as usize % bound
    }
}
