//! The implementation of the `alloc-flame` command. It has no public API: use the command, and
//! the `probe-alloc` crate in tests. `docs/architecture.md` has the map.

mod budget;
mod cli;
mod diff;
mod io;
mod profile;
mod render;
mod review;
mod text;
mod track;
mod view;

#[doc(hidden)]
pub use cli::main;
