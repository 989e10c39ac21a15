//! `alloc-flame doctor`: whether each backend works on this `machine`, and whether a `binary` can be
//! traced and symbolized. Each problem comes with its fix.

mod binary;
mod finding;
mod machine;

pub use binary::check_binary;
pub use finding::Finding;
pub use machine::check_machine;
