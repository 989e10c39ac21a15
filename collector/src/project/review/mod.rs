//! Reviewing a change: two profiles that can be compared fairly.
//!
//! `base` finds the merge base with `git`, and builds it from a `checkout` into a `cache`.
//! `export` and `lfs` write the checkout's files, and `dependencies` spares it a second build. `compare`
//! runs both sides, with `reruns` to tell a change from chance. `record` is what it leaves for CI.
//! `untouched` finds the packages in which only tests changed.
//! `acceptance` keeps the growth that was accepted.

pub mod acceptance;
mod base;
mod cache;
mod checkout;
mod compare;
mod dependencies;
mod export;
pub mod git;
mod lfs;
mod manifest;
mod record;
pub mod reruns;
mod runner;
pub mod untouched;

pub use base::Base;
pub use compare::Comparison;
pub use git::Repository;
pub use record::Record;
pub use runner::Runner;
