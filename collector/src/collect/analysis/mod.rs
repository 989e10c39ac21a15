//! What is added to the ledger's figures: `inspect` for `--inspect`, `guard` for heap errors, `history` for
//! `--every`, and `reconcile` for the check against the kernel's figures. The last two find a process that is
//! still `running`.
//!
//! An analysis reads the ledger while it counts, and in the end adds its own results to each [`Entry`].
//! It never changes a figure of the ledger's.

pub mod guard;
pub mod history;
pub mod inspect;
pub mod reconcile;
mod running;

use crate::collect::event::ProcessId;
use crate::collect::event::inspect::Serial;
use crate::collect::ledger::{AccountId, TallyId};
use crate::profile::Test;

/// An entry of the profile, with the ids under which the ledger and the analyses know its parts.
pub struct Entry {
    pub test: Test,
    pub account: AccountId,
    pub process: ProcessId,
    /// The tally of each of the test's sites.
    pub tallies: Vec<TallyId>,
    /// Under `--inspect`, the allocation that made the test's peak.
    pub peak_allocation: Option<Serial>,
}
