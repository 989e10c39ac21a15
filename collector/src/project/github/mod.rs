//! The GitHub Action's logic: finding the base in a shallow checkout, and publishing the report.

mod api;
mod comment;
mod event;
mod publish;

pub use event::Event;
pub use publish::{Options, publish};

/// A variable of the runner's. An empty one counts as not set, as that is how a workflow unsets it.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
