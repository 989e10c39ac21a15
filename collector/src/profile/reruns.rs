//! The figures of a test's later runs, site by site.

use rustc_hash::FxHashMap;

use super::metric::PER_RUN;
use super::site::Figures;
use super::{Mapped, Metric, Profile, Runs, Site, Test, TestKey, Totals};
use crate::support::toolchain::stdlib;

impl From<Figures> for Site {
    fn from(figures: Figures) -> Self {
        let mut site = Self::default();
        for (row, figure) in PER_RUN.iter().zip(figures).filter(|&(_, figure)| figure != 0) {
            *(row.field)(&mut site) = figure;
        }
        site
    }
}

impl Site {
    /// The first run is number 0.
    pub fn in_run(&self, run: usize) -> Figures {
        let later = run.checked_sub(1).and_then(|at| self.reruns.get(at)).copied();
        later.unwrap_or_else(|| PER_RUN.map(|row| (row.get)(self)))
    }

    /// Makes the same change to the figures of every run.
    pub(super) fn change_each_run(&mut self, change: impl Fn(&mut Self)) {
        change(self);
        for figures in &mut self.reruns {
            let mut run = Self::from(*figures);
            change(&mut run);
            *figures = run.in_run(0);
        }
    }

    /// Whether only a later run reached its stack.
    pub fn is_from_rerun(&self) -> bool {
        !self.reruns.is_empty() && self.in_run(0) == Figures::default()
    }

    /// Call it before the figures of the first run are added up.
    pub(super) fn absorb_reruns(&mut self, other: &Self) {
        let sum = |run| {
            let (ours, theirs) = (self.in_run(run), other.in_run(run));
            std::array::from_fn(|at| ours[at].saturating_add(theirs[at]))
        };
        self.reruns = (1..=self.reruns.len().max(other.reruns.len())).map(sum).collect();
    }
}

impl Test {
    pub fn run_count(&self) -> usize {
        self.runs.as_ref().map_or(1, |runs| runs.0.len())
    }

    pub(super) fn totals_in_run(&self, run: usize) -> Totals {
        let mut sum = Site::default();
        self.sites.iter().for_each(|site| sum.absorb(&site.in_run(run).into()));
        Self { coverage: self.coverage, sites: vec![sum].into(), ..Self::default() }.totals()
    }

    /// Whether the sites hold every run. A profile of format 1 has only each run's totals.
    pub fn has_runs_by_site(&self) -> bool {
        !self.runs.as_ref().is_some_and(Runs::vary) || self.sites.iter().any(|site| !site.reruns.is_empty())
    }

    /// Adds the run of `again` that is at `position`. Both must have their stacks in the same profile.
    fn add_run(&mut self, again: &Self, position: usize) {
        let (run, first) = (self.run_count(), self.totals());
        let totals = again.runs.as_ref().and_then(|runs| runs.0.get(position).copied());
        self.runs.get_or_insert_with(|| Runs(vec![first])).0.push(totals.unwrap_or_else(|| again.totals()));
        self.failed_runs.extend(again.failed_runs.contains(&position).then_some(run));
        self.add_unexplained(again.unexplained);
        self.knows_library &= again.knows_library;
        self.coverage.own_peaks &= again.coverage.own_peaks;
        let mut seen: FxHashMap<_, &Site> =
            again.sites.iter().map(|site| ((site.stack, site.type_.clone()), site)).collect();
        let note = |site: &mut Site, figures: Figures| {
            if !site.reruns.is_empty() || figures != site.in_run(0) {
                site.reruns.resize(run - 1, site.in_run(0));
                site.reruns.push(figures);
            }
        };
        for site in self.sites.iter_mut() {
            let again = seen.remove(&(site.stack, site.type_.clone()));
            note(site, again.map(|again| again.in_run(position)).unwrap_or_default());
        }
        for ((stack, type_), again) in seen {
            let Site { library, once, mapped, .. } = *again;
            let mapped = mapped.map(|mapped| Mapped { blocks: 0, ..mapped });
            let mut site = Site { stack, type_, library, once, mapped, ..Site::default() };
            note(&mut site, again.in_run(position));
            self.sites.to_mut().push(site);
        }
    }
}

impl Profile {
    /// Where the test with this key is in `tests`, which must be sorted.
    pub fn position(&self, key: &TestKey) -> Option<usize> {
        self.tests.binary_search_by(|test| test.key.cmp(key)).ok()
    }

    /// The test with the same key as `test`, in a sorted profile.
    pub fn namesake(&self, test: &Test) -> Option<&Test> {
        self.position(&test.key).map(|at| &self.tests[at])
    }

    /// Calls `join` with each test of `again` and the test here that has the same key.
    fn join_tests(&mut self, again: Self, join: impl Fn(&mut Test, Test)) {
        let new_id = self.stacks.import(&again.stacks);
        for mut rerun in again.tests {
            if let Some(at) = self.position(&rerun.key) {
                rerun.places_mut().for_each(|site| site.stack = new_id(site.stack));
                self.tests[at].flaky |= rerun.flaky;
                self.tests[at].changes_files |= rerun.changes_files;
                join(&mut self.tests[at], rerun);
            }
        }
        for (file, lines) in again.excerpts {
            self.excerpts.entry(file).or_default().extend(lines);
        }
        *self = std::mem::take(self).sorted();
    }

    /// Adds the runs of each test of `again` to the test with the same key. Both profiles must be sorted.
    pub fn add_runs(&mut self, again: &Self) {
        self.join_tests(again.clone(), |test, rerun| {
            (0..rerun.run_count()).for_each(|position| test.add_run(&rerun, position));
        });
    }

    /// Gives each test the heap errors of its namesake in `again`, unless it has some already.
    pub fn add_errors(&mut self, again: &Self) {
        if again.tests.iter().any(|test| !test.errors.is_empty()) {
            self.join_tests(again.clone(), |test, rerun| {
                if test.errors.is_empty() {
                    test.errors = rerun.errors;
                }
            });
        }
    }

    /// Adds a run that failed to each test that passed in another. If a test has only those two runs, the one
    /// with more calls comes first, since reports draw the first.
    pub fn add_failed_runs(&mut self, mut failed: Self) {
        // The panic and its message are how the test reports the failure, and not part of its work.
        let Self { stacks, tests, .. } = &mut failed;
        let is_in_panic =
            stacks.fold(false, |is, id| is || stdlib::calls_panic_hook(&stacks.frame(id).function));
        for test in tests {
            // The peak is one moment's total, so it keeps all its parts.
            test.sites
                .to_mut()
                .retain(|site| !is_in_panic[site.stack] || site.peak > 0 || site.own_peaks != [0; 3]);
            for site in test.sites.iter_mut().filter(|site| is_in_panic[site.stack]) {
                let Site { stack, peak, own_peaks, library, once, .. } = *site;
                *site = Site { stack, peak, own_peaks, library, once, ..Site::default() };
            }
            (test.flaky, test.failed_runs, test.runs) = (true, vec![0], None);
        }
        self.join_tests(failed, |test, mut failure| {
            if !failure.coverage.calls || !test.coverage.calls {
                return;
            }
            if test.runs.is_none() && failure.value(Metric::Calls) > test.value(Metric::Calls) {
                std::mem::swap(&mut test.sites, &mut failure.sites);
                std::mem::swap(&mut test.timeline, &mut failure.timeline);
                std::mem::swap(&mut test.failed_runs, &mut failure.failed_runs);
            }
            test.add_run(&failure, 0);
        });
    }
}
