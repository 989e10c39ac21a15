//! Finds and reads the dep-info file in which rustc lists the files that it read for one of cargo's
//! artifacts.

use std::fs;
use std::path::{Path, PathBuf};

use cargo_metadata::Artifact;

use crate::support::toolchain::paths::without_cargo_hash;

/// The files that a dep-info file lists. Each has an empty rule of its own, in which only spaces are escaped.
fn parse(text: &str) -> impl Iterator<Item = String> {
    let rules = text.lines().filter(|line| !line.starts_with("# "));
    rules.filter_map(|line| line.strip_suffix(':')).map(|name| name.replace("\\ ", " "))
}

/// The canonical paths of the files that `path` lists. Cargo runs rustc in the workspace's `root`.
pub fn read(path: &Path, root: &Path) -> Option<Vec<PathBuf>> {
    let text = fs::read_to_string(path).ok()?;
    Some(parse(&text).filter_map(|name| root.join(name).canonicalize().ok()).collect())
}

pub fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The dep-info file of an artifact of the package `package`.
pub fn find(artifact: &Artifact, package: &str) -> Option<PathBuf> {
    let name = artifact.target.name.replace('-', "_");
    let mut outputs = artifact.filenames.iter().map(|path| path.as_std_path());
    outputs.clone().find_map(beside).or_else(|| outputs.find_map(|it| of_original(it, &name, package)))
}

/// `NAME-HASH.d` lies beside `NAME-HASH` and `libNAME-HASH.rlib`; a crate that is also a shared library has
/// no hash. A file of that kind in the profile's own folder is cargo's, and may be left from another build.
fn beside(output: &Path) -> Option<PathBuf> {
    let stem = output.file_stem()?.to_str().filter(|_| !output.with_file_name(".cargo-lock").exists())?;
    let stem = if output.extension().is_some() { stem.strip_prefix("lib")? } else { stem };
    Some(output.with_file_name(format!("{stem}.d"))).filter(|path| path.is_file())
}

/// Of a binary, a build script or a shared library, cargo reports only a link or a copy with a plain name.
/// The original has the same size, and lies in one of the folders in which rustc writes.
fn of_original(output: &Path, name: &str, package: &str) -> Option<PathBuf> {
    let (folder, size) = (output.parent()?, output.metadata().ok()?.len());
    let units = entries(&folder.join("build").join(package)).flat_map(|unit| entries(&unit));
    let files = [folder.join("deps"), folder.to_owned()].into_iter().chain(units).flat_map(|it| entries(&it));
    let lists = files.filter(|path| path.extension().is_some_and(|it| it == "d"));
    let originals = lists.filter_map(|list| {
        let stem = list.file_stem()?.to_str().filter(|stem| without_cargo_hash(stem) == name)?;
        let original = list.with_file_name(match output.extension() {
            Some(extension) => format!("lib{stem}.{}", extension.display()),
            None => stem.to_owned(),
        });
        let found = original.metadata().ok().filter(|it| it.len() == size && original != output)?;
        Some((found.modified().ok() == output.metadata().and_then(|it| it.modified()).ok(), list))
    });
    originals.max().map(|(_, list)| list)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::support::testing::seeded())]

        #[test]
        fn every_listed_file_is_read_back(names in prop::collection::vec("[a-z#:/ é.]{0,9}[a-z]", 1..5)) {
            let escaped: Vec<_> = names.iter().map(|name| name.replace(' ', "\\ ")).collect();
            let text = format!("x.d: {}\n\n{}:\n\n# env-dep:A=b:\n", escaped.join(" "), escaped.join(":\n"));
            prop_assert_eq!(Vec::from_iter(super::parse(&text)), names);
        }
    }
}
