//! Keeps `RUST_MIN_STACK`, which is meant for the tests, from shrinking this program's own threads.

const VARIABLE: &str = "RUST_MIN_STACK";

/// std reads the variable once, for the first thread. So that one is started while it is unset,
/// and every child process still inherits it.
///
/// # Safety
/// The process has no other thread.
pub unsafe fn keep_default() {
    let Some(value) = std::env::var_os(VARIABLE) else { return };
    // SAFETY: the caller's promise, and the one thread that starts here is joined.
    unsafe {
        std::env::remove_var(VARIABLE);
        let _ = std::thread::Builder::new().spawn(|| ()).map(std::thread::JoinHandle::join);
        std::env::set_var(VARIABLE, value);
    }
}
