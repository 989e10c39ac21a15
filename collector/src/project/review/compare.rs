//! Runs the merge base beside the head's first run, and repeats tests until the two can be compared fairly.

use std::cell::OnceCell;
use std::path::Path;

use anyhow::Result;

use super::base::Base;
use super::cache::{self, Cache};
use super::cached_base::Reruns;
use super::crowding;
use super::first_runs::{self, FirstRuns};
use super::replace::{keys, replace};
use super::reruns::{self, Keys};
use super::runner::Runner;
use super::suspects::Rules;
use crate::profile::{Hook, Profile, Recording, Status, Test};
use crate::project::suite::{Filter, RunOptions, Suite};
use crate::report::diff::{self, BASE, Change, Diff, HEAD};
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
    pub rules: Rules<'a>,
}

fn get_or_make<T>(cell: &OnceCell<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(made) => Ok(made),
        None => make().map(|made| cell.get_or_init(|| made)),
    }
}

/// The tests of a cached base that cannot be compared with the head. They run again, since the machine may have
/// changed.
fn to_recheck(sides: &[Profile; 2]) -> Keys {
    let [base, head] = sides.each_ref().map(SelectedProfile::whole);
    let diff = Diff::without_causes(&base, &head);
    let needs_recheck = |change| matches!(change, Change::Failed | Change::Incomplete);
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
        let part = head.recording.partition.as_ref().map(|part| (part, keys(&head.tests)));
        let run = (self.filter, self.options.mode, part, &self.suite.build);
        format!("{} {} {run:?}", cache::program_key(), self.base.fingerprint())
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

    /// Adds the base's profile to `sides`, which has the head's first run, and repeats the tests that differ.
    pub fn run(&self, sides: &mut [Profile; 2]) -> Result<()> {
        if !self.base.has_the_crate() {
            let warnings = [format!("{} does not have this crate", self.base.name())].into();
            let recording = Recording { warnings, ..sides[HEAD].recording.clone() };
            sides[BASE] = Profile { recording, ..Profile::default() };
            return Ok(());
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

        let key = self.cache_key(&sides[HEAD]);
        let (unchecked, cached_totals);
        let stored =
            |base: &Profile| base.tests.iter().map(|test| (test.key.clone(), test.totals())).collect();
        if let Some(cached) = cache.load(&key) {
            terminal::say(format_args!("using the cached profile of {}", self.base.name()));
            cached_totals = stored(&cached);
            sides[BASE] = cached;
            let recheck = to_recheck(sides);
            unchecked = &keys(&sides[BASE].tests) - &recheck;
            let fresh = run(BASE, &recheck, &Keys::new())?;
            replace(sides, BASE, fresh);
        } else {
            sides[BASE] = Self::first_run(runner(BASE)?, runner(HEAD)?, &sides[HEAD])?;
            (cached_totals, unchecked) = (stored(&sides[BASE]), Keys::new());
            if sides[BASE].recording.quality.complete != Some(false) {
                cache.store(&key, &sides[BASE])?;
            }
        }

        leave_removed_to_first_part(sides);
        let mut first_runs = FirstRuns::open(self.own_dir, self.suite, self.options.mode)?;
        if let Some(earlier) = first_runs.recall(sides) {
            replace(sides, HEAD, earlier);
        }

        let mut at_malloc = with_mismatched_hooks(sides);
        for (side, keys) in at_malloc.iter_mut().enumerate().filter(|(_, keys)| !keys.is_empty()) {
            let count = counted(keys.len() as u64, "test");
            terminal::say(format_args!(
                "only one side has LockedAllocator, so both record {count} at malloc"
            ));
            *keys = replace(sides, side, run(side, keys, keys)?);
        }
        let steady_runs = cache.steady_runs(&key);
        let unchecked = &unchecked - &at_malloc[BASE];
        let again = |side, keys: &Keys| run(side, keys, &at_malloc[side]);
        let mut reruns = Reruns { run: again, unchecked, cached_totals, steady_runs };
        reruns::repeat_changed(sides, self.rules, &mut reruns)?;
        reruns.remember(&sides[BASE]);
        cache.store_steady_runs(&key, &reruns.steady_runs)?;
        if self.options.jobs > 1 && self.rules.runs > 1 {
            crowding::judge_alone(sides, self.rules, |side, keys| {
                terminal::say(format_args!("running {} one at a time", counted(keys.len() as u64, "test")));
                runner(side)?.run_with(1, keys, &at_malloc[side])
            })?;
        }
        first_runs.update(&sides[HEAD])?;
        first_runs::doubt_older_caches(sides, self.rules.edits, || {
            built.get().map_or(Ok(Vec::new()), |built| self.base.shared_leftovers(built, &cache))
        })
    }
}
