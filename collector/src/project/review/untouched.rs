//! Finds the packages whose library code is unchanged, although their tests or test data were edited.
//!
//! Stacks cannot tell this: a constant, or a function that allocates nothing, may decide how much another
//! line allocates. So it is decided from the changed files, and any file that is not known to be harmless
//! counts as a change to the library.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use cargo_metadata::{MetadataCommand, Package};

use super::git::{self, Reader, Repository};
use crate::collect::symbolize::source::{Files, Outline, is_in_test_folder};

const DATA_FOLDERS: [&str; 6] =
    ["testdata", "test_data", "test-data", "fixtures", "snapshots", "proptest-regressions"];
/// The prefixes of the names of files and folders that no build reads.
const INERT_NAMES: [&str; 5] = [".git", ".alloc-flame", "alloc-flame", "LICENSE", "CHANGELOG"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Effect {
    None,
    OnTests,
    OnLibrary,
}

struct Change<'a> {
    repository: &'a Repository,
    reader: &'a Reader,
    commit: &'a str,
    files: Files,
}

impl Change<'_> {
    /// The changed and the untracked files, relative to the repository's root.
    fn paths(&self) -> Result<Vec<PathBuf>> {
        let ask = |arguments: &[&str]| git::output(self.reader.command().args(arguments));
        // Unlike `--name-only`, `--numstat` compares contents, and so skips a file whose date alone changed.
        let counts = ask(&["diff-index", "-z", "--numstat", "--no-renames", self.commit, "--"])?;
        let changed = git::records(&counts).filter_map(|line| line.splitn(3, |&byte| byte == b'\t').last());
        let others = ask(&["ls-files", "-z", "--others", "--exclude-standard"])?;
        // An untracked lock file is no change, because the base is built with a copy of it.
        let untracked = git::records(&others).map(git::path).filter(|path| !path.ends_with("Cargo.lock"));
        Ok(changed.map(git::path).chain(untracked).map(Path::to_owned).collect())
    }

    fn effect(&mut self, name: &Path) -> Effect {
        let path = self.repository.root.join(name);
        let package = self.files.package(&path);
        let is_built_in = package.as_ref().is_some_and(|package| package.builds_in(&path));
        let has_part =
            |is_wanted: &dyn Fn(&str) -> bool| name.iter().any(|it| is_wanted(&it.to_string_lossy()));
        let is_test_file = package.map_or_else(|| is_in_test_folder(name), |it| it.is_test_file(&path));
        let is_data = || has_part(&|part| DATA_FOLDERS.contains(&part));
        match name.extension().and_then(|extension| extension.to_str()) {
            _ if name.ends_with("Cargo.toml") => Effect::OnLibrary,
            _ if is_test_file => Effect::OnTests,
            Some("rs") => self.effect_of_source(name, &path),
            _ if is_built_in => Effect::OnLibrary,
            _ if is_data() => Effect::OnTests,
            Some("md") => Effect::None,
            _ if has_part(&|part| INERT_NAMES.iter().any(|start| part.starts_with(start))) => Effect::None,
            _ => Effect::OnLibrary,
        }
    }

    fn effect_of_source(&mut self, name: &Path, path: &Path) -> Effect {
        let blob = format!("{}:{}", self.commit, name.display());
        let before = git::output(self.reader.command().args(["cat-file", "blob", &blob]));
        let before = before.ok().and_then(|text| Outline::read(&String::from_utf8_lossy(&text)));
        match before.zip(self.files.outline(path)) {
            Some((before, after)) if before.without_tests == after.without_tests => Effect::OnTests,
            _ => Effect::OnLibrary,
        }
    }
}

fn folder(package: &Package) -> Option<PathBuf> {
    package.manifest_path.parent()?.canonicalize().ok()
}

/// Whether `package` or a member that it depends on is among `touched`.
fn builds_on(package: &Package, members: &[Package], touched: &BTreeSet<&str>) -> bool {
    let (mut seen, mut waiting) = (BTreeSet::from([package.name.as_str()]), vec![package]);
    while let Some(next) = waiting.pop() {
        let names = next.dependencies.iter().map(|dependency| dependency.name.as_str());
        let new: Vec<&str> = names.filter(|name| seen.insert(name)).collect();
        waiting.extend(members.iter().filter(|member| new.contains(&member.name.as_str())));
    }
    !seen.is_disjoint(touched)
}

/// The names of the packages in `workspace` whose library code has not changed since `commit`.
pub fn packages(commit: &str, workspace: &Path) -> Result<BTreeSet<String>> {
    let repository = Repository::around(workspace)?;
    let effects = Reader::briefly(&repository.root, |reader| {
        let mut change = Change { repository: &repository, reader, commit, files: Files::default() };
        let names = change.paths()?.into_iter();
        Ok(Vec::from_iter(names.map(|name| (change.effect(&name), repository.root.join(name)))))
    });
    let paths = effects.with_context(|| format!("cannot read the merge base {commit:.12}"))?.into_iter();
    let (of_library, others): (Vec<_>, Vec<_>) = paths.partition(|(effect, _)| *effect == Effect::OnLibrary);
    if !others.iter().any(|(effect, _)| *effect == Effect::OnTests) {
        return Ok(BTreeSet::new());
    }
    let members = (MetadataCommand::new().current_dir(workspace).no_deps().exec())
        .with_context(|| {
            format!("cannot list the packages of {}; check `cargo metadata`", workspace.display())
        })?
        .packages;

    let root = workspace.canonicalize()?;
    let mut touched = BTreeSet::new();
    for (_, path) in &of_library {
        let home = path.ancestors().find(|folder| folder.join("Cargo.toml").is_file());
        let member = members.iter().find(|member| home.is_some() && folder(member).as_deref() == home);
        let is_rust = path.extension().is_some_and(|extension| extension == "rs");
        // Any package may depend on other files, such as the lock file, cargo's settings or a non-member
        // crate.
        let Some(member) = member.filter(|_| is_rust || home != Some(&root)) else {
            return Ok(BTreeSet::new());
        };
        touched.insert(member.name.as_str());
    }
    let untouched = members.iter().filter(|member| !builds_on(member, &members, &touched));
    Ok(untouched.map(|member| member.name.to_string()).collect())
}
