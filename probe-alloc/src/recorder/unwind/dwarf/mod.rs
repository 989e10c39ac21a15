//! From a module's `.eh_frame` to the row that says how one frame finds its caller.
//!
//! This follows DWARF 5, section 6.4, and the Linux Standard Base's "Exception Frames". Anything
//! that it does not understand gives `None`, and the stack is cut there.

mod constants;
mod entries;
pub mod expression;
mod reader;
mod rows;
#[cfg(test)]
mod tests;

pub use rows::{Cfa, Interpreter, Row, Saved};
