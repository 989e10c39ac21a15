//! What the recorder asks of Linux and of the dynamic loader.

pub mod elf;
pub mod modules;
pub mod procfs;
pub mod sys;
