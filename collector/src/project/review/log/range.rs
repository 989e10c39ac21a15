//! The commits that `A..B` names.

use anyhow::{Context, Result, ensure};

use crate::project::review::git::{DEEPEN, Repository};
use crate::report::render::log::Commit;

/// The first-parent commits of `range`, oldest first, after the commit that the oldest was made on.
pub fn commits(repository: &Repository, range: &str) -> Result<Vec<Commit>> {
    let (from, to) = range
        .split_once("..")
        .filter(|(from, to)| !from.is_empty() && !to.starts_with('.'))
        .with_context(|| format!("`{range}` is no range of commits; write it as A..B, such as v1.0..HEAD"))?;
    let (from, to) =
        (repository.known_commit(from)?, repository.known_commit(if to.is_empty() { "HEAD" } else { to })?);
    let list = |selection: &[&str]| {
        let listed = repository
            .ask(&[&["rev-list", "--first-parent", "--reverse", "--format=>%s"], selection].concat())?;
        let lines = Vec::from_iter(listed.lines());
        // Each commit has two lines. The `>` keeps git from leaving out that of an empty subject.
        let commit = |lines: &[&str]| {
            let id = lines.first()?.strip_prefix("commit ")?.to_owned();
            Some(Commit {
                id,
                subject: lines.get(1).and_then(|it| it.strip_prefix('>')).unwrap_or_default().into(),
            })
        };
        anyhow::Ok(Vec::from_iter(lines.chunks(2).filter_map(commit)))
    };
    let commits = list(&[&format!("{from}..{to}")])?;
    ensure!(
        !commits.is_empty(),
        "the range `{range}` holds no commit; name the older commit first, as in v1.0..HEAD"
    );
    let start = repository.commit(&format!("{}^", commits[0].id)).with_context(|| {
        let fix = if repository.is_shallow() { DEEPEN } else { "start the range at an ancestor of its end" };
        format!(
            "the history of `{range}` ends at {:.12}, before it reaches the range's start; {fix}",
            commits[0].id
        )
    })?;
    Ok([list(&["--max-count=1", &start])?, commits].concat())
}
