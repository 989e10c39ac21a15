//! Stops the threads of a running process, and works on it, in a way that it does not notice.
//!
//! A `tracee` is one thread, and `stopped` is all of them. A stop breaks off some system calls, so `resume` has
//! those go on, with the time that `waits` finds left. `borrow` has a thread make calls for us, unless its
//! `seccomp` filter forbids them. Both lead the thread through the `stub`.
//!
//! This process can be killed between any two steps. So each step leaves a thread in a state from which it finds its
//! own way back, and the kernel then lets it go.

#[cfg(target_arch = "x86_64")]
mod borrow;
#[cfg(target_arch = "x86_64")]
mod resume;
#[cfg(target_arch = "x86_64")]
mod seccomp;
mod stopped;
#[cfg(target_arch = "x86_64")]
mod stub;
mod tracee;
#[cfg(target_arch = "x86_64")]
mod waits;

#[cfg(target_arch = "x86_64")]
pub use borrow::Borrowed;
pub use stopped::{Stopped, while_stopped};
pub use tracee::Registers;
