//! Reviewing a change: its merge base, built apart from the working tree, the reruns that tell a
//! change from chance, and the report on GitHub.

mod checkout;
mod git;
pub mod github;
mod manifest;
mod record;
pub mod reruns;

pub use checkout::Checkout;
pub use git::Repository;
pub use record::Record;
