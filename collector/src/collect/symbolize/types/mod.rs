//! What a stack allocates, from the generic arguments of the containers' own functions.
//!
//! ```text
//! vec/mod.rs      push<demo::Token, Global>         a `clue` in each frame of a container,
//! raw_vec/mod.rs  grow_one<demo::Token, Global>     from which `infer` makes `Vec<demo::Token>`,
//! raw_vec/mod.rs  finish_grow<Global>               and `spell` makes `Vec<Token>`
//! ```

mod closures;
mod clue;
mod infer;
mod spell;
#[cfg(test)]
mod tests;

pub use closures::Closures;
pub use clue::{Clue, is_container};
pub use infer::infer;
pub use spell::{spell, vec_of_boxed_array};
