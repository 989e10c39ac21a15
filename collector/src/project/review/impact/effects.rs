//! Sorts the changed files by what they can affect: a package's library, its tests, or every build.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::path::Path;

use rustc_hash::{FxHashMap, FxHashSet};

use super::changed_files::{self, ChangedFile};
use super::packages::ManifestChange;
use crate::collect::symbolize::source::{Mention, Outline, TestItem, is_in_test_folder};
use crate::project::suite::{Unit, Watched};

/// What no build reads in a folder of one of these names is the tests' data.
const DATA_FOLDERS: [&str; 6] =
    ["testdata", "test_data", "test-data", "fixtures", "snapshots", "proptest-regressions"];
/// The prefixes of the names of files and folders that no library reads while it runs.
const INERT_NAMES: [&str; 5] = [".git", ".alloc-flame", "alloc-flame", "LICENSE", "CHANGELOG"];
/// The prefixes of the names of the files and folders that set up every build.
const SETTINGS: [&str; 2] = [".cargo", "rust-toolchain"];

/// The sets hold the names of packages.
#[derive(Default)]
pub struct Effects<'a> {
    /// Something changed that any package may be built on.
    pub on_every_build: bool,
    pub on_libraries: BTreeSet<String>,
    /// The packages in which something changed that any of their tests may use.
    pub on_all_tests: BTreeSet<&'a str>,
    /// The ways in which test code may refer to the data that changed.
    pub data: Vec<Mention>,
}

/// The ways in which a string can name a file itself.
fn file_mentions(path: &Path) -> impl Iterator<Item = Mention> {
    let names = [path.file_name(), path.file_stem()].into_iter().flatten();
    names.map(|name| Mention::PathPart(name.to_string_lossy().into_owned()))
}

pub struct Sorter<'a> {
    units: &'a [Unit],
    /// The workspace's canonical root.
    root: &'a Path,
    /// All that the suite's test code mentions.
    mentioned: FxHashSet<&'a Mention>,
    /// The packages whose library files have a string that ends in each path part. They are read on first
    /// use.
    readers: OnceCell<FxHashMap<Mention, BTreeSet<&'a str>>>,
}

impl<'a> Sorter<'a> {
    pub fn new(units: &'a [Unit], root: &'a Path, mentioned: FxHashSet<&'a Mention>) -> Self {
        Self { units, root, mentioned, readers: OnceCell::new() }
    }

    /// The packages whose library files name the file at `path`.
    fn readers(&self, path: &Path) -> impl Iterator<Item = String> {
        let readers = self.readers.get_or_init(|| {
            let files =
                self.units.iter().flat_map(|unit| unit.library_files.iter().map(|it| (it, &*unit.package)));
            let mut readers: FxHashMap<_, BTreeSet<_>> = FxHashMap::default();
            for (file, package) in
                BTreeSet::from_iter(files.filter(|(it, _)| it.extension() == Some("rs".as_ref())))
            {
                let mentions =
                    TestItem::read(&changed_files::text(file), true).into_iter().flat_map(|it| it.mentions);
                for part in mentions.filter(|it| matches!(it, Mention::PathPart(_))) {
                    readers.entry(part).or_default().insert(package);
                }
            }
            readers
        });
        file_mentions(path).take(1).filter_map(|name| readers.get(&name)).flatten().map(|&it| it.to_owned())
    }

    pub fn effects(&self, files: &[ChangedFile]) -> Effects<'a> {
        let mut effects = Effects::default();
        for file in files {
            let around = self.units.iter().filter(|unit| file.path.starts_with(&unit.folder));
            let home = around.max_by_key(|unit| unit.folder.as_os_str().len());
            if file.name.ends_with("Cargo.toml") && self.manifest(file, home, &mut effects) {
                continue;
            }
            if file.path != self.root.join("Cargo.lock") {
                self.file(file, home, &mut effects);
            }
        }
        effects
    }

    /// Returns whether the file is a manifest that the build used.
    fn manifest(&self, file: &ChangedFile, home: Option<&'a Unit>, effects: &mut Effects<'a>) -> bool {
        let (is_root, owner) =
            (file.path.parent() == Some(self.root), home.filter(|it| file.path.parent() == Some(&it.folder)));
        let change = ManifestChange::between(&file.base, &file.head);
        effects.on_every_build |= is_root && change.settings;
        effects.on_libraries.extend(change.inherited);
        effects.on_libraries.extend(owner.filter(|_| change.settings).map(|it| it.package.clone()));
        effects.on_all_tests.extend(owner.filter(|_| change.dev_dependencies).map(|it| &*it.package));
        is_root || owner.is_some()
    }

    fn file(&self, file: &ChangedFile, home: Option<&'a Unit>, effects: &mut Effects<'a>) {
        let is_in = |paths: &[std::path::PathBuf]| paths.iter().any(|path| path.starts_with(&file.path));
        let is_compiled = self.units.iter().any(|unit| is_in(&unit.files) || is_in(&unit.library_files));
        let is_rust = file.has_extension("rs");
        let is_only_test_code = is_rust && {
            let [base, head] =
                [&file.base, &file.head].map(|it| Outline::read(it).map(|it| it.without_tests));
            base.is_some() && base == head
        };
        let has_part = |is_wanted: &dyn Fn(&str) -> bool| {
            file.name.iter().any(|part| is_wanted(&part.to_string_lossy()))
        };
        let has_prefix = |prefixes: &[&str]| has_part(&|part| prefixes.iter().any(|it| part.starts_with(it)));

        let mut is_built_in = false;
        for unit in self.units {
            let is_read = match &unit.watched {
                _ if is_in(&unit.library_files) => !is_only_test_code,
                Watched::Paths(paths) => {
                    is_in(paths) || !is_compiled && paths.iter().any(|it| file.path.starts_with(it))
                }
                Watched::Package => {
                    !is_compiled
                        && !has_prefix(&INERT_NAMES)
                        && home.is_some_and(|it| it.folder == unit.folder)
                }
            };
            effects.on_libraries.extend(is_read.then(|| unit.package.clone()));
            is_built_in |= is_in(&unit.library_files);
        }
        if is_built_in || is_compiled && is_rust {
            return;
        }

        // Only tests include this file, or else it can only be read while they run.
        let is_named = file_mentions(&file.name).take(1).any(|it| self.mentioned.contains(&it));
        let inside = home.and_then(|it| file.path.strip_prefix(&it.folder).ok()).unwrap_or(&file.name);
        let is_data = is_compiled
            || is_in_test_folder(inside)
            || inside.iter().any(|part| DATA_FOLDERS.iter().any(|it| part == *it));
        if !is_data && has_prefix(&SETTINGS) {
            effects.on_every_build = true;
            return;
        }
        let is_inert = is_rust || file.has_extension("md") || has_prefix(&INERT_NAMES);
        if is_inert && !is_data && !is_named {
            return;
        }
        // A file that the library names, and no test does, is the library's own data wherever it lies.
        let readers = if is_named || is_compiled { Vec::new() } else { self.readers(inside).collect() };
        if is_data && !readers.is_empty() {
            return effects.on_libraries.extend(readers);
        }
        effects.on_libraries.extend(readers);
        let folders = inside.ancestors().skip(1).flat_map(|folder| file_mentions(folder).take(1));
        let mentions = Vec::from_iter(file_mentions(inside).chain(folders));
        let is_mentioned = mentions.iter().any(|it| self.mentioned.contains(it));
        effects.data.extend(mentions);
        if is_data && !is_mentioned && !is_rust && !file.is_new {
            let users = self.units.iter().filter(|unit| match is_compiled {
                true => is_in(&unit.files),
                false => home.is_none_or(|it| it.folder == unit.folder),
            });
            effects.on_all_tests.extend(users.map(|unit| &*unit.package));
        } else if !is_data && !is_named {
            // The library may read it while it runs, and a macro may read it without telling rustc.
            match home.filter(|it| it.folder != self.root) {
                Some(home) => _ = effects.on_libraries.insert(home.package.clone()),
                None => effects.on_every_build = true,
            }
        }
    }
}
