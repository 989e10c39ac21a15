//! Files, pipes and the terminal, as every command uses them.

pub mod child;
pub mod input;
pub mod interrupt;
pub mod output;
mod spawn;
pub mod terminal;
