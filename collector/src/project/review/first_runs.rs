//! Remembers the head's tests whose first run stood above their later ones.
//!
//! Such a test has filled a cache, which may stay in the working tree. The next review would then see only
//! warm runs, and pass what this one stopped.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::git;
use super::reruns::{self, Keys};
use crate::collect::Mode;
use crate::profile::{self, Metric, Note, Profile, Test};
use crate::project::suite::Suite;
use crate::report::diff::{BASE, Edits, HEAD, Range};
use crate::report::select::wording::first_few;
use crate::support::io::{output, terminal};

const FILE: &str = "first-runs";
const METRICS: [Metric; 2] = [Metric::Calls, Metric::Bytes];

pub struct FirstRuns {
    path: PathBuf,
    /// Describes the head's build and its tracked files.
    head_key: String,
    /// The tests that an earlier review stored, with all their runs.
    stored: Profile,
    is_of_same_head: bool,
    /// This review has found a stored test warm, so the stored runs are still the best evidence.
    is_needed: bool,
}

fn starts_cold(test: &Test) -> bool {
    !test.flaky
        && METRICS.iter().any(|&metric| Range::of(test, metric).is_some_and(Range::is_highest_unusual))
}

/// Whether the first run of `now` is like the later runs of `stored`, and unlike its first.
fn is_warm(now: &Test, stored: &Test) -> bool {
    METRICS.iter().any(|&metric| {
        let ranges = Range::of(stored, metric).zip(now.value(metric));
        ranges.is_some_and(|(stored, now)| stored.is_highest_unusual() && now <= stored.of_usual_runs().high)
    })
}

/// Takes the verdict from the head's tests that seem to have found a cache from before the review, such as one
/// that `cargo test` left. The base, in a fresh checkout, has had to make its own. `shared_leftovers` lists
/// the files that the base's tests have made and the head has too.
pub fn doubt_older_caches(
    [base, head]: &mut [Profile; 2],
    edits: &Edits,
    shared_leftovers: impl FnOnce() -> Result<Vec<PathBuf>>,
) -> Result<()> {
    let is_usable = reruns::is_usable(head);
    let is_in_doubt = |test: &&mut Test| {
        let found_a_cache = base.namesake(test).is_some_and(|base| starts_cold(base) && is_warm(test, base));
        found_a_cache && is_usable(test) && !starts_cold(test) && edits.spares_code_of(test)
    };
    let in_doubt = Vec::from_iter(head.tests.iter_mut().filter(is_in_doubt));
    let leftovers = if in_doubt.is_empty() { Vec::new() } else { shared_leftovers()? };
    if !leftovers.is_empty() {
        let files = first_few(&leftovers, |path| path.display().to_string());
        let cause = format!(
            "Its first run on the base filled a cache, and on the head it seems to have found one. Remove {files}, \
             and review again."
        );
        in_doubt.into_iter().for_each(|test| doubt(test, &cause));
    }
    Ok(())
}

fn doubt(test: &mut Test, cause: &str) {
    terminal::warn(format_args!("`{}` is incomplete. {cause}", test.key.name));
    test.quality.complete = Some(false);
    test.notes.push(Note::remark(cause));
}

impl FirstRuns {
    pub fn open(own_dir: &Path, suite: &Suite, mode: Mode) -> Result<Self> {
        let root = &suite.root;
        let tracked = git::output(git::command(root).args(["ls-files", "-z"]))?;
        let files = git::records(&tracked).map(|name| root.join(git::path(name)));
        let files = files.chain(suite.binaries.iter().map(|binary| binary.path().to_owned()));
        let times = Vec::from_iter(files.map(|path| path.metadata().and_then(|it| it.modified()).ok()));
        let hash = crc32fast::hash(format!("{times:?}").as_bytes());
        let (path, head_key) = (own_dir.join(FILE), format!("{mode:?} {hash}\0"));

        let bytes = fs::read(&path).unwrap_or_default();
        let stored = bytes.splitn(2, |&byte| byte == 0).nth(1).and_then(|it| profile::from_bytes(it).ok());
        let is_of_same_head = bytes.starts_with(head_key.as_bytes());
        Ok(Self { path, head_key, stored: stored.unwrap_or_default(), is_of_same_head, is_needed: false })
    }

    /// Finds the head's tests that have started warm this time. If the head is as it was, this returns their
    /// stored runs. Otherwise their cold figures are unknown, so those that were above the base lose their
    /// verdict.
    pub fn recall(&mut self, sides: &mut [Profile; 2]) -> Option<Profile> {
        let is_usable = reruns::is_usable(&sides[HEAD]);
        let was_worse = |stored: &Test| {
            sides[BASE]
                .namesake(stored)
                .is_some_and(|base| METRICS.iter().any(|&it| stored.value(it) > base.value(it)))
        };
        let warm = self.stored.tests.iter().filter(|stored| {
            sides[HEAD].namesake(stored).is_some_and(|now| is_usable(now) && is_warm(now, stored))
                && (self.is_of_same_head || was_worse(stored))
        });
        let warm: Keys = warm.map(Test::owner).collect();
        self.is_needed = !warm.is_empty();
        if self.is_of_same_head {
            let mut recalled = self.stored.clone();
            recalled.tests.retain(|test| warm.contains(&test.owner()));
            return self.is_needed.then_some(recalled);
        }
        let cause = format!(
            "It seems to have found a cache that an earlier review left, in which its first run was above the \
             base's. Remove that cache, or if there is none, the file `{FILE}` in alloc-flame's target folder."
        );
        sides[HEAD]
            .tests
            .iter_mut()
            .filter(|test| warm.contains(&test.key))
            .for_each(|test| doubt(test, &cause));
        None
    }

    /// Stores the tests of `head` that started cold, in the place of the stored ones that have run again.
    pub fn update(mut self, head: &Profile) -> Result<()> {
        let cold: Keys = head.tests.iter().filter(|test| starts_cold(test)).map(Test::owner).collect();
        let has_run_again = self.stored.tests.iter().any(|test| head.namesake(test).is_some());
        if self.is_needed || cold.is_empty() && !has_run_again {
            return Ok(());
        }
        self.stored = head.clone();
        self.stored.tests.retain(|test| cold.contains(&test.owner()));
        let stored = profile::to_bytes(&self.stored.sorted())?;
        output::write_file(&self.path, &[self.head_key.as_bytes(), &stored].concat())
    }
}
