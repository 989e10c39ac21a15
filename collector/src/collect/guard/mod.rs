//! `--guard`: from the shim's reports to errors that name their blocks.
//!
//! The `checker` keeps each program's `heap`, and judges every free. What it finds,
//! and what the ledger can prove of an `unguarded` run, are `findings`. Their `outcome` needs symbols.

mod checker;
mod findings;
mod heap;
mod outcome;
mod unguarded;

pub use checker::Checker;
pub use findings::Finding;
pub use outcome::Outcome;

/// The ledger must know the origin of every block in the shim's quarantine, which holds half as many.
pub const REMEMBERED_FREES: usize = 1 << 15;
