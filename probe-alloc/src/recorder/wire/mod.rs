//! What a traced process tells the collector, and the memory that can carry it.
//!
//! The collector imports this module as `probe_alloc::wire`. Every number that is packed into a word
//! is packed and unpacked here.

#![allow(missing_docs, reason = "only the collector imports it")]

pub mod attach;
pub mod description;
pub mod entry;
pub mod footprint;
pub mod fork_server;
pub mod guard;
pub mod inspect;
pub mod mapping;
pub mod pattern;
pub mod sample;
pub mod shared;
pub mod written;

/// `None` travels as the word 0.
fn or_zero(word: Option<std::num::NonZeroU64>) -> u64 {
    word.map_or(0, std::num::NonZeroU64::get)
}
