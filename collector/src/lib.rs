//! The implementation of the `alloc-flame` command. It has no public API: use the command, and
//! the `probe-alloc` crate in tests.
//!
//! ```text
//!   process or recording ── collect ──> profile ── report ──> answers
//! ```
//!
//! Neither half imports the other. `project` and `cli` drive both, and `support` serves all.
//! `docs/architecture.md` has the whole map.

mod cli;
mod collect;
#[cfg(fuzzing)]
pub mod fuzz;
mod profile;
mod project;
mod report;
mod support;
mod track;

#[doc(hidden)]
pub use cli::main;
