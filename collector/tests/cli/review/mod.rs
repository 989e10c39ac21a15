//! `test --base`, `test --runs`, `diff` and `check`, on scratch git repositories.

mod base;
mod profiles;
pub mod scratch;
mod variation;
