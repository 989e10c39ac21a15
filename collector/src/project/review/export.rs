//! Writes a commit's files to a folder without modifying the user's repository.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result};

use super::git::{self, Reader, Repository};
use super::lfs;
use crate::support::io::output;

/// Writes the files of `commit` and of its submodules to `target`, and returns their names.
pub fn export(source: &Repository, commit: &str, target: &Path) -> Result<Vec<PathBuf>> {
    let store = target.join(".git");
    make_repository(source, commit, target)?;
    let reader = Reader::new(&source.root, &store)?;
    let entries = reader.entries(commit)?;
    fetch_missing(&reader, commit)?;

    let with_our_index = || {
        let mut git = reader.command();
        git.env("GIT_INDEX_FILE", store.join("index")).env("GIT_ATTR_SOURCE", commit);
        git.args(["-c", "core.sparseCheckout=false"]);
        git
    };
    let write = |settings: &[&str]| {
        let mut git = with_our_index();
        git.args(settings.iter().flat_map(|setting| ["-c", setting]));
        git.args(["checkout-index", "--force", "--prefix"]).arg(target.join(""));
        git
    };
    git::output(with_our_index().args(["read-tree", commit]))?;
    git::output(write(&lfs::OFF).arg("--all"))?;
    lfs::follow_head(source, target, &entries, write(&lfs::ON))?;

    let mut names = Vec::new();
    for entry in &entries {
        let name = &entry.path;
        // A submodule that the user has not checked out is missing on both sides.
        let Some((submodule, commit)) = source.submodule(entry) else {
            names.push(name.clone());
            continue;
        };
        let inner = export(&submodule, commit, &target.join(name)).with_context(|| {
            format!(
                "cannot check out the submodule {} at {commit}; run `git fetch origin {commit}` in it",
                name.display()
            )
        })?;
        names.extend(inner.into_iter().map(|inner| name.join(inner)));
    }
    Ok(names)
}

/// Creates a repository at `commit` with the source's tags, for build scripts that ask git for a version.
fn make_repository(source: &Repository, commit: &str, target: &Path) -> Result<()> {
    let format = format!("--object-format={}", source.ask(&["rev-parse", "--show-object-format"])?);
    let mut init = git::command(target);
    // The refs are written as files below, whichever format the user prefers.
    init.env("GIT_DEFAULT_REF_FORMAT", "files");
    git::output(init.args(["init", "--quiet", "--template=", &format]))?;
    let ask = |arguments: &[&str]| git::output(git::command(&source.root).args(arguments));
    let store = target.join(".git");
    output::write_file(&store.join("HEAD"), format!("{commit}\n").as_bytes())?;
    let tags = ask(&["for-each-ref", "--format=%(objectname) %(refname)", "refs/tags"])?;
    if !tags.is_empty() {
        output::write_file(&store.join("packed-refs"), &[&tags[..], b"\n"].concat())?;
    }
    // If the source is a shallow clone, the new repository's history must end at the same commits.
    match fs::read(source.root.join(git::path(&ask(&["rev-parse", "--git-path", "shallow"])?))) {
        Ok(ends) => output::write_file(&store.join("shallow"), &ends),
        Err(_) => Ok(()),
    }
}

/// Downloads in one request the files that a partial clone lacks. `checkout-index` would make one
/// request for each, while `pack-objects` asks for all that it is given before it starts.
fn fetch_missing(reader: &Reader, commit: &str) -> Result<()> {
    let tree = format!("{commit}^{{tree}}");
    let list = ["rev-list", "--objects", "--no-object-names", "--missing=print", &tree];
    let objects = git::output(reader.command().args(list))?;
    let objects = String::from_utf8_lossy(&objects);
    let missing: String =
        objects.lines().filter_map(|it| it.strip_prefix('?')).flat_map(|id| [id, "\n"]).collect();
    if !missing.is_empty() {
        let mut pack = reader.command();
        pack.args(["pack-objects", "--quiet", "--stdout", "--window=0"]).stdout(Stdio::null());
        git::output_for(&mut pack, missing.as_bytes()).context(
            "this clone lacks some of its files, and cannot fetch them; check that `git fetch` works",
        )?;
    }
    Ok(())
}
