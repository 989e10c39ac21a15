//! What reports show of a profile: trimmed stacks, the lines to blame, labels and caveats.
//! Every output format and the diff read a profile through these, so that they agree.

mod caveats;
mod labels;
mod lines;
mod trim;

pub use caveats::{profile_caveats, test_caveats};
pub use labels::{labels, qualified_label, select};
pub use lines::{Line, blame, lines};
pub use trim::{Detail, View};
