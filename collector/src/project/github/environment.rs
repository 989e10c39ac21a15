//! Reads the environment variables that the GitHub runner gives a step.

/// An empty variable counts as unset, because that is how a workflow unsets one.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
