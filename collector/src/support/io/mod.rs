//! Files, pipes and the terminal, as every command uses them.

pub mod child;
pub mod clock;
pub mod input;
pub mod interrupt;
pub mod output;
pub mod pipeline;
pub mod screen;
pub mod spawn;
pub mod terminal;
