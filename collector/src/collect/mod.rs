//! The recording half: from a running program, or another tool's recording, to a profile.
//!
//! A `session` starts a recording and ends it. Its `source` yields `event`s, with the help of the `kernel`
//! for perf and eBPF. `attribute` decides which test an event belongs to, by the names that `symbolize`
//! finds, and the `ledger` counts it. An `analysis` adds what `--inspect`, `--guard` or `--every` asked
//! for, and `assemble` makes the profile. `doctor` checks whether a machine or a binary can be traced.

mod analysis;
mod assemble;
mod attribute;
pub mod doctor;
pub mod event;
pub mod kernel;
mod ledger;
mod session;
pub mod source;
pub mod symbolize;

pub use assemble::{Draft, hidden_allocator, unseen_entries};
pub use ledger::sum_of_processes;
#[cfg(fuzzing)]
pub use session::Spool;
pub use session::{
    Backend, Collector, Mode, Plan, Requests, RunningProfile, Tracer, attach, backend_for, read_recording,
};
