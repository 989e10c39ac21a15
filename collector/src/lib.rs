//! The implementation of the `alloc-flame` command. It has no public API: use the command, and
//! the `probe-alloc` crate in tests. `docs/architecture.md` has the map.

mod attribute;
mod budget;
mod cli;
mod collect;
mod diff;
mod doctor;
mod elf;
mod event;
#[cfg(fuzzing)]
pub mod fuzz;
mod io;
mod kernel;
mod ledger;
mod probes;
mod profile;
mod render;
mod review;
mod source;
mod suite;
mod symbolize;
#[cfg(test)]
mod testing;
mod text;
mod track;
mod tree;
mod view;

#[doc(hidden)]
pub use cli::main;
