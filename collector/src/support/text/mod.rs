//! Pure functions on text: numbers for people, escaping, and the parts of a Rust symbol.

pub mod cxx;
mod escape;
mod numbers;
pub mod symbol;

pub use escape::{escape_xml, printable, printable_lines, shell_word};
pub use numbers::{counted, grouped, size, time};
