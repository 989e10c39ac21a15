//! Budgets: what `alloc-flame.toml` allows, and whether a profile or a diff keeps to it.

mod accepted;
mod amount;
mod blind_spots;
mod config;
mod judge;
mod selection;
mod suite;
#[cfg(test)]
mod tests;
mod unexplained;
mod verdict;

pub use accepted::Accepted;
pub use amount::Amount;
pub use config::{Budgets, FILE_NAME};
pub use selection::Selection;
pub use verdict::{Breach, Excess, Outcome, Subject, Unjudged, Verdict};
