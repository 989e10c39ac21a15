//! Budgets: what `alloc-flame.toml` allows, and whether a profile or a diff keeps to it.

mod accepted;
mod amount;
mod config;
mod judge;
mod selection;
#[cfg(test)]
mod tests;

pub use accepted::Accepted;
pub use amount::Amount;
pub use config::{Budgets, FILE_NAME};
pub use judge::{Breach, Excess, Outcome, Verdict};
pub use selection::Selection;
