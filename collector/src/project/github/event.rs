//! The event that started the workflow, and the commit that it asks to compare with.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::environment::variable;
use super::fetch;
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

    /// The commit id at a JSON pointer. GitHub writes zeros where there is no commit.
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

    /// The commit to compare the checkout with, or `None` for a push that has none. Any history that a
    /// shallow clone lacks for the comparison is fetched.
    pub fn base(&self, repository: &Repository) -> Result<Option<String>> {
        let is_push = self.0.get("before").is_some() && self.0.get("pull_request").is_none();
        let base = if is_push { self.base_of_push(repository)? } else { Some(self.target(repository)?) };
        if let Some(base) = &base {
            fetch::submodules(repository, base)?;
        }
        Ok(base)
    }

    /// The commit that a pull request or a merge group is merged into.
    fn target(&self, repository: &Repository) -> Result<String> {
        let parents = repository.parents()?;
        let named = self.commit("/pull_request/base/sha").or_else(|| self.commit("/merge_group/base_sha"));
        let head = self.pull_request_head();
        // The checkout is the pull request merged into its target, which may have moved on since the event
        // was sent. Comparing with the event's commit would blame the pull request for other people's
        // changes.
        let base = match (&parents[..], named) {
            ([target, own], _) if Some(own.as_str()) == head => target,
            (_, Some(named)) => named,
            _ => bail!(
                "this event names no commit to compare with; run on `pull_request`, `merge_group` or `push`"
            ),
        };
        fetch::history(repository, base, head)?;
        if let Some(head) = head {
            ensure!(
                repository.merge_base(head).is_ok_and(|shared| shared == head),
                "the checkout does not hold the pull request; run on `pull_request`, not `pull_request_target`, with the default `ref` of actions/checkout"
            );
        }
        repository.merge_base(base)
    }

    /// The branch's previous commit, or else the commit at which it left the default branch.
    fn base_of_push(&self, repository: &Repository) -> Result<Option<String>> {
        if let Some(before) = self.commit("/before") {
            match fetch::history(repository, before, None).and_then(|()| repository.merge_base(before)) {
                // A forced push may leave that commit unreachable, or share no history with it.
                Err(error) if self.0["forced"] == true => terminal::warn(format_args!("{error:#}")),
                found => return found.map(Some),
            }
        }
        let pushed = self.0["ref"].as_str().and_then(|name| name.strip_prefix("refs/heads/"));
        let default = self.0["repository"]["default_branch"].as_str();
        let Some(default) = default.filter(|&default| pushed.is_some_and(|pushed| pushed != default)) else {
            return Ok(None);
        };
        let shared = repository.merge_base(&fetch::branch(repository, default)?).ok();
        Ok(shared.filter(|shared| Some(shared) != repository.commit("HEAD").as_ref()))
    }
}
