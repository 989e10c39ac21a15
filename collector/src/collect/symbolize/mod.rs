//! From raw stacks to frames with names, lines and origins, and to what a stack says about tests.

mod binary;
mod class;
mod classes;
mod debug_file;
mod excerpts;
mod names;
mod origin;
mod resolver;
mod trust;

pub use binary::{Binary, Symbols};
pub use class::Class;
pub use excerpts::excerpts;
pub use resolver::Resolver;
