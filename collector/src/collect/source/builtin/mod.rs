//! The builtin recorder: streams in shared memory, written by the shim or by `LockedAllocator`.
//!
//! ```text
//!   memory ─> chunks ─> cursor ─> merge ─> reader ─> events
//!                                            └─> processes: was each watched from its start to its end?
//! ```
//!
//! A `recording` drives those. `run` starts a command for it, through a `fork_server` where that is quicker, and
//! `attach` puts the shim into a process that is already running.

#[cfg(target_arch = "x86_64")]
pub mod attach;
mod chunks;
mod compact;
mod cursor;
mod fork_server;
mod memory;
mod merge;
mod processes;
mod reader;
mod recording;
mod run;
mod setup;
pub mod shim;
#[cfg(test)]
mod tests;

#[cfg(fuzzing)]
pub use reader::read_words;
pub use recording::Step;
pub use run::record;
pub use setup::Setup;
