//! What `test --base` saves in its output folder, so that `github report` and `accept` can use the review
//! later.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::{acceptance, git};
use crate::profile::{self, Profile};
use crate::report::budget::Budgets;
use crate::report::diff::{Edits, Impact};
use crate::report::select::Query;
use crate::support::io::output;

/// The file, in the target directory's `alloc-flame/`, that holds the path of the last review's folder.
const LAST_FOLDER: &str = "last-review";

#[derive(Serialize, Deserialize)]
pub struct SavedReview {
    /// The merge base.
    pub commit: String,
    /// The head's cargo workspace, to which the paths in the profiles are relative.
    pub workspace: PathBuf,
    pub budgets: Option<PathBuf>,
    /// The values of `--scope`, `--focus` and `--ignore`.
    #[serde(default)]
    pub flags: Query,
    #[serde(default)]
    pub impact: Impact,
    #[serde(default)]
    pub uses_nextest: bool,
    /// The flags that reproduce this review on another machine.
    #[serde(default)]
    pub arguments: Vec<String>,
}

impl SavedReview {
    pub const FILE: &str = "review.json";
    pub const BASE_PROFILE: &str = "merge-base.json";
    pub const HEAD_PROFILE: &str = "profile.json";

    pub fn write(&self, folder: &Path) -> Result<()> {
        output::write_file(&folder.join(Self::FILE), &serde_json::to_vec(self)?)
    }

    /// Returns `None` if no comparison was finished in `folder`.
    pub fn read(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join(Self::FILE);
        let read = || -> Result<Self> { Ok(serde_json::from_slice(&std::fs::read(&path)?)?) };
        let context = || format!("cannot read {}; run `alloc-flame test --base` again", path.display());
        path.exists().then(|| read().with_context(context)).transpose()
    }

    /// Notes where the last review of a workspace is, or that its last run left none.
    pub fn set_last_folder(own_dir: &Path, folder: Option<&Path>) -> Result<()> {
        let note = own_dir.join(LAST_FOLDER);
        let _ = std::fs::remove_file(&note);
        folder.map_or(Ok(()), |folder| output::write_file(&note, folder.as_os_str().as_bytes()))
    }

    pub fn last_folder(own_dir: &Path) -> Option<PathBuf> {
        std::fs::read(own_dir.join(LAST_FOLDER)).ok().map(|bytes| git::path(&bytes).to_owned())
    }

    /// Loads the base's and the head's profiles.
    pub fn profiles(folder: &Path) -> Result<[Profile; 2]> {
        let load = |name| profile::load(&folder.join(name));
        Ok([load(Self::BASE_PROFILE)?, load(Self::HEAD_PROFILE)?])
    }

    /// Loads the budgets, together with any growth that has been accepted since the review.
    pub fn budgets(&self) -> Result<Option<Budgets>> {
        let Some(path) = &self.budgets else { return Ok(None) };
        let mut budgets = Budgets::load(path)?;
        budgets.accepted = acceptance::since(&self.commit, &self.workspace)?;
        Ok(Some(budgets))
    }

    pub fn edits(&self) -> Result<Edits> {
        let mut edits = git::edits_since(&self.commit, &self.workspace)?;
        edits.impact.clone_from(&self.impact);
        Ok(edits)
    }
}
