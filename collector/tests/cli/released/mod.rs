//! What was released keeps working. `probe-alloc/tests/released_api.rs` holds the library's API.

mod commands;
mod environment;
mod programs;

/// The commit of each release. `fixtures/released/record.py` makes the folder that a new one needs.
const RELEASES: &[&str] = &["1547beb", "dc63b77"];
