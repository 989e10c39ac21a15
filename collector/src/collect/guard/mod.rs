//! `--guard`: from the shim's reports to errors that name their blocks.
//!
//! The `checker` keeps each program's blocks with their stacks, and judges every free. What it finds,
//! and what the ledger can prove of an `unguarded` run, are `findings`. Their `outcome` needs symbols.

mod checker;
mod findings;
mod outcome;
mod unguarded;

pub use checker::Checker;
pub use findings::Finding;
