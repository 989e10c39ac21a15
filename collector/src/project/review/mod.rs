//! Reviews a change by producing two profiles, of the merge base and of the head, that can be compared
//! fairly.
//!
//! `base` finds the merge base with `git`, and builds it into a `cache` from a `checkout` in one of the
//! `places`. `export`, `lfs` and `manifest` write the checkout's files, and `dependencies` saves compiling
//! those twice. `compare` runs both sides, with `reruns` of its `suspects` to tell a change from chance and
//! `first_runs` to remember a cold start, and `saved_review` keeps the result for later commands. `impact`
//! tells edited tests from edited code under them, and `acceptance` stores accepted growth. `log` reviews each commit
//! of a range with the same parts.

pub mod acceptance;
mod base;
mod cache;
mod cached_base;
mod checkout;
mod compare;
mod crowding;
mod dependencies;
mod export;
mod first_runs;
pub mod git;
pub mod impact;
mod lfs;
pub mod log;
mod manifest;
mod places;
mod replace;
pub mod reruns;
mod runner;
mod saved_review;
mod suspects;

pub use base::Base;
pub use compare::Comparison;
pub use git::Repository;
pub use runner::Runner;
pub use saved_review::SavedReview;
pub use suspects::Rules;
