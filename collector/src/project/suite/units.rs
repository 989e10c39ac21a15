//! What a build read of the user's own packages, as cargo and rustc report it.

use std::path::{Path, PathBuf};

use cargo_metadata::{Artifact, BuildScript, DependencyKind, Message, TargetKind};

use super::wrapper::library_files;
use super::{Workspace, dep_info};
use crate::collect::symbolize::source::Compiled;

/// One compilation of a target of a package that was not downloaded. All paths of sources are canonical.
pub struct Unit {
    pub package: String,
    /// The folder of the package's manifest.
    pub folder: PathBuf,
    /// Every file that rustc read: modules, and whatever macros included.
    pub files: Vec<PathBuf>,
    /// Those of `files` that are read without tests too. A test, benchmark or example has none.
    pub library_files: Vec<PathBuf>,
    pub watched: Watched,
    pub artifact: Artifact,
}

/// What a package's build may read besides the files that rustc lists.
pub enum Watched {
    /// The files and folders that its build script names with `rerun-if-changed`, if it has a script.
    Paths(Vec<PathBuf>),
    /// Any file of the package: its build script names nothing, or rustc's list is missing.
    Package,
}

/// The kind of a target, as a test's key gives it.
pub fn kind(artifact: &Artifact) -> String {
    match artifact.target.kind.first() {
        Some(kind @ (TargetKind::Bin | TargetKind::Test | TargetKind::Bench | TargetKind::Example)) => {
            kind.to_string()
        }
        _ => "lib".to_owned(),
    }
}

/// The package's name in `path+file:///FOLDER#NAME@1.0.0`, or in older cargo's `NAME 1.0.0 (path+file://..)`.
/// The first form leaves out a name that equals the folder's. A downloaded package gives `None`.
fn local_name(id: &str) -> Option<&str> {
    let Some(url) = id.strip_prefix("path+") else {
        return id.split(' ').next().filter(|_| id.contains(" (path+"));
    };
    let (folder, fragment) = url.rsplit_once('#')?;
    fragment.split_once('@').map(|(name, _)| name).or_else(|| folder.rsplit('/').next())
}

fn watched(script: &BuildScript, folder: &Path) -> Watched {
    // Cargo keeps what the script printed near its `OUT_DIR`, under a name that depends on cargo's layout.
    let files = ["output", "run/stdout"].map(|it| script.out_dir.with_file_name(it));
    let printed = files.iter().find_map(|path| std::fs::read(path).ok()).unwrap_or_default();
    let printed = String::from_utf8_lossy(&printed);
    let orders =
        printed.lines().filter_map(|line| Some(line.strip_prefix("cargo:")?.trim_start_matches(':')));
    let named = orders.filter_map(|order| order.strip_prefix("rerun-if-changed="));
    let paths = Vec::from_iter(named.map(|name| folder.join(name.trim_end())));
    if paths.is_empty() {
        return Watched::Package;
    }
    Watched::Paths(paths.into_iter().map(|path| path.canonicalize().unwrap_or(path)).collect())
}

/// Gives a unit-test binary that has no list of the library's files the dep-info of the same crate without tests.
/// It is a copy, since a later run may build only the unit tests.
fn take_plain_list(binary: &Artifact, all: &[Artifact]) -> Option<u64> {
    let is_twin = |it: &&Artifact| {
        !it.profile.test
            && (&it.package_id, &it.target, &it.features)
                == (&binary.package_id, &binary.target, &binary.features)
    };
    let package = local_name(&binary.package_id.repr).filter(|_| binary.profile.test)?;
    let twin = all.iter().find(is_twin)?;
    let list = Some(dep_info::find(binary, package)?.with_extension(library_files::EXTENSION))
        .filter(|it| !it.exists())?;
    std::fs::copy(dep_info::find(twin, package)?, list).ok()
}

impl Unit {
    /// The units in what cargo printed for a build of the workspace at `root`.
    pub(super) fn all(printed: &str, root: &Path) -> Vec<Self> {
        let (mut artifacts, mut scripts) = (Vec::new(), Vec::new());
        for message in printed.lines().filter_map(|line| serde_json::from_str(line).ok()) {
            match message {
                Message::CompilerArtifact(artifact) => artifacts.push(artifact),
                Message::BuildScriptExecuted(script) => scripts.push(script),
                _ => {}
            }
        }
        artifacts.iter().for_each(|artifact| _ = take_plain_list(artifact, &artifacts));
        artifacts.into_iter().filter_map(|artifact| Self::new(artifact, &scripts, root)).collect()
    }

    fn new(artifact: Artifact, scripts: &[BuildScript], root: &Path) -> Option<Self> {
        let package = local_name(&artifact.package_id.repr)?.to_owned();
        let folder = artifact.manifest_path.parent()?.canonicalize().ok()?;
        let list = dep_info::find(&artifact, &package);
        let listed = list.as_ref().and_then(|list| dep_info::read(list, root));
        let watched = match scripts.iter().find(|script| script.package_id == artifact.package_id) {
            _ if listed.is_none() => Watched::Package,
            Some(script) if !artifact.target.is_custom_build() => watched(script, &folder),
            _ => Watched::Paths(Vec::new()),
        };
        let files = listed.unwrap_or_else(|| Vec::from_iter(artifact.target.src_path.canonicalize()));
        let without_tests = || dep_info::read(&list?.with_extension(library_files::EXTENSION), root);
        let library_files = match kind(&artifact).as_str() {
            "lib" | "bin" => without_tests().unwrap_or_else(|| files.clone()),
            _ => Vec::new(),
        };
        Some(Self { package, folder, files, library_files, watched, artifact })
    }

    /// Whether this is the test binary of that kind and name.
    pub fn is_test_binary(&self, kind: &str, name: &str) -> bool {
        self.artifact.profile.test && self.artifact.target.name == name && self::kind(&self.artifact) == kind
    }
}

/// Sorts the files of `units` into the library's and the others. The library is made of the workspace's
/// members and their path dependencies, except for a package outside the workspace that is only a
/// dev-dependency.
pub(super) fn compiled(units: &[Unit], workspace: &Workspace) -> Compiled {
    let members = &workspace.metadata.packages;
    let only_helps_tests = |name: &str| {
        let mut uses = members.iter().flat_map(|it| &it.dependencies).filter(|it| it.name == name).peekable();
        members.iter().all(|member| *member.name != name)
            && uses.peek().is_some()
            && uses.all(|it| it.kind == DependencyKind::Development)
    };
    let mut compiled = Compiled::default();
    for unit in units.iter().filter(|unit| !unit.artifact.target.is_custom_build()) {
        compiled.files.extend(unit.files.iter().cloned());
        if !only_helps_tests(&unit.package) {
            compiled.library_files.extend(unit.library_files.iter().cloned());
            compiled.packages.insert(unit.package.clone());
        }
    }
    compiled
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_local_package_is_named_in_every_form_of_id() {
        for (id, name) in [
            ("path+file:///a/demo#0.1.0", Some("demo")),
            ("path+file:///a/b%20c#demo@0.1.0", Some("demo")),
            ("demo 0.1.0 (path+file:///a/b)", Some("demo")),
            ("git+file:///a/b#demo@0.1.0", None),
        ] {
            assert_eq!(super::local_name(id), name);
        }
    }
}
