//! What a traced process tells the collector, and the memory that can carry it.
//!
//! The collector includes these files too, so they use nothing but std and each other. Every number
//! that is packed into a word is packed and unpacked here.

#![allow(dead_code, reason = "the decoding half is the collector's")]

pub mod description;
pub mod entry;
pub mod guard;
pub mod inspect;
pub mod pattern;
pub mod sample;
pub mod shared;
