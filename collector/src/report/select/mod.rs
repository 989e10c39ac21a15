//! What reports take from a profile. Every output format, the diff and the budgets read a profile through
//! this module, so that they agree.
//!
//! | Step | Modules |
//! |---|---|
//! | Pick the calls | `query`, with the globs of `frames` and a `period`, makes the view in `selected`; `labels` names and picks tests |
//! | Find the call sites | `trim` shortens a stack, `blame` picks its frame, and `call_site` groups the stacks |
//! | Rank them | `ranking`, with each row's `types` |
//! | Read what a mode adds | `holders` and `scans` for `--inspect`, `growth` for `--every`, `estimates` for `--sample`, `errors` for `--guard` |
//! | Put it in words | `caveats`, `remarks`, `unknown` and `wording` |

pub mod blame;
mod call_site;
mod caveats;
pub mod errors;
pub mod estimates;
mod frames;
pub mod growth;
mod holders;
mod labels;
mod period;
mod query;
mod ranking;
pub mod remarks;
pub mod scans;
mod selected;
mod trim;
mod types;
pub mod unknown;
pub mod wording;

pub use call_site::{CallSite, Grouper, Grouping, Part, SiteKey, TestSites};
pub use caveats::{Caveat, estimate, inspection_caveats, profile_caveats};
pub use holders::{At, Held, Link, gains, holders, snapshot};
pub use labels::{labels, names, qualified_label, select, target_path};
pub use period::{NO_HISTORY, Period};
pub use query::{Query, narrow};
pub use ranking::{Details, Ranked, Ranking, break_ties_by_function, rank};
pub use selected::{Narrowing, SelectedProfile, SelectedTest};
pub use trim::{Detail, FoldMemory, SharedTrimming, View, crate_of};
pub use types::{Shares, Types, UNKNOWN_TYPE};
