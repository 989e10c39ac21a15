//! The profile: where `collect` ends and `report` starts.
//!
//! It is symbolized and self-contained. `docs/profile-format.md` describes the stored form.

mod entry;
mod file;
mod merge;
mod metric;
mod order;
mod quality;
mod recording;
mod reruns;
#[cfg(test)]
pub mod sample;
mod scope;
mod site;
mod stacks;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use entry::{Hook, Runs, Status, Test, TestKey, Timeline, Totals};
pub use file::{from_bytes, load, to_bytes};
pub use merge::merge;
pub use metric::Metric;
pub use quality::{Coverage, Quality};
pub use recording::{Build, Partition, Recording, Source};
pub use scope::Scope;
pub use site::{Growth, LIFETIME_BUCKETS, Site};
pub use stacks::{Frame, FrameId, Origin, StackId, Stacks};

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
    /// The workspace's binaries that a test spawned. The profile must be sorted.
    pub fn children<'a>(&'a self, test: &'a Test) -> impl Iterator<Item = &'a Test> {
        let start = TestKey { name: format!("{}{}", test.key.name, Test::SPAWNS), ..test.key.clone() };
        let from = self.tests.partition_point(|other| other.key < start);
        self.tests[from..].iter().take_while(|other| other.parent.is_some() && other.owner() == test.key)
    }

    /// Every list of sites. Sorting, reading and writing find the stacks in use through this.
    fn site_lists(&self) -> impl Iterator<Item = &Vec<Site>> {
        self.tests.iter().map(|test| &test.sites)
    }

    fn site_lists_mut(&mut self) -> impl Iterator<Item = &mut Vec<Site>> {
        self.tests.iter_mut().map(|test| &mut test.sites)
    }
}
