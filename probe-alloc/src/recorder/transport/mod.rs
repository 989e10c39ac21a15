//! The writing end of the memory that the builtin recorder shares with the collector.
//!
//! `connection` maps it, `chunks` takes room in it, and a `stream` writes entries there in an order
//! that the collector can restore. `wire/shared.rs` has the layout.

pub mod chunks;
pub mod connection;
mod stream;

pub use stream::Stream;
