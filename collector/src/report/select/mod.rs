//! What is taken from a profile. Every output format, the diff and the budgets read it through
//! this, so that they agree.
//!
//! `labels` names and picks tests, `trim` picks a stack's frames, `lines` the line to blame for it,
//! and `caveats` what must be said beside the figures.

mod caveats;
mod labels;
mod lines;
mod trim;

pub use caveats::{profile_caveats, test_caveats};
pub use labels::{labels, qualified_label, select};
pub use lines::{Line, blame, lines};
pub use trim::{Detail, View};
