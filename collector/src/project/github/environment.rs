//! What the runner tells a step.

/// A variable of the runner's. An empty one counts as not set, as that is how a workflow unsets it.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
