//! The memory of a whole process, for any program: `alloc-flame track`.
//!
//! The kernel keeps high-water marks of a process's resident and virtual size, but drops them when
//! the process ends. So the command runs under ptrace, which holds it for a moment as it exits.
//! Samples in between give the series, and stand in where ptrace cannot be had.

mod family;
mod launch;
mod peaks;
mod plot;
mod ptrace;
mod report;
mod series;
mod signals;
mod supervisor;
mod twins;

pub use launch::Job;
pub use plot::plot;
pub use supervisor::run;
