//! Which files of a cargo package belong to its library and binaries, and which to its tests.
//!
//! This is for the files of which rustc has told us nothing, such as those of a program given to `collect`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustc_hash::FxHashSet;
use serde::Deserialize;

use super::Outline;
use super::outline::Module;

const TEST_FOLDERS: [&str; 3] = ["tests", "benches", "examples"];

/// Whether a path, relative to a manifest, passes through a folder in which cargo looks for test code.
pub fn is_in_test_folder(path: &Path) -> bool {
    path.iter().any(|part| TEST_FOLDERS.iter().any(|folder| part == *folder))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Manifest {
    package: Target,
    lib: Target,
    bin: Vec<Target>,
    test: Vec<Target>,
    bench: Vec<Target>,
    example: Vec<Target>,
}

#[derive(Default, Deserialize)]
struct Target {
    name: Option<String>,
    path: Option<PathBuf>,
}

/// A package's source files, by their canonical paths.
pub struct Package {
    /// `None` for a virtual workspace's manifest.
    pub name: Option<String>,
    folder: PathBuf,
    library: FxHashSet<PathBuf>,
    tests: FxHashSet<PathBuf>,
}

impl Package {
    /// Follows the `mod` declarations from each target's root. `None` if the manifest is unreadable.
    pub fn read(folder: &Path, mut outline: impl FnMut(&Path) -> Option<Arc<Outline>>) -> Option<Self> {
        let manifest: Manifest =
            toml::from_str(&std::fs::read_to_string(folder.join("Cargo.toml")).ok()?).ok()?;
        let binaries = std::fs::read_dir(folder.join("src/bin")).into_iter().flatten().flatten();
        let library_roots = [manifest.lib.path.unwrap_or_else(|| "src/lib.rs".into()), "src/main.rs".into()]
            .into_iter()
            .chain(manifest.bin.into_iter().filter_map(|target| target.path))
            .chain(binaries.flat_map(|entry| [entry.path(), entry.path().join("main.rs")]));
        let test_roots = [manifest.test, manifest.bench, manifest.example].into_iter().flatten();
        let roots =
            library_roots.map(|path| (path, false)).chain(test_roots.filter_map(|it| Some((it.path?, true))));

        let (mut library, mut tests) = (FxHashSet::default(), FxHashSet::default());
        let mut waiting: Vec<_> = roots
            .map(|(path, is_test)| (ModuleFile::beside_its_modules(folder.join(path)), is_test))
            .collect();
        while let Some((file, is_test)) = waiting.pop() {
            let Ok(path) = file.path.canonicalize() else { continue };
            if !(if is_test { &mut tests } else { &mut library }).insert(path.clone()) {
                continue;
            }
            let Some(outline) = outline(&path) else { continue };
            waiting
                .extend(outline.modules.iter().map(|module| (file.find(module), is_test || module.is_test)));
        }
        Some(Self { name: manifest.package.name, folder: folder.to_owned(), library, tests })
    }

    /// Whether the file contains only test code.
    pub fn is_test_file(&self, path: &Path) -> bool {
        let by_folder = || path.strip_prefix(&self.folder).is_ok_and(is_in_test_folder);
        !self.library.contains(path) && (self.tests.contains(path) || by_folder())
    }
}

/// A module's file, and the folder in which rustc looks for the modules that it declares.
struct ModuleFile {
    path: PathBuf,
    folder: PathBuf,
}

impl ModuleFile {
    fn beside_its_modules(path: PathBuf) -> Self {
        Self { folder: path.with_file_name(""), path }
    }

    fn find(&self, module: &Module) -> Self {
        let folder = self.folder.join(&module.within);
        let plain = folder.join(format!("{}.rs", module.name));
        match &module.path {
            Some(path) if module.within.as_os_str().is_empty() => {
                Self::beside_its_modules(self.path.with_file_name(path))
            }
            Some(path) => Self::beside_its_modules(folder.join(path)),
            None if plain.exists() => Self { path: plain, folder: folder.join(&module.name) },
            None => Self::beside_its_modules(folder.join(&module.name).join("mod.rs")),
        }
    }
}
