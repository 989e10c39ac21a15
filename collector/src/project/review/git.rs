//! Runs git. Only plumbing commands are used, which never write the user's index, refs or files.

use std::ffi::OsStr;
use std::io::{Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::report::diff::Edits;
use crate::support::io::{interrupt, output as files};
use crate::support::toolchain::paths;

/// Git may set these when it runs a hook or an alias, and they would point our commands at the wrong place.
const REDIRECTIONS: [&str; 6] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_DIFF_OPTS",
    "GIT_LITERAL_PATHSPECS",
];
/// What git lists in place of a submodule's file mode.
const SUBMODULE_MODE: &str = "160000";
/// The pathspec of the whole repository's Rust files, since a workspace may compile some from outside itself.
const RUST_FILES: &str = ":(top)*.rs";
pub(super) const DEEPEN: &str = "this clone is shallow, so run `git fetch --unshallow`";

pub fn command(folder: &Path) -> Command {
    let mut git = Command::new("git");
    git.arg("-C").arg(folder).stdin(Stdio::null());
    for setting in ["core.hooksPath=/dev/null", "core.fsmonitor=false", "core.splitIndex=false"] {
        git.args(["-c", setting]);
    }
    for name in REDIRECTIONS {
        git.env_remove(name);
    }
    git
}

/// The command's output, without its last newline.
pub fn output(git: &mut Command) -> Result<Vec<u8>> {
    let mut output = git
        .output()
        .context("cannot run git; install it, or compare two profiles with `alloc-flame diff`")?;
    interrupt::check()?;
    ensure!(output.status.success(), "git says: {}", String::from_utf8_lossy(&output.stderr).trim());
    output.stdout.pop_if(|byte| *byte == b'\n');
    Ok(output.stdout)
}

/// [`output`] of a command that reads `input`.
pub fn output_for(git: &mut Command, input: &[u8]) -> Result<Vec<u8>> {
    let mut file = tempfile::tempfile().context("cannot make a temporary file; check TMPDIR")?;
    file.write_all(input).and_then(|()| file.rewind()).context("cannot write a temporary file")?;
    output(git.stdin(file))
}

/// The records in the output of a command that was given `-z`.
pub fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|&byte| byte == 0).filter(|record| !record.is_empty())
}

pub fn path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// Runs git in the user's repository, for its filters, remotes and credentials, but stores new objects in a
/// separate folder. Even a command that only reads would otherwise write there: a partial clone downloads
/// objects, and Git LFS keeps a copy of each file that it sees.
pub struct Reader {
    folder: PathBuf,
    store: PathBuf,
}

impl Reader {
    /// Commands will run in `folder`. `store` is laid out like a `.git` folder.
    pub fn new(folder: &Path, store: &Path) -> Result<Self> {
        let objects = output(command(folder).args(["rev-parse", "--git-path", "objects"]))?;
        let objects = std::path::absolute(folder.join(path(&objects)))?;
        let store = std::path::absolute(store)?;
        files::create_dir(&store.join("objects/info"))?;
        files::write_file(&store.join("objects/info/alternates"), objects.as_os_str().as_bytes())?;
        Ok(Self { folder: folder.to_owned(), store })
    }

    /// Calls `read` with a reader whose store is thrown away afterwards.
    pub fn briefly<T>(folder: &Path, read: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let store = tempfile::tempdir().context("cannot make a temporary folder; check TMPDIR")?;
        read(&Self::new(folder, store.path())?)
    }

    pub fn command(&self) -> Command {
        let mut lfs_store = std::ffi::OsString::from("lfs.storage=");
        lfs_store.push(self.store.join("lfs"));
        let mut git = command(&self.folder);
        git.env("GIT_OBJECT_DIRECTORY", self.store.join("objects")).arg("-c").arg(lfs_store);
        for setting in ["maintenance.auto=false", "gc.auto=0", "fetch.writeCommitGraph=false"] {
            git.args(["-c", setting]);
        }
        git
    }

    /// Every file and submodule in `commit`, with its path from the repository's root.
    pub fn entries(&self, commit: &str) -> Result<Vec<Entry>> {
        let listing =
            output(self.command().args(["ls-tree", "-r", "-z", "--full-tree", "--end-of-options", commit]))?;
        let entry = |line: &[u8]| {
            let tab = line.iter().position(|&byte| byte == b'\t')?;
            let fields = String::from_utf8_lossy(&line[..tab]);
            let submodule = fields.rsplit(' ').next().filter(|_| fields.starts_with(SUBMODULE_MODE));
            Some(Entry { path: path(&line[tab + 1..]).to_owned(), submodule: submodule.map(str::to_owned) })
        };
        Ok(records(&listing).filter_map(entry).collect())
    }
}

pub struct Entry {
    pub path: PathBuf,
    /// The commit, if it is a submodule.
    pub submodule: Option<String>,
}

#[derive(Clone)]
pub struct Repository {
    /// The top of the working tree, with links resolved.
    pub root: PathBuf,
}

impl Repository {
    pub fn around(folder: &Path) -> Result<Self> {
        let root = output(command(folder).args(["rev-parse", "--show-toplevel"])).with_context(|| {
            format!(
                "{} is in no git repository that git will read; without one, record two profiles and use `alloc-flame diff`",
                folder.display()
            )
        })?;
        Ok(Self { root: path(&root).to_owned() })
    }

    pub fn ask(&self, arguments: &[&str]) -> Result<String> {
        output(command(&self.root).args(arguments)).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    }

    pub fn entries(&self, commit: &str) -> Result<Vec<Entry>> {
        Reader::briefly(&self.root, |reader| reader.entries(commit))
    }

    /// The repository and the commit of an entry that is a submodule, if it is checked out.
    pub fn submodule<'a>(&self, entry: &'a Entry) -> Option<(Self, &'a str)> {
        let (root, commit) = (self.root.join(&entry.path), entry.submodule.as_deref()?);
        root.join(".git").exists().then_some((Self { root }, commit))
    }

    /// The commit that `revision` names, if this clone has it.
    pub fn commit(&self, revision: &str) -> Option<String> {
        let object = self.ask(&["rev-parse", "--verify", "--quiet", "--end-of-options", revision]).ok()?;
        self.ask(&["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{object}^{{commit}}")])
            .ok()
    }

    pub fn is_shallow(&self) -> bool {
        self.ask(&["rev-parse", "--is-shallow-repository"]).is_ok_and(|answer| answer == "true")
    }

    /// The parents of `HEAD`, read from the commit object because a shallow clone hides them from other
    /// commands.
    pub fn parents(&self) -> Result<Vec<String>> {
        let commit =
            self.ask(&["cat-file", "commit", "HEAD"]).context("the branch has no commit yet; make one")?;
        let header = commit.lines().take_while(|line| !line.is_empty());
        Ok(header.filter_map(|line| line.strip_prefix("parent ")).map(str::to_owned).collect())
    }

    /// Like [`Self::commit`], with an error that says how to get the commit.
    pub fn known_commit(&self, revision: &str) -> Result<String> {
        self.commit(revision).with_context(|| {
            let fix = if self.is_shallow() { DEEPEN } else { "check the name" };
            format!(
                "git knows no commit `{revision}`; {fix}, or fetch that branch and name it as `origin/BRANCH`"
            )
        })
    }

    /// The last commit that `revision` and `HEAD` share.
    pub fn merge_base(&self, revision: &str) -> Result<String> {
        let commit = self.known_commit(revision)?;
        if self.parents()?.contains(&commit) {
            return Ok(commit);
        }
        self.ask(&["merge-base", &commit, "HEAD"]).ok().with_context(|| {
            let fix = if self.is_shallow() { DEEPEN } else { "name the branch that this one started from" };
            format!("`{revision}` and HEAD have no commit in common; {fix}")
        })
    }
}

/// How the files in `folder` changed since `commit`, uncommitted work included, by their paths
/// from `folder`.
pub fn edits_since(commit: &str, folder: &Path) -> Result<Edits> {
    let mut edits = patch(folder, &["diff-index", "--patience"], &[commit])?;
    let untracked =
        output(command(folder).args(["ls-files", "-z", "--others", "--exclude-standard", "--", RUST_FILES]))?;
    String::from_utf8_lossy(&untracked).split_terminator('\0').for_each(|name| edits.add_file(name));
    Ok(edits)
}

/// How the files in `folder` changed from one commit to another.
pub fn edits_between(from: &str, to: &str, folder: &Path) -> Result<Edits> {
    patch(folder, &["diff-tree", "-r"], &[from, to])
}

fn patch(folder: &Path, verb: &[&str], commits: &[&str]) -> Result<Edits> {
    // A line that was only re-indented counts as unchanged.
    let options = ["-p", "-U0", "-M", "--ignore-all-space", "--no-prefix", "--end-of-options"];
    let text = Reader::briefly(folder, |reader| {
        output(reader.command().args(verb).args(options).args(commits).args(["--", ".", RUST_FILES]))
    })?;
    let inside = output(command(folder).args(["rev-parse", "--show-prefix"]))?;
    let from_folder =
        |name: &str| paths::relative(name.as_ref(), path(&inside)).to_string_lossy().into_owned();
    Ok(Edits::parse(&String::from_utf8_lossy(&text)).renamed(from_folder))
}
