//! Whole stacks from unwind tables, with no frame pointers, no lock and no read that can fault.
//!
//! | Module | Finds a stack by |
//! |---|---|
//! | `predictor` | trying the stacks that followed the previous one before, and checking them |
//! | `sizes` | hopping over frames of fixed size, and looking up what it meets; for stacks in random order |
//! | `walker` | following cached `rules`, until it meets the `last_walk` and its `checks` hold; or only to hash it |
//! | `general` | interpreting `dwarf` for every frame and register, as a signal's frame needs |
//!
//! Each is the fallback of the one above. `bounds` says which memory they may read, and `recent` speeds
//! up a walk of the innermost frames alone.

mod bounds;
mod checks;
mod dwarf;
mod general;
mod last_walk;
mod predictor;
mod recent;
mod rules;
mod sizes;
#[cfg(test)]
mod tests;
mod walker;

pub use bounds::StackBounds;
pub use predictor::Predictor;
pub use sizes::FrameSizes;
pub use walker::{Stack, Walker};
