//! From the ledger's figures to a profile.
//!
//! `entries` gives each account its name, its symbolized stacks and its caveats. `visibility` and
//! `stackless` mark the figures as unknown where a recording cannot vouch for them. A `draft` holds
//! the entries of one or more recordings until they are sorted into a profile. The only figure that is
//! changed here is `leaked`, from which `entries` takes the blocks that libc keeps.

mod draft;
mod entries;
mod libraries;
pub mod stackless;
#[cfg(test)]
mod tests;
mod visibility;

pub use draft::{Draft, hidden_allocator, unseen_entries};
pub use entries::entries;
