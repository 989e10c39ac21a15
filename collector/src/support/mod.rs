//! What both halves use and neither owns. Nothing here knows of events or profiles.
//!
//! `arch`, `procfs`, `toolchain`, `harnesses` and `runtimes` each hold all that depends on one part of the
//! outside: the CPU, `/proc`, and the names in other people's code.

pub mod arch;
pub mod elf;
pub mod harnesses;
pub mod io;
pub mod narrow;
pub mod perf_commands;
pub mod procfs;
pub mod runtimes;
pub mod spare;
pub mod stack_size;
#[cfg(test)]
pub mod testing;
pub mod text;
pub mod toolchain;
pub mod tree;
