//! Remembers the first run of each of the head's tests that changes files.
//!
//! Such a test may fill a cache that stays in the working tree. A second review of the same build would then
//! see only warm runs, and pass what the first review stopped.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::reruns;
use crate::collect::Mode;
use crate::profile::{self, Metric, Profile, Test};
use crate::project::suite::Suite;
use crate::support::io::output;

const FILE: &str = "first-runs";

pub struct FirstRuns {
    path: PathBuf,
    /// The file starts with this description of the build, and is void if it starts with another.
    key: String,
}

impl FirstRuns {
    pub fn of(own_dir: &Path, suite: &Suite, mode: Mode) -> Self {
        let built = suite
            .binaries
            .iter()
            .map(|it| (it.path(), it.path().metadata().and_then(|it| it.modified()).ok()));
        let key = format!("{} {mode:?} {:?}\0", env!("CARGO_PKG_VERSION"), Vec::from_iter(built));
        Self { path: own_dir.join(FILE), key }
    }

    /// Stores the runs in `head` if this build has none yet. Otherwise it returns the stored runs that made
    /// more calls or asked for more bytes than those in `head`.
    pub fn exchange(&self, head: &Profile) -> Result<Option<Profile>> {
        let stored = fs::read(&self.path).unwrap_or_default();
        let Some(Ok(mut first)) = stored.strip_prefix(self.key.as_bytes()).map(profile::from_bytes) else {
            return self.store(head).map(|()| None);
        };
        let is_usable = reruns::is_usable(head);
        let was_heavier = |first: &&Test| {
            head.tests.binary_search_by(|test| test.key.cmp(&first.key)).is_ok_and(|at| {
                let has_more = |metric| first.value(metric) > head.tests[at].value(metric);
                is_usable(&head.tests[at]) && (has_more(Metric::Calls) || has_more(Metric::Bytes))
            })
        };
        let heavier = reruns::Keys::from_iter(first.tests.iter().filter(was_heavier).map(Test::owner));
        first.tests.retain(|test| heavier.contains(&test.owner()));
        Ok((!first.tests.is_empty()).then_some(first))
    }

    fn store(&self, head: &Profile) -> Result<()> {
        let tests =
            Vec::from_iter(head.tests.iter().filter(|test| test.changes_files && !test.flaky).cloned());
        if tests.is_empty() {
            return Ok(());
        }
        let (recording, stacks) = (head.recording.clone(), head.stacks.clone());
        let first = Profile { recording, stacks, tests, ..Profile::default() }.sorted();
        output::write_file(&self.path, &[self.key.as_bytes(), &profile::to_bytes(&first)?].concat())
    }
}
