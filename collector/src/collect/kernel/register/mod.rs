//! A binary's probes as named events in tracefs, which is what `perf record -e` takes.
//!
//! `alloc-flame probes` registers them permanently, and the `perf` backend for one run.

mod probes;
mod tracefs;

pub use probes::{Probes, remove};
pub use tracefs::{Definition, Tracefs};
