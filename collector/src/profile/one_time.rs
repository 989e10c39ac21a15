//! One-time work: what runs under `Once`, `OnceLock`, `LazyLock`, `lazy_static`, `once_cell` or a
//! thread-local's initialiser.
//!
//! Each test has a process of its own, so each test that uses a static pays for it again. A program pays once.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::{Coverage, FrameId, Profile, Quality, Role, Runs, Site, StackId, Stacks, Status, Test, TestKey};
use crate::support::toolchain::one_time::{Initialiser, initialiser};

/// The innermost initialiser on a stack.
#[derive(Clone, Copy)]
struct Within {
    /// The stack as far as the first frame of `OnceLock` or the like.
    entry: StackId,
    /// This initialiser, or one around it, is certainly a static's.
    is_of_static: bool,
}

fn within(stacks: &Stacks, stack: StackId) -> Option<Within> {
    let steps = std::iter::successors(Some(stack), |&stack| Some(stacks.split(stack)?.0));
    let steps = Vec::from_iter(steps.filter_map(|stack| Some((stack, stacks.frame(stacks.split(stack)?.1)))));
    // One initialiser has several frames in a row, as `OnceLock` calls `Once`. Only the first tells its kind.
    let (mut found, mut is_in_its_frames) = (None::<Within>, false);
    for (stack, frame) in steps.into_iter().rev() {
        match initialiser(&frame.function) {
            Some(kind) if !is_in_its_frames => {
                let is_of_static = kind == Initialiser::OfStatic || found.is_some_and(|it| it.is_of_static);
                (found, is_in_its_frames) = (Some(Within { entry: stack, is_of_static }), true);
            }
            Some(_) => {}
            None => is_in_its_frames &= !frame.origin.is_blamable(),
        }
    }
    found
}

impl Profile {
    /// Sets [`Site::once`].
    ///
    /// A `OnceLock` may be a field of a value that is made for each item of an input. So a cell's initialiser
    /// counts only with evidence that it ran once: some line in it allocated once, or left a block behind.
    pub fn mark_one_time_work(&mut self) {
        let stacks = &self.stacks;
        let is_initialiser =
            Vec::from_iter(stacks.frames().iter().map(|it| initialiser(&it.function).is_some()));
        let has_initialiser = stacks.fold(false, |has, frame| has || is_initialiser[frame.0 as usize]);
        for test in &mut self.tests {
            let found = Vec::from_iter(
                test.sites
                    .iter()
                    .map(|site| has_initialiser[site.stack].then(|| within(stacks, site.stack))?),
            );
            let mut ran_once: FxHashMap<StackId, bool> = FxHashMap::default();
            for (site, within) in test.sites.iter().zip(&found).filter_map(|(site, it)| Some((site, (*it)?)))
            {
                *ran_once.entry(within.entry).or_default() |=
                    within.is_of_static || site.blocks() == 1 || site.leaked_blocks > 0;
            }
            for (site, within) in test.sites.iter_mut().zip(found) {
                let once = within.is_some_and(|within| ran_once[&within.entry]);
                // The ledger went by the stack alone, when it found the peaks without one-time work.
                test.coverage.own_peaks &= once == within.is_some();
                site.once = once;
            }
        }
    }

    /// What tells one piece of one-time work from another. The frames outside the initialiser differ from test
    /// to test.
    pub fn frames_in_initialiser(&self, stack: StackId) -> Vec<FrameId> {
        let entry = within(&self.stacks, stack).map(|within| within.entry);
        let mut frames = self.stacks.frame_ids(stack);
        frames.drain(..entry.map_or(0, |entry| self.stacks.outwards(entry).count()));
        frames
    }

    /// One entry for the one-time work of `tests`. Each initialiser is in it once, as in the test in which it
    /// did most. The tests must be this profile's, or narrowed copies of them.
    pub fn one_time_work<'a>(&self, tests: impl IntoIterator<Item = &'a Test>) -> Test {
        let mut all = Test {
            key: TestKey { name: "(one-time work)".into(), ..TestKey::default() },
            role: Role::OneTimeWork,
            status: Some(Status::Passed),
            coverage: Coverage { contents: true, mappings: true, ..Coverage::FULL },
            quality: Quality::EXACT,
            knows_library: true,
            ..Test::default()
        };
        let (mut largest, mut runs) = (BTreeMap::new(), 1);
        for test in tests {
            all.coverage = all.coverage.and(test.coverage);
            if test.sites.iter().any(|site| site.once) {
                all.changes_files |= test.changes_files;
                all.failed_runs.extend(&test.failed_runs);
            }
            for site in test.sites.iter().filter(|site| site.once) {
                let frames = self.frames_in_initialiser(site.stack);
                let size = |site: &Site| (site.calls(), site.bytes, site.reruns.len());
                let kept: &mut &Site = largest.entry((frames, &site.type_)).or_insert(site);
                *kept = std::cmp::max_by_key(*kept, site, |site| size(site));
                runs = runs.max(test.run_count());
            }
        }
        all.coverage.own_peaks = true;
        // What one-time work keeps is held together, whenever each test had its own peak.
        let with_peak = |site: &Site| {
            let mut site = site.clone();
            site.change_each_run(|run| (run.peak, run.own_peaks) = (run.leaked, [run.leaked; 3]));
            site
        };
        all.sites = largest.into_values().map(with_peak).collect();
        all.runs = (runs > 1).then(|| Runs((0..runs).map(|run| all.totals_in_run(run)).collect()));
        all
    }
}
