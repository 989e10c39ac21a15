//! Where accepted growth is kept, and which of it belongs to the change under review.
//!
//! Each acceptance is a file with a name of its own, so branches never conflict. It counts only
//! while the base lacks it, so it ends with the merge of its change.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::hash::{BuildHasher, RandomState};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::git::{self, Repository};
use crate::report::budget::Accepted;
use crate::support::io::{output, terminal};

/// The folder of acceptances, in the workspace's root.
const FOLDER: &str = ".alloc-flame";
const PREFIX: &str = "accepted-";
const SUFFIX: &str = ".toml";

fn is_acceptance(name: &OsStr) -> bool {
    name.to_str().is_some_and(|name| name.starts_with(PREFIX) && name.ends_with(SUFFIX))
}

/// What was accepted in `workspace` after the commit `base`, committed or not.
pub fn since(base: &str, workspace: &Path) -> Result<Accepted> {
    let folder = workspace.join(FOLDER);
    let list = || std::fs::read_dir(&folder)?.map(|entry| Ok(entry?.file_name())).collect();
    let mut names: BTreeSet<_> = match list() {
        Err(error) if matches!(std::io::Error::kind(&error), ErrorKind::NotFound) => BTreeSet::new(),
        listed => listed.with_context(|| format!("cannot read the folder {}", folder.display()))?,
    };
    names.retain(|name| is_acceptance(name));
    if !names.is_empty() {
        // Files are matched by name alone, or moving the workspace would revive every old acceptance.
        for entry in Repository::around(workspace)?.entries(base)? {
            names.remove(entry.path.file_name().unwrap_or_default());
        }
    }
    let mut accepted = Accepted::default();
    names.iter().try_for_each(|name| accepted.add_file(&folder.join(name)))?;
    Ok(accepted)
}

/// Writes a new file, and returns its path.
pub fn add(workspace: &Path, text: &str) -> Result<PathBuf> {
    // The name is random rather than a hash of the text, since two branches may accept the same amount.
    let random = RandomState::new().hash_one(text);
    let path = workspace.join(FOLDER).join(format!("{PREFIX}{random:016x}{SUFFIX}"));
    output::create_dir(&workspace.join(FOLDER))?;
    output::write_file(&path, text.as_bytes())?;
    if git::output(git::command(workspace).args(["check-ignore", "--quiet"]).arg(&path)).is_ok() {
        terminal::warn(format_args!(
            "git ignores {FOLDER}, so CI would not see this file; use `git add --force`"
        ));
    }
    Ok(path)
}
