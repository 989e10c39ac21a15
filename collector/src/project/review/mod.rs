//! Reviewing a change: its merge base, built apart from the working tree, the reruns that tell a
//! change from chance, and the report on GitHub.

mod base;
mod cache;
mod checkout;
mod compare;
pub mod git;
mod manifest;
mod record;
pub mod reruns;
mod runner;

pub use base::Base;
pub use compare::Comparison;
pub use git::Repository;
pub use record::Record;
pub use runner::Runner;
