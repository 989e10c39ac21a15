//! Whose event is it? A test is its thread, and another thread joins a test only on evidence: a
//! fork record, an inherited name that is unique, or the test being the only one in its process.
//!
//! `evidence` gathers what binaries and stacks show, `decision` picks an event's owner from that,
//! `attribution` gives each owner an account, and `naming` names the accounts at the end.
//! `case` leaves out the calls of a harness other than libtest, and `mappings` the memory that an allocator
//! maps. `books` joins all that to the ledger.

mod attribution;
mod books;
mod case;
mod decision;
mod evidence;
mod lookup;
mod mappings;
mod naming;
mod owner;
#[cfg(test)]
mod tests;

pub use attribution::Attribution;
pub use books::Books;
pub use mappings::{OlderMappings, knows_mappings};
pub use naming::{Named, name_accounts};
