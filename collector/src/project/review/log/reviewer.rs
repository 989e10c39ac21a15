//! Compares two commits as `test --base` compares a change with its base.

use anyhow::{Context, Result};

use super::store::Store;
use crate::project::review::base::{Base, BuiltBase};
use crate::project::review::cache::{self, Cache};
use crate::project::review::reruns::{self, Keys};
use crate::project::review::{Rules, Runner, crowding, git, impact};
use crate::project::suite::{BuildFailure, Filter, RunOptions, Suite, Workspace};
use crate::report::budget::Selection;
use crate::report::diff::{BASE, Diff, HEAD};
use crate::report::render::log::{Commit, Finding, Step};
use crate::support::io::interrupt;

/// The target directories of the two commits that are built at one time. Their names are as long as that of the
/// one which `test` builds in, since tests allocate their program's path.
const FOLDERS: [&str; 2] = ["log-a", "log-b"];

pub struct Settings<'a> {
    pub workspace: &'a Workspace,
    /// Any commit of the repository, with the flags for all of them.
    pub base: Base,
    pub filter: &'a Filter,
    pub options: &'a dyn Fn(&Suite) -> RunOptions,
    pub runs: usize,
    pub selection: Selection<'a>,
    /// Describes the mode and all else that decides a commit's profile, besides `base` and `filter`.
    pub recording_key: String,
    /// Describes what decides a comparison of two profiles.
    pub judging_key: String,
}

/// A target directory, and the commit that is built in it.
struct Slot {
    built: Option<(String, BuiltBase)>,
    /// This is dropped last, since its lock also guards the checkout.
    cache: Cache,
}

pub struct Reviewer<'a> {
    settings: Settings<'a>,
    store: Store,
    slots: [Slot; 2],
}

impl<'a> Reviewer<'a> {
    pub fn new(settings: Settings<'a>) -> Result<Self> {
        let own_dir = &settings.workspace.own_dir;
        let slot = |name| Cache::in_folder(own_dir.join(name)).map(|cache| Slot { built: None, cache });
        Ok(Self { store: Store::open(own_dir)?, slots: [slot(FOLDERS[0])?, slot(FOLDERS[1])?], settings })
    }

    fn profile_key(&self, commit: &Commit) -> String {
        let Settings { base, filter, recording_key, workspace, .. } = &self.settings;
        let (program, build) = (cache::program_key(), base.at(&commit.id).fingerprint());
        format!("{program} {build} {filter:?} {recording_key} {}", workspace.toolchain)
    }

    fn built(&self, commit: &Commit) -> Option<&BuiltBase> {
        let mut all = self.slots.iter().filter_map(|slot| slot.built.as_ref());
        all.find(|(id, _)| *id == commit.id).map(|(_, built)| built)
    }

    /// Builds `commit` unless it is built already. The build of `kept` stays.
    fn build(&mut self, commit: &Commit, kept: &Commit) -> Result<()> {
        if self.built(commit).is_none() {
            let holds_kept = self.slots[0].built.as_ref().is_some_and(|(id, _)| *id == kept.id);
            let (slot, base) = (&mut self.slots[usize::from(holds_kept)], self.settings.base.at(&commit.id));
            // The old checkout must be gone before the new one takes its folder.
            slot.built = None;
            anyhow::ensure!(base.has_the_crate(), "it does not have this crate");
            slot.built = Some((commit.id.clone(), base.check_out_and_build(&slot.cache)?));
        }
        Ok(())
    }

    /// What changed from `from`, which is known to build, to `to`. The two may be the same commit.
    pub fn compare(&mut self, from: &Commit, to: &Commit) -> Result<Finding> {
        let keys = [from, to].map(|commit| self.profile_key(commit));
        let key = format!("{keys:?} {}", self.settings.judging_key);
        if let Some(found) =
            self.store.finding(&to.id, &key).or_else(|| self.store.finding(&to.id, &keys[HEAD]))
        {
            return Ok(found);
        }
        if let Err(error) = self.build(to, from) {
            interrupt::check()?;
            let cause = error.root_cause().to_string();
            let gap = Finding::Gap(cause.lines().next().unwrap_or_default().to_owned());
            // Any other failure, such as a download's, may be over by the next run.
            if error.downcast_ref().is_some_and(|it: &BuildFailure| it.has_compiled) {
                self.store.keep_finding(&to.id, &keys[HEAD], &gap)?;
            }
            return Ok(gap);
        }
        self.build(from, to).with_context(|| format!("cannot build {} again", from.title()))?;
        let step =
            self.review([from, to], &keys).with_context(|| format!("cannot profile {}", to.title()))?;
        let finding = Finding::Step(Box::new(step));
        self.store.keep_finding(&to.id, &key, &finding).map(|()| finding)
    }

    /// Both commits must be built.
    fn review(&self, commits: [&Commit; 2], keys: &[String; 2]) -> Result<Step> {
        let Settings { workspace, base, filter, options, runs, selection, .. } = &self.settings;
        let built = |side: usize| self.built(commits[side]).context("it is not built");
        let runner = |side: usize| {
            let suite = &built(side)?.suite;
            Runner::new(suite, filter, RunOptions { shows_failures: false, ..options(suite) })
        };
        let (runners, none) = ([runner(BASE)?, runner(HEAD)?], &Keys::new());
        let profile = |side: usize| {
            let all = runners[side].cases.iter().map(|case| case.key.clone()).collect();
            self.store.profile(&commits[side].id, &keys[side], || runners[side].run(&all, none))
        };
        let mut sides = [profile(BASE)?, profile(HEAD)?];

        let (head, [from, to]) = (built(HEAD)?, commits.map(|commit| commit.id.as_str()));
        let mut edits = git::edits_between(from, to, &workspace.root)?;
        edits.impact = impact::between(from, to, &base.repository, head, &sides[HEAD])?;
        let rules = Rules { runs: *runs, selection: *selection, edits: &edits };
        if from != to {
            reruns::repeat_changed(&mut sides, rules, &mut |side: usize, keys: &Keys| {
                runners[side].run(keys, none)
            })?;
            if options(&head.suite).jobs > 1 && *runs > 1 {
                crowding::judge_alone(&mut sides, rules, |side, keys| runners[side].run_with(1, keys, none))?;
            }
        }
        let [before, after] = selection.of_both(&sides[BASE], &sides[HEAD]);
        Step::of(&Diff::new(&before, &after, &edits))
    }
}
