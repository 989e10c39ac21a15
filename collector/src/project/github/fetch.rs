//! Fetches what actions/checkout left out. No other module writes to the repository; this one may, because
//! the clone belongs to the CI job.

use anyhow::{Context, Result};

use crate::project::review::Repository;
use crate::support::io::terminal;

const ALL_HISTORY: &str = "--unshallow";
const NO_HISTORY: &str = "--depth=1";

/// Fetches `names` from `origin`. The flag `depth` is passed only in a shallow clone.
fn fetch(repository: &Repository, depth: &str, names: &[&str]) -> Result<()> {
    terminal::say(format_args!("fetching {}", names.join(" and ")));
    let mut arguments = vec!["fetch", "--quiet", "--no-tags", "--no-recurse-submodules"];
    arguments.extend(repository.is_shallow().then_some(depth));
    arguments.push("origin");
    arguments.extend(names);
    repository
        .ask(&arguments)
        .map(drop)
        .context("cannot fetch the base; give actions/checkout `fetch-depth: 0`")
}

/// Fetches both commits, and enough history to find the merge base of `base` and the checkout.
pub fn history(repository: &Repository, base: &str, head: Option<&str>) -> Result<()> {
    let wanted: Vec<&str> = [base].into_iter().chain(head).collect();
    let is_parent = repository.parents()?.iter().any(|parent| parent == base);
    if repository.is_shallow() && !is_parent {
        fetch(repository, ALL_HISTORY, &wanted)
    } else if wanted.iter().any(|commit| repository.commit(commit).is_none()) {
        fetch(repository, NO_HISTORY, &wanted)
    } else {
        Ok(())
    }
}

/// Fetches a branch's history and the checkout's, and returns the branch's last commit.
pub fn branch(repository: &Repository, name: &str) -> Result<String> {
    let tracking = format!("refs/remotes/origin/{name}");
    if repository.is_shallow() || repository.commit(&tracking).is_none() {
        let head = repository.commit("HEAD").context("the checkout has no commit")?;
        fetch(repository, ALL_HISTORY, &[&format!("+refs/heads/{name}:{tracking}"), &head])?;
    }
    repository.commit(&tracking).with_context(|| format!("origin has no branch {name}"))
}

/// Fetches the commits that `commit` records for the checked-out submodules, recursively.
pub fn submodules(repository: &Repository, commit: &str) -> Result<()> {
    for entry in repository.entries(commit)? {
        let Some((submodule, commit)) = repository.submodule(&entry) else { continue };
        if submodule.commit(commit).is_none() {
            fetch(&submodule, NO_HISTORY, &[commit])
                .with_context(|| format!("in the submodule {}", entry.path.display()))?;
        }
        submodules(&submodule, commit)?;
    }
    Ok(())
}
