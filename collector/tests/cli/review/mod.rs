//! `test --base`, `test --runs`, `log`, `diff` and `check`, on scratch git repositories.

mod accept;
mod base;
mod children;
mod clones;
mod dependencies;
mod evidence;
mod impact;
mod init;
mod junit;
mod limits;
mod log;
mod profiles;
mod reuse;
mod scope;
pub mod scratch;
mod variation;
mod verdicts;
