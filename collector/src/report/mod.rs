//! The reporting half: from profiles to answers.
//!
//! ```text
//!   profile ─> select ─> diff ─> budget ─> render ─> serve
//! ```

pub mod budget;
pub mod diff;
pub mod render;
pub mod select;
pub mod serve;
