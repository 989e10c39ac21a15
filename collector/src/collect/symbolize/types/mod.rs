//! What a stack allocates, from the generic arguments of the containers' own functions.
//!
//! ```text
//! vec/mod.rs      push<demo::Token, Global>         a `clue` in each frame of a container,
//! raw_vec/mod.rs  grow_one<demo::Token, Global>     from which `infer` makes `Vec<demo::Token>`,
//! raw_vec/mod.rs  finish_grow<Global>               and `spell` makes `Vec<Token>`
//! ```
//!
//! For a heap scan, `layouts` reads the `layout` of such a type from its `type_entries`, `boxing` says how small
//! its enums could be, and `in_place` finds the `collect` that gave a block another type.

mod boxing;
mod closures;
mod clue;
mod in_place;
mod infer;
pub mod layout;
mod layouts;
mod spell;
#[cfg(test)]
mod tests;
mod type_entries;

pub use closures::Closures;
pub use clue::{Clue, is_container};
pub use in_place::collected_in_place;
pub use infer::infer;
pub use layouts::Layouts;
pub use spell::{spell, vec_of_boxed_array};
