//! Heap errors: from the shim's reports under `--guard` to errors that name their blocks.
//!
//! The `checker` judges every free, by the ledger and by what each program's `heap` adds to that. Without
//! `--guard`, the ledger alone proves some errors (`unguarded`). Both give `findings`, which become `errors`
//! once their stacks have symbols. `announce` prints them while a command still runs.

mod announce;
mod checker;
mod errors;
mod findings;
mod heap;
#[cfg(test)]
mod tests;
mod unguarded;

pub use checker::Checker;
