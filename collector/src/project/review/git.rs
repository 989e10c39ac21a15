//! Asking git. Only plumbing is used, which never writes the user's index, refs or files.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};

use crate::report::diff::Edits;
use crate::support::io::interrupt;

/// A git hook is started with these, and they would point our commands at the wrong place.
const REDIRECTIONS: [&str; 5] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_DIFF_OPTS"];

/// `git`, to be run in `folder`.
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

pub fn path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

pub struct Repository {
    /// The top of the working tree, with links resolved.
    pub root: PathBuf,
}

impl Repository {
    pub fn around(folder: &Path) -> Result<Self> {
        let root = output(command(folder).args(["rev-parse", "--show-toplevel"])).with_context(|| {
            format!(
                "{} is in no git repository; without one, record two profiles and use `alloc-flame diff`",
                folder.display()
            )
        })?;
        Ok(Self { root: path(&root).to_owned() })
    }

    pub fn ask(&self, arguments: &[&str]) -> Result<String> {
        output(command(&self.root).args(arguments)).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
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

    /// The parents that `HEAD` was made with. A shallow clone hides them from other commands.
    pub fn parents(&self) -> Result<Vec<String>> {
        let commit =
            self.ask(&["cat-file", "commit", "HEAD"]).context("the branch has no commit yet; make one")?;
        let header = commit.lines().take_while(|line| !line.is_empty());
        Ok(header.filter_map(|line| line.strip_prefix("parent ")).map(str::to_owned).collect())
    }

    /// The last commit that `revision` and `HEAD` share.
    pub fn merge_base(&self, revision: &str) -> Result<String> {
        const DEEPEN: &str = "this clone is shallow, so run `git fetch --unshallow`";
        let Some(commit) = self.commit(revision) else {
            let fix = if self.is_shallow() { DEEPEN } else { "check the name" };
            bail!(
                "git knows no commit `{revision}`; {fix}, or fetch that branch and name it as `origin/BRANCH`"
            );
        };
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
        output(command(folder).args(["ls-files", "-z", "--others", "--exclude-standard", "--", "*.rs"]))?;
    String::from_utf8_lossy(&untracked).split_terminator('\0').for_each(|name| edits.add_file(name));
    Ok(edits)
}

/// How the files in `folder` changed from one commit to another.
pub fn edits_between(from: &str, to: &str, folder: &Path) -> Result<Edits> {
    patch(folder, &["diff-tree", "-r"], &[from, to])
}

fn patch(folder: &Path, verb: &[&str], commits: &[&str]) -> Result<Edits> {
    // A line that was only indented anew is the same line.
    let options = ["-p", "-U0", "-M", "--ignore-all-space", "--no-prefix", "--relative", "--end-of-options"];
    let text = output(command(folder).args(verb).args(options).args(commits).arg("--"))?;
    Ok(Edits::parse(&String::from_utf8_lossy(&text)))
}
