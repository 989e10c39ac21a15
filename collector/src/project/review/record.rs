//! What `test --base` leaves in its folder for `github report`, which runs after the upload.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::git;
use crate::report::diff::Edits;
use crate::report::select::Query;
use crate::support::io::output;

#[derive(Serialize, Deserialize)]
pub struct Record {
    /// The merge base.
    pub commit: String,
    /// The head's cargo workspace, from which the profiles name the user's files.
    pub workspace: PathBuf,
    pub budgets: Option<PathBuf>,
    /// What `--scope`, `--focus` and `--ignore` said.
    #[serde(default)]
    pub flags: Query,
    /// As in [`Edits::untouched`].
    #[serde(default)]
    pub untouched: BTreeSet<String>,
}

impl Record {
    pub const FILE: &str = "review.json";
    pub const BASE_PROFILE: &str = "merge-base.json";
    pub const HEAD_PROFILE: &str = "profile.json";

    pub fn write(&self, folder: &Path) -> Result<()> {
        output::write_file(&folder.join(Self::FILE), &serde_json::to_vec(self)?)
    }

    /// `None` if no comparison was finished there.
    pub fn read(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join(Self::FILE);
        let read = || -> Result<Self> { Ok(serde_json::from_slice(&std::fs::read(&path)?)?) };
        let context = || format!("cannot read {}; run `alloc-flame test --base` again", path.display());
        path.exists().then(|| read().with_context(context)).transpose()
    }

    pub fn edits(&self) -> Result<Edits> {
        let mut edits = git::edits_since(&self.commit, &self.workspace)?;
        edits.untouched.clone_from(&self.untouched);
        Ok(edits)
    }
}
