//! The figures of a test's later runs, site by site.

use rustc_hash::FxHashMap;

use super::metric::PER_RUN;
use super::site::Figures;
use super::{Profile, Runs, Site, StackId, Test, Totals};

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

    fn add_run(&mut self, again: &Self, new_id: impl Fn(StackId) -> StackId) {
        let (run, first) = (self.run_count(), self.totals());
        self.runs.get_or_insert_with(|| Runs(vec![first])).0.push(again.totals());
        self.knows_library &= again.knows_library;
        self.coverage.own_peaks &= again.coverage.own_peaks;
        let mut seen: FxHashMap<_, &Site> =
            again.sites.iter().map(|site| ((new_id(site.stack), site.type_.clone()), site)).collect();
        let note = |site: &mut Site, figures: Figures| {
            if !site.reruns.is_empty() || figures != site.in_run(0) {
                site.reruns.resize(run - 1, site.in_run(0));
                site.reruns.push(figures);
            }
        };
        for site in self.sites.iter_mut() {
            let again = seen.remove(&(site.stack, site.type_.clone()));
            note(site, again.map(|again| again.in_run(0)).unwrap_or_default());
        }
        for ((stack, type_), again) in seen {
            let mut site = Site { stack, type_, library: again.library, once: again.once, ..Site::default() };
            note(&mut site, again.in_run(0));
            self.sites.push(site);
        }
    }
}

impl Profile {
    /// Adds each test of `again` as one more run of the test with the same key. Both profiles must be sorted.
    pub fn add_runs(&mut self, again: &Self) {
        let new_id = self.stacks.import(&again.stacks);
        for rerun in &again.tests {
            if let Ok(at) = self.tests.binary_search_by(|test| test.key.cmp(&rerun.key)) {
                self.tests[at].add_run(rerun, &new_id);
            }
        }
        *self = std::mem::take(self).sorted();
    }
}
