//! Utilities for both the recording and the reporting half. Nothing here knows of events or profiles.
//!
//! `arch` isolates what depends on the CPU, `procfs` what depends on `/proc`, and `ptrace` all work on a stopped
//! process. `toolchain`, `harnesses` and `runtimes` isolate the names that we rely on in other people's code.

pub mod arch;
pub mod elf;
pub mod harnesses;
pub mod headroom;
pub mod io;
pub mod narrow_vec;
pub mod perf_commands;
pub mod procfs;
pub mod ptrace;
pub mod runtimes;
pub mod spare;
pub mod stack_size;
#[cfg(test)]
pub mod testing;
pub mod text;
pub mod threads;
pub mod toolchain;
pub mod tree;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks a mutex even if another thread panicked while it held the lock.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
