//! The rules of `docs/profiling.md`, on made-up recordings.

mod names;
mod owners;
mod recording;
