//! The memory of a whole process, for any program: `alloc-flame track`.
//!
//! The kernel keeps high-water marks of a process's resident and virtual size, but drops them when
//! the process ends. So the command runs under ptrace, which holds it for a moment as it exits.
//! Samples in between give the series, and stand in where ptrace cannot be had.
//!
//! `launch` starts the command, and `supervisor` watches it through `ptrace` and `signals`, filling
//! `process_tree` and `series`. `peaks` turns those into the `report`, which `plot` draws.

mod group_signals;
mod launch;
mod peaks;
mod plot;
mod process_tree;
mod ptrace;
mod report;
mod series;
mod signals;
mod supervisor;

pub use launch::Job;
pub use plot::plot;
pub use supervisor::run;
