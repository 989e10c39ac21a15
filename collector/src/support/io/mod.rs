//! Files, pipes and the terminal, as every command uses them.

pub mod child;
pub mod input;
pub mod interrupt;
pub mod output;
pub mod terminal;
