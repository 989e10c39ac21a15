//! Runs pieces of work at the same time. A panic on another thread goes on in the caller.

use std::thread::{self, ScopedJoinHandle};

fn result<T>(thread: ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Runs `first` on a new thread and `second` on this one, and returns both results.
pub fn side_by_side<A: Send, B>(first: impl FnOnce() -> A + Send, second: impl FnOnce() -> B) -> (A, B) {
    thread::scope(|scope| {
        let (first, second) = (scope.spawn(first), second());
        (result(first), second)
    })
}

/// Runs `work` on one thread for each core, but on at most `most`, and returns the results.
pub fn on_each_core<T: Send>(most: usize, work: impl Fn() -> T + Sync) -> Vec<T> {
    let count = thread::available_parallelism().map_or(1, usize::from).min(most);
    thread::scope(|scope| {
        Vec::from_iter((0..count).map(|_| scope.spawn(&work))).into_iter().map(result).collect()
    })
}
