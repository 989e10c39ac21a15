//! Finds out, for each test, whether the change edited the test itself, what is under it, or both.
//!
//! Stacks cannot tell this: a constant may decide how much another line allocates, and a returned iterator
//! allocates with no frame of the library on its stack. So it is decided from the `changed_files`. `effects`
//! sorts them by what the build read, `packages` compares manifests and lock files, and `test_code` follows
//! an edit to the tests that use it.

mod changed_files;
mod effects;
mod packages;
mod test_code;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use cargo_metadata::Package;
use rustc_hash::FxHashSet;

use super::base::BuiltBase;
use super::git::Repository;
use crate::collect::symbolize::source::{Outline, TestItem};
use crate::profile::{Profile, Test, TestKey};
use crate::project::suite::{Suite, Unit, Workspace};
use crate::report::diff::Impact;
use crate::support::harnesses::doctest;
use changed_files::ChangedFile;
use effects::{Effects, Sorter};
use packages::{Lock, Resolved};
use test_code::{EditedCode, TestFile};

/// What changed for all the tests of one package.
#[derive(Clone, Copy)]
struct PackageChange {
    is_under_tests: bool,
    is_in_tests: bool,
}

struct Change<'a> {
    files: &'a [ChangedFile],
    units: &'a [Unit],
    members: &'a [Package],
    effects: Effects<'a>,
    /// The base's lock file and the head's.
    locks: [Lock; 2],
}

impl Change<'_> {
    /// Whether the package has nothing but tests, so that its dev-dependencies are what it tests.
    fn has_only_tests(&self, package: &str) -> bool {
        let checksum = |text: &str| Outline::read(text).map(|outline| outline.without_tests);
        let own =
            self.units.iter().filter(|it| it.package == package && !it.artifact.target.is_custom_build());
        own.flat_map(|it| &it.library_files).all(|path| checksum(&changed_files::text(path)) == checksum(""))
    }

    fn of_package(&self, name: &str) -> PackageChange {
        let under = |for_tests| self.locks.each_ref().map(|lock| lock.under(name, self.members, for_tests));
        let ([base, head], [base_with_tests, head_with_tests]) = (under(false), under(true));
        let is_edited = |package: &Resolved| self.effects.on_libraries.contains(package.0);
        let is_member = |package: &Resolved| self.members.iter().any(|member| *member.name == package.0);
        let (edited_members, edited_helpers): (Vec<Resolved>, Vec<Resolved>) =
            head_with_tests.difference(&head).copied().filter(is_edited).partition(is_member);
        let was_replaced = |old: &Resolved| {
            !head_with_tests.contains(old) && head_with_tests.iter().any(|new| new.0 == old.0)
        };
        // A member's frames are the library's even where it is a dev-dependency, so its edit is on both
        // sides.
        PackageChange {
            is_under_tests: self.effects.on_every_build
                || head.is_empty()
                || base != head
                || head.iter().any(is_edited)
                || !edited_members.is_empty(),
            is_in_tests: self.effects.on_all_tests.contains(name)
                || base_with_tests.difference(&base).any(was_replaced)
                || !edited_helpers.is_empty()
                || !edited_members.is_empty() && !self.has_only_tests(name),
        }
    }

    fn edits_doctest(&self, key: &TestKey) -> bool {
        // A doctest's name starts with the path of its file, or of the file that includes it.
        let name = Path::new(key.name.split(" - ").next().unwrap_or_default());
        let own = || self.units.iter().filter(|unit| Some(&unit.package) == key.package.as_ref());
        self.files.iter().any(|file| {
            let is_rust = file.has_extension("rs");
            (file.path.ends_with(name) || !is_rust && own().any(|it| it.library_files.contains(&file.path)))
                && test_code::edits_doctests(&file.base, &file.head, is_rust)
        })
    }
}

/// The test code of a test binary. A file of the library has some only where it says so.
fn test_files(unit: &Unit, library: &FxHashSet<&PathBuf>, changed: &[ChangedFile]) -> Vec<TestFile> {
    let read = |path: &PathBuf| {
        let items = |text: &str| TestItem::read(text, !library.contains(path));
        let head = items(&changed_files::text(path));
        let before = changed.iter().find(|file| file.path == *path);
        TestFile { path: path.clone(), base: before.map_or_else(|| head.clone(), |it| items(&it.base)), head }
    };
    unit.files.iter().filter(|path| path.extension().is_some_and(|it| it == "rs")).map(read).collect()
}

/// The impact on the tests in `profile` of the change since `commit`. `suite` is the head's.
pub fn since(commit: &str, workspace: &Workspace, suite: &Suite, profile: &Profile) -> Result<Impact> {
    let files = changed_files::since(commit, &Repository::around(&workspace.root)?)
        .with_context(|| format!("cannot read the merge base {commit:.12}"))?;
    of_files(files, workspace, suite, profile)
}

/// The impact on the tests in `profile` of the change from one commit to another, which is built as `head`.
pub(super) fn between(
    from: &str,
    to: &str,
    repository: &Repository,
    head: &BuiltBase,
    profile: &Profile,
) -> Result<Impact> {
    let files = changed_files::between(from, to, repository, &head.checkout.root)?;
    of_files(files, &head.workspace, &head.suite, profile)
}

fn of_files(
    files: Vec<ChangedFile>,
    workspace: &Workspace,
    suite: &Suite,
    profile: &Profile,
) -> Result<Impact> {
    let mut impact = Impact::default();
    if files.is_empty() {
        return Ok(impact);
    }
    let mut binaries: BTreeMap<TestKey, BTreeSet<TestKey>> = BTreeMap::new();
    for key in profile.tests.iter().map(Test::owner) {
        binaries.entry(key.of_binary()).or_default().insert(key);
    }
    let (units, root) = (&suite.units[..], workspace.root.canonicalize()?);
    let library = units.iter().flat_map(|unit| &unit.library_files).collect();
    let code_of = |key: &TestKey| {
        let (package, kind, name) = (key.package.as_ref()?, key.kind.as_ref()?, key.binary.as_ref()?);
        let unit = units.iter().find(|unit| unit.package == *package && unit.is_test_binary(kind, name))?;
        Some(test_files(unit, &library, &files))
    };
    let code = Vec::from_iter(binaries.keys().map(|key| code_of(key).unwrap_or_default()));
    let mentioned = code.iter().flatten().flat_map(|file| &file.head).flat_map(|it| &it.mentions).collect();

    let lock_path = root.join("Cargo.lock");
    let lock = changed_files::text(&lock_path);
    let old_lock = files.iter().find(|file| file.path == lock_path && !file.is_new);
    let change = Change {
        files: &files,
        units,
        members: workspace.members(),
        effects: Sorter::new(units, &root, mentioned).effects(&files),
        locks: [old_lock.map_or(&lock, |file| &file.base), &lock].map(|text| Lock::parse(text)),
    };
    let mut packages = BTreeMap::new();
    for ((binary, tests), code) in binaries.into_iter().zip(&code) {
        let Some(name) = binary.package else { continue };
        let package = *packages.entry(name).or_insert_with_key(|name| change.of_package(name));
        let edited = EditedCode::new(code, change.effects.data.iter().cloned());
        for key in tests {
            let is_edited = package.is_in_tests
                || match key.kind.as_deref() {
                    Some(doctest::KIND) => change.edits_doctest(&key),
                    _ => edited.reaches(&key.name),
                };
            match (is_edited, package.is_under_tests) {
                (true, false) => _ = impact.only_inputs.insert(key),
                (false, true) => _ = impact.unedited_tests.insert(key),
                (true, true) => _ = impact.both.insert(key),
                (false, false) => {}
            }
        }
    }
    Ok(impact)
}
