//! What the recorder asks of Linux and of the dynamic loader.

pub mod elf;
pub mod imports;
pub mod modules;
pub mod pages;
pub mod procfs;
pub mod sys;
