//! The event that started the workflow, and the commit that it asks to compare with.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::environment::variable;
use crate::project::review::Repository;
use crate::support::io::terminal;

pub struct Event(Value);

impl Event {
    pub fn of_this_run() -> Result<Self> {
        let path = variable("GITHUB_EVENT_PATH").context(
            "GITHUB_EVENT_PATH is not set; this command is for GitHub Actions. Elsewhere, use `alloc-flame test --base REV`",
        )?;
        let read = || -> Result<Value> { Ok(serde_json::from_slice(&std::fs::read(&path)?)?) };
        read().map(Self).with_context(|| format!("cannot read the workflow's event in {path}"))
    }

    /// A commit's id. GitHub writes zeros where there is none.
    fn commit(&self, pointer: &str) -> Option<&str> {
        let is_id = |id: &&str| id.bytes().all(|b| b.is_ascii_hexdigit()) && id.bytes().any(|b| b != b'0');
        self.0.pointer(pointer)?.as_str().filter(is_id)
    }

    pub fn pull_request(&self) -> Option<u64> {
        self.0.pointer("/pull_request/number")?.as_u64()
    }

    /// The last commit of the pull request's own branch.
    pub fn pull_request_head(&self) -> Option<&str> {
        self.commit("/pull_request/head/sha")
    }

    /// The commit to compare the checkout with. What a shallow clone lacks for that is fetched.
    pub fn base(&self, repository: &Repository) -> Result<String> {
        let parents = repository.parents()?;
        let named = ["/pull_request/base/sha", "/merge_group/base_sha", "/before"].map(|at| self.commit(at));
        let head = self.pull_request_head();
        // A pull request is checked out merged into its target, which may have moved on since the
        // event named it. Against the named commit, the pull request would answer for others' work.
        let base = match (&parents[..], named.into_iter().flatten().next()) {
            ([target, own], _) if Some(own.as_str()) == head => target,
            (_, Some(named)) => named,
            _ => bail!(
                "this event names no commit to compare with; run on `pull_request`, `merge_group` or a push to an existing branch"
            ),
        };
        let wanted: Vec<&str> = [base].into_iter().chain(head).collect();
        let is_parent = parents.iter().any(|parent| parent == base);
        let is_missing = wanted.iter().any(|commit| repository.commit(commit).is_none());
        match (repository.is_shallow(), is_parent) {
            (true, false) => fetch(repository, Some("--unshallow"), &wanted)?,
            (is_shallow, _) if is_missing => fetch(repository, is_shallow.then_some("--depth=1"), &wanted)?,
            _ => {}
        }
        if let Some(head) = head {
            ensure!(
                repository.merge_base(head).is_ok_and(|shared| shared == head),
                "the checkout does not hold the pull request; run on `pull_request`, not `pull_request_target`, with the default `ref` of actions/checkout"
            );
        }
        repository.merge_base(base)
    }
}

fn fetch(repository: &Repository, depth: Option<&str>, commits: &[&str]) -> Result<()> {
    terminal::say(format_args!("fetching {}", commits.join(" and ")));
    let start = ["fetch", "--quiet", "--no-tags", "--no-recurse-submodules"].into_iter().chain(depth);
    let arguments: Vec<&str> = start.chain(["origin"]).chain(commits.iter().copied()).collect();
    repository
        .ask(&arguments)
        .map(drop)
        .context("cannot fetch the base; give actions/checkout `fetch-depth: 0`")
}
