//! Runs the merge base beside the head's first run, and repeats tests until the two can be compared fairly.

use std::cell::OnceCell;
use std::path::Path;

use anyhow::Result;

use super::base::Base;
use super::cache::Cache;
use super::crowding;
use super::first_runs::FirstRuns;
use super::reruns::{self, Keys};
use super::runner::Runner;
use crate::profile::{Hook, Metric, Profile, Recording, Status, Test};
use crate::project::suite::{Filter, RunOptions, Suite};
use crate::report::budget::Selection;
use crate::report::diff::{self, BASE, Change, Diff, Edits, HEAD};
use crate::report::select::SelectedProfile;
use crate::support::io::terminal;
use crate::support::text::counted;

pub struct Comparison<'a> {
    pub base: &'a Base,
    /// The head's suite.
    pub suite: &'a Suite,
    pub own_dir: &'a Path,
    pub filter: &'a Filter,
    pub options: RunOptions,
    pub runs: usize,
    pub selection: Selection<'a>,
    pub edits: &'a Edits,
}

fn get_or_make<T>(cell: &OnceCell<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(made) => Ok(made),
        None => make().map(|made| cell.get_or_init(|| made)),
    }
}

/// The keys of the tests that produce these entries. A child process's entry maps to its test.
fn keys<'a>(tests: impl IntoIterator<Item = &'a Test>) -> Keys {
    tests.into_iter().map(Test::owner).collect()
}

/// Replaces tests of one side with their complete, passed runs in `again`, and returns their keys. A run that
/// has evidence which the new one may lack stays.
fn replace(sides: &mut [Profile; 2], side: usize, mut again: Profile) -> Keys {
    let profile = &mut sides[side];
    reruns::keep_faults(profile, &again, reruns::STANDS_IN_REVIEW[side]);
    let loses_evidence = |new: &Test| {
        profile.namesake(new).is_some_and(|old| {
            let has_more = |metric| old.value(metric) > new.value(metric);
            let may_be_worse = old.changes_files || old.flaky && side == HEAD;
            !old.errors.is_empty() || may_be_worse && (has_more(Metric::Calls) || has_more(Metric::Bytes))
        })
    };
    let is_usable = reruns::is_usable(&again);
    let replaced = keys(
        again.tests.iter().filter(|test| test.parent.is_none() && is_usable(test) && !loses_evidence(test)),
    );
    again.tests.retain(|test| replaced.contains(&test.owner()));
    reruns::substitute(profile, again);
    replaced
}

/// The tests of a cached base that differ from the head. They run again, since the machine may have changed.
fn to_recheck(sides: &[Profile; 2]) -> Keys {
    let [base, head] = sides.each_ref().map(SelectedProfile::whole);
    let diff = Diff::without_causes(&base, &head);
    let needs_recheck = |change| matches!(change, Change::Changed | Change::Failed | Change::Incomplete);
    let passed =
        diff.tests.iter().filter(|test| test.head.is_some_and(|head| head.status == Some(Status::Passed)));
    keys(passed.filter(|test| needs_recheck(test.change)).filter_map(|test| Some(&**test.base?)))
}

/// In a partitioned suite, only part 1 reports the tests that the head has removed, so that each appears
/// once.
fn leave_removed_to_first_part([base, head]: &mut [Profile; 2]) {
    if head.recording.partition.as_ref().is_some_and(|part| !part.parts.contains(&1)) {
        let kept =
            keys(diff::matches(base, head).into_iter().filter_map(|[before, after]| after.and(before)));
        base.tests.retain(|test| kept.contains(&test.owner()));
        *base = std::mem::take(base).sorted();
    }
}

/// For each side, the tests that it recorded through `LockedAllocator` while the other side used `malloc`.
fn with_mismatched_hooks(sides: &[Profile; 2]) -> [Keys; 2] {
    let [base, head] = sides.each_ref().map(SelectedProfile::whole);
    let diff = Diff::without_causes(&base, &head);
    let pairs = || diff.with(Change::Incomplete).filter_map(|test| Some([&**test.base?, &**test.head?]));
    let differs =
        |ours: &Test, theirs: &Test| (ours.hook, theirs.hook) == (Some(Hook::Allocator), Some(Hook::Malloc));
    [(BASE, HEAD), (HEAD, BASE)].map(|(side, other)| {
        keys(pairs().filter(|pair| differs(pair[side], pair[other])).map(|pair| pair[side]))
    })
}

impl Comparison<'_> {
    /// Describes everything that decides the base's first run, including the build of alloc-flame itself.
    fn cache_key(&self, head: &Profile) -> String {
        let program = std::env::current_exe().and_then(|path| path.metadata()?.modified()).ok();
        let part = head.recording.partition.as_ref().map(|part| (part, keys(&head.tests)));
        let run = (self.filter, self.options.mode, part, &self.suite.build);
        format!("{} {program:?} {} {run:?}", env!("CARGO_PKG_VERSION"), self.base.fingerprint())
    }

    /// Runs on the base the tests that the head ran. In a partitioned suite, the head decides which part a
    /// test is in. Every part also runs the tests that the head no longer has, since they may have been
    /// renamed.
    fn first_run(base: &Runner, head: &Runner, ran: &Profile) -> Result<Profile> {
        let (ours, all): (Keys, Keys) =
            (keys(&ran.tests), head.cases.iter().map(|case| case.key.clone()).collect());
        let listed = base.cases.iter().map(|case| &case.key);
        let wanted = listed.filter(|key| ours.contains(key) || !all.contains(key));
        let mut profile = base.run(&wanted.cloned().collect(), &Keys::new())?;
        profile.recording.unfiltered = ran.recording.unfiltered;
        profile.recording.partition.clone_from(&ran.recording.partition);
        Ok(profile)
    }

    /// Returns the base's and the head's profiles, in which the tests that differ have been repeated.
    pub fn run(&self, head: Profile) -> Result<[Profile; 2]> {
        if !self.base.has_the_crate() {
            let warnings = [format!("{} does not have this crate", self.base.name())].into();
            let recording = Recording { warnings, ..head.recording.clone() };
            return Ok([Profile { recording, ..Profile::default() }, head]);
        }
        let cache = Cache::open(self.own_dir)?;
        let options = RunOptions { shows_failures: false, ..self.options };
        // These are made on first use: with a cached profile and no change, the base is not even checked out.
        let built = OnceCell::new();
        let runners = [OnceCell::new(), OnceCell::new()];
        let runner = |side: usize| {
            get_or_make(&runners[side], || {
                let base = || get_or_make(&built, || self.base.build(&cache, self.suite));
                Runner::new(if side == BASE { &base()?.suite } else { self.suite }, self.filter, options)
            })
        };
        let run = |side: usize, keys: &Keys, at_malloc: &Keys| {
            if keys.is_empty() { Ok(Profile::default()) } else { runner(side)?.run(keys, at_malloc) }
        };

        let key = self.cache_key(&head);
        let mut sides;
        if let Some(cached) = cache.load(&key) {
            terminal::say(format_args!("using the cached profile of {}", self.base.name()));
            sides = [cached, head];
            let fresh = run(BASE, &to_recheck(&sides), &Keys::new())?;
            replace(&mut sides, BASE, fresh);
        } else {
            sides = [Self::first_run(runner(BASE)?, runner(HEAD)?, &head)?, head];
            if sides[BASE].recording.quality.complete != Some(false) {
                cache.store(&key, &sides[BASE])?;
            }
        }

        leave_removed_to_first_part(&mut sides);
        let mut first_runs = FirstRuns::open(self.own_dir, self.suite, self.options.mode)?;
        if let Some(earlier) = first_runs.recall(&mut sides) {
            replace(&mut sides, HEAD, earlier);
        }

        let mut at_malloc = with_mismatched_hooks(&sides);
        for (side, keys) in at_malloc.iter_mut().enumerate().filter(|(_, keys)| !keys.is_empty()) {
            let count = counted(keys.len() as u64, "test");
            terminal::say(format_args!(
                "only one side has LockedAllocator, so both record {count} at malloc"
            ));
            *keys = replace(&mut sides, side, run(side, keys, keys)?);
        }
        reruns::repeat_changed(&mut sides, self.runs, self.selection, self.edits, |keys, number| {
            let count = counted(keys[HEAD].len() as u64, "test");
            terminal::say(format_args!("running {count} again on both sides (run {number})"));
            Ok([run(BASE, &keys[BASE], &at_malloc[BASE])?, run(HEAD, &keys[HEAD], &at_malloc[HEAD])?])
        })?;
        if self.options.jobs > 1 && self.runs > 1 {
            crowding::judge_alone(&mut sides, self.runs, self.selection, self.edits, |side, keys| {
                terminal::say(format_args!("running {} one at a time", counted(keys.len() as u64, "test")));
                runner(side)?.run_with(1, keys, &at_malloc[side])
            })?;
        }
        first_runs.update(&sides[HEAD])?;
        Ok(sides)
    }
}
