//! The tracing core: it unwinds stacks, fires probes and writes the builtin recorder's ring.
//!
//! It is compiled into this crate and into the preload shim, which a bare `rustc` call builds, so
//! it uses no other crate. It runs inside an allocator, so it never allocates from one (its tables
//! are `mmap`ed), never panics, has no thread-local with `Drop`, and takes no lock.

pub mod announce;
mod build_id;
pub mod describe;
pub mod fire;
mod mappings;
mod output;
pub mod probes;
pub mod process;
pub mod record;
pub mod recorder;
pub mod ring;
pub mod sys;
mod table;
pub mod thread;
pub mod unwind;
// The collector compiles this file too, and is the only user of the decoding half.
#[allow(dead_code)]
pub mod wire;
mod workspace;

pub use output::Output;
