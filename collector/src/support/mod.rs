//! What both halves use and neither owns. Nothing here knows of events or profiles.

pub mod elf;
pub mod io;
#[cfg(test)]
pub mod testing;
pub mod text;
pub mod tree;
