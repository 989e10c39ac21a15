//! Reviews each commit of a range against the one before it.
//!
//! `range` lists the commits. The `reviewer` builds and compares two of them at a time, and keeps all that it
//! finds in a `store`. This file chooses the pairs: each commit in turn, or only those that a bisection needs.

mod range;
mod reviewer;
mod store;

use anyhow::{Result, bail};

pub use range::commits;
pub use reviewer::{Reviewer, Settings};

use crate::profile::Metric;
use crate::report::render::log::{Commit, Entry, Finding};
use crate::support::io::terminal;

/// An entry for each of `commits`. The first is the one that the range starts from.
pub fn walk(reviewer: &mut Reviewer, commits: &[Commit]) -> Result<Vec<Entry>> {
    let progress = terminal::progress("Profiling", commits.len())?;
    let (mut entries, mut last_built) = (Vec::new(), None);
    for commit in commits {
        progress.set_message(commit.title());
        let finding = reviewer.compare(last_built.unwrap_or(commit), commit)?;
        if let Finding::Step(_) = finding {
            last_built = Some(commit);
        }
        entries.push(Entry { commit: commit.clone(), finding });
        progress.inc(1);
    }
    progress.finish_and_clear();
    Ok(entries)
}

/// The first of `positions` whose commit builds.
fn first_built(reviewer: &mut Reviewer, commits: &[Commit], positions: Vec<usize>) -> Result<Option<usize>> {
    for at in positions {
        if let Finding::Step(_) = reviewer.compare(&commits[at], &commits[at])? {
            return Ok(Some(at));
        }
    }
    Ok(None)
}

/// Halves the range again and again, and each time keeps the half in which `metric` rose more. Returns the commits
/// that are left: the last that builds before the rise, the first that builds after it, and any in between.
pub fn bisect<'c>(reviewer: &mut Reviewer, commits: &'c [Commit], metric: Metric) -> Result<&'c [Commit]> {
    let progress = terminal::progress("Bisecting", commits.len().next_power_of_two().ilog2() as usize + 1)?;
    let all = Vec::from_iter(0..commits.len());
    let Some(mut low) = first_built(reviewer, commits, all.clone())? else { return Ok(commits) };
    let mut high = first_built(reviewer, commits, all.into_iter().rev().collect())?.unwrap_or(low);
    let rise = |reviewer: &mut Reviewer, from: usize, to: usize| {
        anyhow::Ok(reviewer.compare(&commits[from], &commits[to])?.change(metric).unwrap_or(0))
    };
    let mut whole = rise(reviewer, low, high)?;
    if whole <= 0 {
        progress.finish_and_clear();
        bail!(
            "{} did not rise from {:.12} to {:.12} in the tests that both have; leave out --bisect to see every step",
            metric.name(),
            commits[low].id,
            commits[high].id
        );
    }
    loop {
        progress.inc(1);
        let mut between = Vec::from_iter(low + 1..high);
        between.sort_by_key(|at| at.abs_diff(low.midpoint(high)));
        let Some(middle) = first_built(reviewer, commits, between)? else { break };
        let earlier = rise(reviewer, low, middle)?;
        if earlier >= whole - earlier {
            (high, whole) = (middle, earlier);
        } else {
            (low, whole) = (middle, whole - earlier);
        }
    }
    progress.finish_and_clear();
    Ok(&commits[low..=high])
}
