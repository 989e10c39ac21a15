//! `test --base`, `test --runs`, `diff` and `check`, on scratch git repositories.

mod base;
mod clones;
mod dependencies;
mod profiles;
mod scope;
pub mod scratch;
mod variation;
mod verdicts;
