//! What only the source can tell: which code is a test's, and what a macro or a derive wrote.
//!
//! An `outline` is read from one file, with the help of `attributes`. `compiled` has the files that rustc
//! read for the library; for any other, `files` finds its `package`. With those, `library` marks a profile's
//! sites and `expansions` renames its frames. A review compares the `test_items` of a file's two versions.

mod attributes;
mod compiled;
mod expansions;
mod files;
mod library;
mod outline;
mod package;
mod test_items;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use rustc_hash::FxHashMap;

pub use compiled::Compiled;
use files::Files;
pub use library::Judge;
pub use outline::Outline;
pub use package::is_in_test_folder;
pub use test_items::{ItemKind, Mention, TestItem};

use crate::profile::Profile;
use crate::support::locked;

/// Where each frame's file is on this machine.
type Paths = FxHashMap<Arc<str>, Arc<Path>>;

/// Adds what the sources say to a profile that is not sorted yet. A file that was modified after `built` is
/// ignored, since its lines are no longer those of the program. `known` has read the sources of a suite already.
pub fn annotate(
    profile: &mut Profile,
    paths: &Paths,
    built: Option<SystemTime>,
    known: Option<&Mutex<Judge>>,
) {
    let new = Mutex::new(Judge::new(profile.tests.iter().map(|test| &test.key), Arc::default(), built));
    let mut judge = locked(known.unwrap_or(&new));
    // Marking comes first: renaming makes a derived `clone` std's, but it must count as the library's.
    library::mark(profile, paths, &mut judge);
    expansions::rename(profile, paths, judge.files());
}
