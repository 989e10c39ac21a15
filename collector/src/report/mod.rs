//! The reporting half: from profiles to answers.
//!
//! ```text
//!   profile ─> select ─> advice ─> diff ─> budget ─> render ─> serve
//! ```

pub mod advice;
pub mod budget;
pub mod diff;
pub mod render;
pub mod select;
pub mod serve;
