//! `test --base`, `test --runs`, `diff` and `check`, on scratch git repositories.

mod base;
mod clones;
mod dependencies;
mod profiles;
pub mod scratch;
mod variation;
