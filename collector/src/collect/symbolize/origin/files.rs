//! Works out whose code a source file is, and shortens its path to a form that is the same on every machine.
//!
//! Debug info may put std and the registry anywhere, so no path prefix can decide. A file that exists on this
//! machine is recognized by the markers that cargo keeps beside it, and any other by the shape of its path.

use std::path::{Component, Path, PathBuf};

use crate::profile::Origin;
use crate::support::toolchain::paths::{self, without_cargo_hash};
use crate::support::toolchain::{cxx, helpers, system};

/// Follows the package's name in the short path of a file that a build script wrote.
pub const GENERATED: &str = "/$OUT_DIR/";

/// Resolves `.` and `..` without reading the disk, so that `a/./b/../c` gives `a/c`.
fn normalized(path: &str) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in Path::new(path).components() {
        match component {
            Component::ParentDir if normal.file_name().is_some() => _ = normal.pop(),
            Component::CurDir => {}
            other => normal.push(other),
        }
    }
    normal
}

/// The file's path on this machine. With `trim-paths`, the workspace's files are relative to `root`.
pub fn located(file: &str, root: Option<&Path>) -> PathBuf {
    root.map(|root| root.join(file)).filter(|path| path.is_file()).unwrap_or_else(|| file.into())
}

/// A source file's short form, and its origin where that can be told.
pub fn by_file(file: &str, root: Option<&Path>) -> (String, Option<Origin>) {
    let path = normalized(&located(file, root).to_string_lossy());
    let text = path.to_string_lossy();
    let parts: Vec<&str> = text.split('/').collect();
    let inside = root.and_then(|root| path.strip_prefix(root).ok()).map(Path::to_string_lossy);
    let file = File { path: &path, parts: &parts, root, is_here: path.is_absolute() && path.is_file() };

    if let Some(short) = file.in_std(inside.is_some()).or_else(|| file.in_dependency_of_std()) {
        let origin = if short.starts_with(paths::LIBTEST) { Origin::Harness } else { Origin::Std };
        return (short, Some(origin));
    }
    let downloaded = file.in_downloaded_package().filter(|_| file.is_here || inside.is_none());
    let origin = match (&downloaded, &inside) {
        _ if file.is_helpers() => Some(Origin::Helper),
        (Some(_), _) => Some(Origin::Dependency),
        (None, _) if text.contains(cxx::HEADERS) => Some(Origin::Std),
        (None, Some(_)) => Some(Origin::User),
        // Such a file is a C header, or part of a library that the distribution has built.
        (None, None) if text.starts_with(system::SOURCE_FOLDER) && file.package().is_none() => {
            Some(Origin::Dependency)
        }
        (None, None) => None,
    };
    let is_vendored = || file.own_folders().any(|folder| folder.join(paths::VENDORED_MARK).exists());
    let downloaded = downloaded.filter(|_| inside.is_none() || !is_vendored());
    let own = || {
        without_build_folder(
            &inside.or_else(|| file.beside_workspace().map(Into::into)).unwrap_or(text.clone()),
        )
    };
    (downloaded.unwrap_or_else(own), origin)
}

struct File<'a> {
    path: &'a Path,
    /// The components of `path`.
    parts: &'a [&'a str],
    root: Option<&'a Path>,
    /// The file exists on this machine.
    is_here: bool,
}

/// Splits a folder such as `syn-2.0.1` into the package's name and version.
fn name_and_version(folder: &str) -> Option<(&str, &str)> {
    let is_version = |text: &str| {
        let mut numbers = text.split(['-', '+']).next().unwrap_or_default().split('.');
        numbers.clone().count() == 3 && numbers.all(|number| number.parse::<u64>().is_ok())
    };
    folder
        .match_indices('-')
        .map(|(at, _)| (&folder[..at], &folder[at + 1..]))
        .find(|(_, rest)| is_version(rest))
}

fn holds_std(folder: &Path) -> bool {
    ["core", "alloc", "std"]
        .iter()
        .all(|name| folder.join(paths::LIBRARY).join(name).join("src/lib.rs").exists())
}

impl File<'_> {
    /// The short path if the file is part of std, such as `library/alloc/src/vec/mod.rs`.
    fn in_std(&self, is_in_workspace: bool) -> Option<String> {
        let is_start = |pair: &[&str]| pair[0] == paths::LIBRARY && paths::STD_FOLDERS.contains(&pair[1]);
        let at = self.parts.windows(2).rposition(is_start)?;
        let is_std =
            if self.is_here { holds_std(self.parts[..at].join("/").as_ref()) } else { !is_in_workspace };
        is_std.then(|| self.parts[at..].join("/"))
    }

    /// The short path if the file is in a dependency of std, such as `hashbrown-0.15.2/src/map.rs`. A version
    /// that the project's own lock file lists counts as the project's dependency instead.
    fn in_dependency_of_std(&self) -> Option<String> {
        if let Some(rest) = self.path.to_str()?.strip_prefix(paths::RUST_DEPENDENCIES) {
            return Some(rest.to_owned());
        }
        let is_stds = |folder: &&str| {
            paths::STD_DEPENDENCIES.contains(&name_and_version(folder).map_or(*folder, |(name, _)| name))
        };
        let at = self.parts.windows(2).position(|pair| is_stds(&pair[0]) && pair[1] == "src")?;
        let is_locked = |(name, version)| {
            let lock = self.root.and_then(|root| std::fs::read_to_string(root.join("Cargo.lock")).ok());
            lock.is_some_and(|lock| {
                lock.replace('\r', "").contains(&format!("\"{name}\"\nversion = \"{version}\""))
            })
        };
        let is_stds = if self.is_here {
            self.path.ancestors().any(holds_std)
        } else {
            let is_from_its_build = self.path.starts_with(paths::OLD_RUST_DEPENDENCIES)
                || at.checked_sub(1).is_some_and(|above| self.parts[above] == "vendor");
            is_from_its_build && !name_and_version(self.parts[at]).is_some_and(is_locked)
        };
        is_stds.then(|| self.parts[at..].join("/"))
    }

    /// The folders above the file, stopping before the workspace's, which may itself be a downloaded package.
    fn own_folders(&self) -> impl Iterator<Item = &Path> {
        let is_own = |folder: &&Path| self.is_here && self.root.is_none_or(|root| !root.starts_with(folder));
        self.path.ancestors().skip(1).take_while(is_own)
    }

    /// The short path if cargo downloaded the file: `syn-2.0.1/src/lib.rs`, or `syn/src/lib.rs` from git.
    fn in_downloaded_package(&self) -> Option<String> {
        let is_marked = |folder: &&Path| {
            [paths::DOWNLOADED_MARK, paths::VENDORED_MARK].iter().any(|mark| folder.join(mark).exists())
        };
        let checkout = self.parts.windows(2).rposition(|pair| pair == paths::GIT_CHECKOUTS);
        let at = match checkout {
            _ if self.is_here => self.own_folders().find(is_marked)?.components().count() - 1,
            Some(checkout) => checkout + 3,
            None => self.parts.split_last()?.1.iter().rposition(|part| name_and_version(part).is_some())?,
        };
        let rest = self.parts.get(at + 1..)?.join("/");
        // A git checkout's folder is `NAME-HASH/REVISION`.
        let is_revision = checkout.is_some_and(|checkout| checkout + 3 == at);
        let name = if is_revision { without_cargo_hash(self.parts[at - 1]) } else { self.parts[at] };
        // A file that is not on this machine could just as well be in a folder `demo-1.0.0` of the user's.
        let is_in_cargo_home =
            || at <= 1 || self.parts[..at].iter().any(|part| paths::CARGO_FOLDERS.contains(part));
        (self.is_here || is_revision || is_in_cargo_home()).then(|| format!("{name}/{rest}"))
    }

    /// The short path of a file that is outside the workspace but in its repository, such as
    /// `../common/x.rs`.
    fn beside_workspace(&self) -> Option<String> {
        let root = self.root.filter(|_| self.is_here)?;
        let repository = root.ancestors().find(|folder| folder.join(".git").exists())?;
        self.path
            .starts_with(repository)
            .then(|| paths::relative(self.path, root).to_string_lossy().into_owned())
    }

    /// The folder of the nearest manifest.
    fn package(&self) -> Option<&Path> {
        let mut folders = self.path.ancestors().skip(1).filter(|_| self.is_here);
        folders.find(|folder| folder.join("Cargo.toml").exists())
    }

    /// Whether the file is in a helper crate. With line tables alone, an inlined function's name does not
    /// tell.
    fn is_helpers(&self) -> bool {
        let is_helper = |package: &str| helpers::CRATES.contains(&package.replace('-', "_").as_str());
        let by_manifest = |folder: &Path| {
            let manifest: toml::Table =
                std::fs::read_to_string(folder.join("Cargo.toml")).ok()?.parse().ok()?;
            let name = manifest.get("package")?.get("name")?.as_str()?;
            Some(is_helper(name) && self.path.starts_with(folder.join("src")))
        };
        let by_folder = |pair: &[&str]| {
            pair[1] == "src" && is_helper(name_and_version(pair[0]).map_or(pair[0], |it| it.0))
        };
        match self.package() {
            // A downloaded package's folder has the package's name, which saves reading its manifest.
            Some(folder) if !folder.join(paths::DOWNLOADED_MARK).exists() => {
                by_manifest(folder) == Some(true)
            }
            _ => self.parts.windows(2).any(by_folder),
        }
    }
}

/// Shortens a file that a build script wrote to `demo/$OUT_DIR/x.rs`, since its real folder changes with
/// every setting. That folder is `build/NAME-HASH/out`, or with newer cargo `build/NAME/HASH/out`.
fn without_build_folder(path: &str) -> String {
    let parts: Vec<&str> = path.split('/').collect();
    let generated = (0..parts.len()).rev().find_map(|at| match parts[at..] {
        ["build", folder, "out", ref file @ ..] if without_cargo_hash(folder) != folder => {
            Some((without_cargo_hash(folder), file))
        }
        ["build", name, hash, "out", ref file @ ..] if paths::is_cargo_hash(hash) => Some((name, file)),
        _ => None,
    });
    generated.map_or_else(|| path.to_owned(), |(name, file)| format!("{name}{GENERATED}{}", file.join("/")))
}
