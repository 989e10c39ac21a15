//! The files that differ between a base and its head, with the texts that are compared.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::project::review::git::{self, Reader, Repository};

/// The extensions of the files whose contents decide what a change means.
const COMPARED: [&str; 4] = ["rs", "toml", "lock", "md"];

pub struct ChangedFile {
    /// This is canonical if the file exists. A submodule is one entry, with its folder's path.
    pub path: PathBuf,
    /// The path from the repository's root.
    pub name: PathBuf,
    pub is_new: bool,
    /// The texts are empty on a side that lacks the file, and for a kind of file that is not compared.
    pub base: String,
    pub head: String,
}

impl ChangedFile {
    pub fn has_extension(&self, wanted: &str) -> bool {
        self.name.extension().is_some_and(|extension| extension == wanted)
    }
}

pub fn text(path: &Path) -> String {
    String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned()
}

/// The names in the output of `--numstat`. Unlike `--name-only`, that compares contents, and so skips a file whose
/// date alone changed.
fn counted_names(counts: &[u8]) -> impl Iterator<Item = &Path> {
    git::records(counts).filter_map(|line| line.splitn(3, |&byte| byte == b'\t').last()).map(git::path)
}

/// Reads each of the files as `commit` has it, and as it is under `root`.
fn read<'a>(
    names: impl Iterator<Item = &'a Path>,
    reader: &Reader,
    commit: &str,
    root: &Path,
) -> Result<Vec<ChangedFile>> {
    let in_base: rustc_hash::FxHashSet<_> = reader.entries(commit)?.into_iter().map(|it| it.path).collect();
    let read = |name: &Path| {
        let (path, is_new) = (root.join(name), !in_base.contains(name));
        let (path, name) = (path.canonicalize().unwrap_or(path), name.to_owned());
        let mut file = ChangedFile { path, name, is_new, base: String::new(), head: String::new() };
        if COMPARED.iter().any(|extension| file.has_extension(extension)) && !file.path.is_dir() {
            file.head = text(&file.path);
            let mut blob = std::ffi::OsString::from(format!("{commit}:"));
            blob.push(&file.name);
            if !is_new {
                let base = git::output(reader.command().args(["cat-file", "blob"]).arg(blob))?;
                file.base = String::from_utf8_lossy(&base).into_owned();
            }
        }
        Ok(file)
    };
    names.map(read).collect()
}

/// The files that changed since `commit`, and those that git does not track.
pub fn since(commit: &str, repository: &Repository) -> Result<Vec<ChangedFile>> {
    Reader::briefly(&repository.root, |reader| {
        let ask = |arguments: &[&str]| git::output(reader.command().args(arguments));
        let counts = ask(&["diff-index", "-z", "--numstat", "--no-renames", commit, "--"])?;
        let others = ask(&["ls-files", "-z", "--others", "--exclude-standard"])?;
        // An untracked lock file is no change, because the base is built with a copy of it.
        let untracked = git::records(&others).map(git::path).filter(|path| !path.ends_with("Cargo.lock"));
        // Cargo marks a target directory, which is no part of the change even if git does not ignore it.
        let is_built =
            |name: &Path| name.ancestors().any(|it| repository.root.join(it).join("CACHEDIR.TAG").exists());
        let names = counted_names(&counts).chain(untracked.filter(|name| !is_built(name)));
        read(names, reader, commit, &repository.root)
    })
}

/// The files that changed from one commit to another, which is checked out at `checkout`.
pub fn between(from: &str, to: &str, repository: &Repository, checkout: &Path) -> Result<Vec<ChangedFile>> {
    Reader::briefly(&repository.root, |reader| {
        let arguments = ["diff-tree", "-r", "-z", "--numstat", "--no-renames", from, to, "--"];
        read(counted_names(&git::output(reader.command().args(arguments))?), reader, from, checkout)
    })
}
