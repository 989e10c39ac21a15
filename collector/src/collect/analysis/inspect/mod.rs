//! `--inspect`: what only the program's memory can tell.
//!
//! The `inspector` joins the shim's reports with the ledger's blocks, in each program's `heap`. When a thread
//! pauses, or on demand, `stops` has the program `freeze` for a `scan`. Meanwhile a `watcher` sees in which
//! `windows` of the run blocks are touched. All of it ends up in each account's `findings`. `writes` counts how far
//! blocks were written, and which of the traced `copies` were needless. Some scans also give `censuses`.

mod censuses;
mod copies;
mod findings;
mod freeze;
mod heap;
mod identity;
mod inspector;
mod marks;
mod scan;
mod stops;
mod watcher;
mod windows;
mod writes;

pub use inspector::Inspector;

/// The stack size of the helper threads, whatever `RUST_MIN_STACK` says.
const THREAD_STACK_BYTES: usize = 256 << 10;
