//! From raw stacks to frames with names, lines and origins, and to what a stack says about tests.
//!
//! A `resolver` serves one recording. It takes each `binary` from `symbols`, and uses it if it can `trust` it
//! to be the recorded one. `names` and `origin` complete a frame, and `class` sums up a stack. `types` infers
//! what a stack allocates, and `source` adds what only the source files can tell. A heap scan asks for a
//! binary's `variables`, and for the `references` (`Arc`, `Rc` and `Weak`) in its types.

mod binary;
mod case_part;
mod class;
mod class_cache;
mod debug_server;
mod dwarf;
mod excerpts;
mod libc_caches;
mod names;
mod origin;
mod printed_frames;
mod references;
mod resolver;
pub mod source;
mod symbol_table;
mod symbols;
mod trust;
mod types;
mod variables;

pub use binary::Binary;
pub use case_part::CasePart;
pub use class::Class;
pub use excerpts::excerpts;
pub use libc_caches::cached_by_libc;
pub use references::{Reference, References};
pub use resolver::{Resolver, Shelf};
pub use symbols::Symbols;
pub use types::layout;
#[cfg(fuzzing)]
pub use types::{Clue, infer, spell};
pub use variables::{Variables, declared_path};
