//! The merge base of a cargo project: finding it, and building it with the head's flags.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::cache::Cache;
use super::checkout::Checkout;
use super::git::{self, Repository};
use super::{dependencies, places};
use crate::project::suite::{CargoFlags, Suite, Workspace};
use crate::support::io::{interrupt, terminal};

/// The prefixes of the environment variables that change what is built.
const BUILD_SETTINGS: [&str; 5] =
    ["RUSTFLAGS", "CARGO_ENCODED_RUSTFLAGS", "CARGO_BUILD_", "CARGO_PROFILE_", "CARGO_TARGET_"];

#[derive(Clone)]
pub struct Base {
    pub commit: String,
    pub(super) repository: Repository,
    /// The folder in which cargo runs for the head.
    folder: PathBuf,
    /// The head's workspace and the manifest that cargo starts from, both relative to the repository.
    workspace: PathBuf,
    manifest: PathBuf,
    flags: CargoFlags,
    /// The head's target directory.
    head_build: PathBuf,
}

pub struct BuiltBase {
    pub suite: Suite,
    pub(super) workspace: Workspace,
    /// It stays on disk, since the tests read their files from it.
    pub(super) checkout: Checkout,
}

impl Base {
    /// `folder` and `flags` must be those with which `head` was found.
    pub fn find(revision: &str, head: &Workspace, folder: &Path, flags: &CargoFlags) -> Result<Self> {
        let repository = Repository::around(&head.root)?;
        let within = |path: &Path| -> Result<PathBuf> {
            let path = path.canonicalize().with_context(|| format!("cannot find {}", path.display()))?;
            let inside = path.strip_prefix(&repository.root).map(Path::to_owned);
            inside.with_context(|| format!("{} is outside the git repository", path.display()))
        };
        let nearest =
            || folder.ancestors().map(|folder| folder.join("Cargo.toml")).find(|path| path.exists());
        let manifest = flags.manifest_path.clone().or_else(nearest).context("there is no Cargo.toml here")?;
        Ok(Self {
            commit: repository.merge_base(revision)?,
            folder: folder.to_owned(),
            workspace: within(&head.root)?,
            manifest: within(&manifest)?,
            flags: flags.clone(),
            head_build: head.own_dir.join("build"),
            repository,
        })
    }

    /// Another commit of the repository, to be built in the same way.
    pub(super) fn at(&self, commit: &str) -> Self {
        Self { commit: commit.to_owned(), ..self.clone() }
    }

    /// The commit as messages name it.
    pub fn name(&self) -> String {
        format!("the merge base {:.12}", self.commit)
    }

    /// Whether the merge base has the crate at all, which it does not if the change adds it.
    pub fn has_the_crate(&self) -> bool {
        // An unreadable commit is assumed to have the crate, so that building it reports the real error.
        let entries = self.repository.entries(&self.commit).ok();
        entries.is_none_or(|entries| entries.iter().any(|entry| self.manifest.starts_with(&entry.path)))
    }

    /// Describes everything that decides how the base is built, for use in a cache key.
    pub fn fingerprint(&self) -> String {
        let is_setting = |name: &str| BUILD_SETTINGS.iter().any(|start| name.starts_with(start));
        let mut settings: Vec<_> =
            std::env::vars_os().filter(|(name, _)| is_setting(&name.to_string_lossy())).collect();
        settings.sort();
        // The working tree's lock file matters only to a commit that has none.
        let lock = self.workspace.join("Cargo.lock");
        let has_own =
            self.repository.entries(&self.commit).is_ok_and(|all| all.iter().any(|it| it.path == lock));
        let lock = std::fs::read(self.repository.root.join(lock)).ok().filter(|_| !has_own);
        format!(
            "{:?}",
            (
                &self.commit,
                &self.folder,
                &self.repository.root,
                &self.head_build,
                &self.flags,
                settings,
                lock.as_deref().map(crc32fast::hash)
            )
        )
    }

    /// Compiled dependencies can be shared only if this holds, because cargo's configuration can give a build
    /// script variables whose changes cargo does not track.
    fn has_same_cargo_config(&self, checkout: &Checkout) -> bool {
        let inside = self.folder.strip_prefix(&self.repository.root).into_iter().flat_map(Path::ancestors);
        let mut files = inside.flat_map(|it| [it.join(".cargo/config.toml"), it.join(".cargo/config")]);
        let read = |root: &Path, file: &Path| std::fs::read(root.join(file)).ok();
        files.all(|file| read(&self.repository.root, &file) == read(&checkout.root, &file))
    }

    pub fn build(&self, cache: &Cache, head: &Suite) -> Result<BuiltBase> {
        terminal::say(format_args!("building {}", self.name()));
        let built = self.check_out_and_build(cache)?;
        ensure!(
            built
                .suite
                .binaries
                .iter()
                .all(|ours| head.binaries.iter().all(|theirs| ours.path() != theirs.path())),
            "cargo built base and head in one folder; put {{workspace-path-hash}} in its `build.build-dir`, and run `cargo clean`"
        );
        Ok(built)
    }

    pub(super) fn check_out_and_build(&self, cache: &Cache) -> Result<BuiltBase> {
        let checkout = Checkout::new(&self.repository, &self.commit, &self.workspace, &cache.folder)
            .with_context(|| format!("cannot check out {}", self.name()))?;
        if places::shape(&checkout.root) != places::shape(&self.repository.root) {
            terminal::warn(
                "the base is built in a folder whose path has another length or depth than the repository's, so a test that allocates its own path may differ; make the folder above the repository writable",
            );
        }
        let folder = match self.folder.strip_prefix(&self.repository.root) {
            Ok(inside) => inside.ancestors().map(|it| checkout.root.join(it)).find(|it| it.is_dir()),
            Err(_) => None,
        };
        if self.has_same_cargo_config(&checkout) {
            let lock = checkout.root.join(&self.workspace).join("Cargo.lock");
            if let Err(error) = dependencies::share(&self.head_build, &cache.folder, &self.flags, &lock) {
                interrupt::check()?;
                terminal::warn(format_args!("the base compiles its dependencies again: {error:#}"));
            }
        }
        let mut flags = self.flags.clone();
        flags.manifest_path = Some(checkout.root.join(&self.manifest));
        let (suite, workspace) = Workspace::find(folder.as_ref().unwrap_or(&self.folder), &flags)
            .and_then(|workspace| Ok((Suite::build(&workspace, &flags, &cache.folder)?, workspace)))
            .with_context(|| format!("cannot build {} with the flags of the head", self.name()))?;
        Ok(BuiltBase { suite, workspace, checkout })
    }

    /// The files that the base's tests have left in its checkout or in cargo's folder for them, and that the head
    /// has too. The paths are the head's.
    pub fn shared_leftovers(&self, built: &BuiltBase, cache: &Cache) -> Result<Vec<PathBuf>> {
        let untracked = git::output(git::command(&built.checkout.root).args(["ls-files", "--others", "-z"]))?;
        let untracked = git::records(&untracked).map(git::path).filter(|name| !name.ends_with("Cargo.lock"));
        let temporary = std::fs::read_dir(cache.folder.join("tmp")).into_iter().flatten().flatten();
        let temporary = temporary.map(|entry| self.head_build.join("tmp").join(entry.file_name()));
        Ok(untracked
            .map(|name| self.repository.root.join(name))
            .chain(temporary)
            .filter(|it| it.exists())
            .collect())
    }
}
