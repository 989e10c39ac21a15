//! What is taken from a profile. Every output format, the diff and the budgets read it through
//! this, so that they agree.
//!
//! A `query` picks calls, by scope and by their `frames`. `labels` names and picks tests, `trim`
//! picks a stack's frames, `lines` the line to blame for it, `ranking` orders those across tests,
//! `types` sums up what they allocate, `remarks` what became of it, and `caveats` is what must be said
//! beside the figures. `holders`, `scans` and `advice` read what `--inspect` found.
//! A `period` picks a window of time, and `growth` reads the history in it. `attention` picks from all that what to say first.

mod advice;
pub mod attention;
mod caveats;
pub mod errors;
pub mod estimates;
mod frames;
pub mod growth;
mod holders;
mod labels;
mod lines;
mod period;
mod query;
mod ranking;
pub mod remarks;
pub mod scans;
mod selected;
mod trim;
mod types;

pub use advice::advice;
pub use caveats::{Caveat, estimate, inspection_caveats, profile_caveats};
pub use holders::{At, Held, Link, gains, holders, snapshot};
pub use labels::{labels, names, qualified_label, select};
pub use lines::{Line, blame_caller, lines};
pub use period::{NO_HISTORY, Period};
pub use query::{Query, narrow};
pub use ranking::{Grouping, Ranked, Ranking};
pub use selected::{SelectedProfile, SelectedTest};
pub use trim::{Detail, View};
pub use types::{Types, UNKNOWN_TYPE};
