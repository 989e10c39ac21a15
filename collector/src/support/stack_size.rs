//! Keeps `RUST_MIN_STACK`, which is meant for the tests, from shrinking this program's own threads.

const VARIABLE: &str = "RUST_MIN_STACK";

/// std caches the variable when it starts its first thread. So this starts a thread while the variable is
/// unset, and then sets it again for child processes to inherit.
///
/// # Safety
/// The process has no other thread.
pub unsafe fn keep_default() {
    let Some(value) = std::env::var_os(VARIABLE) else { return };
    // SAFETY: no other thread can read the environment: the caller has none, and the one started here is
    // joined before the variable is set again.
    unsafe {
        std::env::remove_var(VARIABLE);
        let _ = std::thread::Builder::new().spawn(|| ()).map(std::thread::JoinHandle::join);
        std::env::set_var(VARIABLE, value);
    }
}
