//! Whose a source file is, and its name in a form that is the same on every machine.
//!
//! Debug info may put std and the registry anywhere, so no prefix decides. A file on this machine is
//! known by what cargo keeps beside it. Any other is known by the shape of its path.

use std::path::{Component, Path, PathBuf};

use crate::profile::Origin;
use crate::support::toolchain::paths::{self, without_cargo_hash};
use crate::support::toolchain::{helpers, system};

/// `a/c` for `a/./b/../c`.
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

/// Where the file is, if it is on this machine. `trim-paths` leaves the workspace's relative to it.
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
        (None, Some(_)) => Some(Origin::User),
        // A C header, or a library that the distribution has built.
        (None, None) if text.starts_with(system::SOURCE_FOLDER) && file.package().is_none() => {
            Some(Origin::Dependency)
        }
        (None, None) => None,
    };
    let is_vendored = || file.own_folders().any(|folder| folder.join(paths::VENDORED_MARK).exists());
    let downloaded = downloaded.filter(|_| inside.is_none() || !is_vendored());
    (downloaded.unwrap_or_else(|| without_build_folder(inside.as_deref().unwrap_or(&text))), origin)
}

struct File<'a> {
    path: &'a Path,
    /// Of the path.
    parts: &'a [&'a str],
    root: Option<&'a Path>,
    is_here: bool,
}

/// The two parts of `syn-2.0.1`.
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
    /// `library/alloc/src/vec/mod.rs`
    fn in_std(&self, is_in_workspace: bool) -> Option<String> {
        let is_start = |pair: &[&str]| pair[0] == paths::LIBRARY && paths::STD_FOLDERS.contains(&pair[1]);
        let at = self.parts.windows(2).rposition(is_start)?;
        let is_std =
            if self.is_here { holds_std(self.parts[..at].join("/").as_ref()) } else { !is_in_workspace };
        is_std.then(|| self.parts[at..].join("/"))
    }

    /// `hashbrown-0.15.2/src/map.rs`, unless the project has that version for itself.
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

    /// The folders above it, short of the workspace's own, which may itself be a downloaded package.
    fn own_folders(&self) -> impl Iterator<Item = &Path> {
        let is_own = |folder: &&Path| self.is_here && self.root.is_none_or(|root| !root.starts_with(folder));
        self.path.ancestors().skip(1).take_while(is_own)
    }

    /// `syn-2.0.1/src/lib.rs`, or `syn/src/lib.rs` from git.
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
        // `NAME-HASH/REVISION`
        let is_revision = checkout.is_some_and(|checkout| checkout + 3 == at);
        let name = if is_revision { without_cargo_hash(self.parts[at - 1]) } else { self.parts[at] };
        // A file that is elsewhere could as well be in the user's own `demo-1.0.0`.
        let is_in_cargo_home =
            || at <= 1 || self.parts[..at].iter().any(|part| paths::CARGO_FOLDERS.contains(part));
        (self.is_here || is_revision || is_in_cargo_home()).then(|| format!("{name}/{rest}"))
    }

    /// The folder of the nearest manifest.
    fn package(&self) -> Option<&Path> {
        self.path
            .ancestors()
            .skip(1)
            .filter(|_| self.is_here)
            .find(|folder| folder.join("Cargo.toml").exists())
    }

    /// With line tables alone, an inlined function has no crate in its name.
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
            // Cargo names the folder of a downloaded package, which saves reading its manifest.
            Some(folder) if !folder.join(paths::DOWNLOADED_MARK).exists() => {
                by_manifest(folder) == Some(true)
            }
            _ => self.parts.windows(2).any(by_folder),
        }
    }
}

/// `demo/$OUT_DIR/x.rs` for a file that a build script wrote, whose folder changes with every setting.
/// That is `build/NAME-HASH/out`, or with newer cargo `build/NAME/HASH/out`.
fn without_build_folder(path: &str) -> String {
    let parts: Vec<&str> = path.split('/').collect();
    let generated = (0..parts.len()).rev().find_map(|at| match parts[at..] {
        ["build", folder, "out", ref file @ ..] if without_cargo_hash(folder) != folder => {
            Some((without_cargo_hash(folder), file))
        }
        ["build", name, hash, "out", ref file @ ..] if paths::is_cargo_hash(hash) => Some((name, file)),
        _ => None,
    });
    generated.map_or_else(|| path.to_owned(), |(name, file)| format!("{name}/$OUT_DIR/{}", file.join("/")))
}
