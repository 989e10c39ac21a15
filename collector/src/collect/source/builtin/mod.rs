//! The builtin recorder: streams in shared memory, written by the shim or by `LockedAllocator`.
//!
//! ```text
//!   memory ─> chunks ─> cursor ─> merge ─> reader ─> events
//!                                            └─> processes: was each watched from its start to its end?
//! ```
//!
//! `run` starts the command, through a `fork_server` where that is quicker.

mod chunks;
mod compact;
mod cursor;
mod fork_server;
mod memory;
mod merge;
mod processes;
mod reader;
mod run;
mod setup;
pub mod shim;
#[cfg(test)]
mod tests;

#[cfg(fuzzing)]
pub use reader::read_words;
pub use run::{Step, record};
pub use setup::Setup;
