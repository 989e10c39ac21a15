//! The profile: where `collect` ends and `report` starts.
//!
//! It is symbolized and self-contained. `docs/profile-format.md` describes the stored form.

mod census;
mod entry;
mod errors;
mod file;
mod guard_results;
mod history;
mod holders;
mod inspected;
mod margins;
mod merge;
mod metric;
mod note;
mod one_time;
mod order;
mod part;
mod patterns;
mod quality;
mod recording;
mod reruns;
#[cfg(test)]
pub mod sample;
mod sampled;
mod scope;
mod series;
mod site;
mod sites;
mod stacks;
mod totals;
mod unexplained;
mod windows;
mod writes;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use census::{Census, Duplicates, EnumValues, Slack, SlackCause, VariantValues};
pub use entry::{Hook, Role, Status, Test, TestKey, Timeline};
pub use errors::{ErrorKind, HeapError, Layout, ProtectKey};
pub use file::{from_bytes, load, to_bytes};
pub use history::{History, Resident, ResidentParts, deepest_fall};
pub use holders::{Holder, Moment, Root, RootKind, Snapshot};
pub use inspected::Inspected;
pub use margins::Uncertainty;
pub use merge::merge;
pub use metric::Metric;
pub use note::{Note, NoteKind};
pub use part::Part;
pub use patterns::{Chains, Counted, Patterns, SHORT_BYTES};
pub use quality::{Coverage, Quality, Unexplained};
pub use recording::{Build, Partition, Recording, Source};
pub use sampled::Sampled;
pub use scope::Scope;
pub use series::{Outside, Point, Series, Window};
pub use site::{Growth, LIFETIME_BUCKETS, Mapped, Site};
pub use sites::Sites;
pub use stacks::{ByFrame, ByStack, Frame, FrameId, Origin, StackId, StackMap, StackSet, Stacks};
pub use totals::{Runs, Totals};
pub use writes::{Copies, Element, InUse, Original, Writes};

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Source text around the lines that allocate: file, then line number, then the line.
pub type Excerpts = BTreeMap<Arc<str>, BTreeMap<u32, String>>;

#[derive(Clone, Debug, Default)]
pub struct Profile {
    pub recording: Recording,
    pub stacks: Stacks,
    /// Sorted by key, with no key twice, once [`Profile::sorted`] has run or a file was read.
    pub tests: Vec<Test>,
    pub excerpts: Excerpts,
}

impl Profile {
    /// Everything that has a stack. Sorting, reading and writing find the stacks in use through this.
    pub fn places(&self) -> impl Iterator<Item = &Site> {
        self.tests.iter().flat_map(|test| {
            let of_holders = test.snapshots.iter().flat_map(|snapshot| &snapshot.places);
            test.sites.iter().chain(of_holders).chain(test.errors.iter().flat_map(HeapError::places))
        })
    }
}
