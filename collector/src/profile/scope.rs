//! Narrowing a test to some of its sites, such as those of the library.

use serde::{Deserialize, Serialize};

use super::{Coverage, Note, Part, Runs, Site, Sites, Test};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    /// Every call of a test
    #[default]
    All,
    /// Calls whose stack passes through the workspace's own code other than its tests
    Library,
}

impl Test {
    /// A copy of the test with only the sites that `keeps` accepts. The copy has no timeline and no heap
    /// scans, since those were recorded for all calls together.
    pub fn narrowed(&self, keeps: impl FnMut(&Site) -> bool) -> Self {
        self.with_sites(self.sites.only(keeps))
    }

    /// It means something only if the test's coverage has own peaks.
    pub fn own_peak(&self, part: Part) -> u64 {
        self.sites.iter().map(|site| site.own_peaks[part as usize]).fold(0, u64::saturating_add)
    }

    fn with_sites(&self, sites: Sites) -> Self {
        let mut test = Self { sites, timeline: None, snapshots: Vec::new(), ..self.clone() };
        test.history.iter_mut().for_each(|history| history.older_freed.points.clear());
        if let Some(runs) = &self.runs {
            if !self.has_runs_by_site() {
                test.quality.complete = Some(false);
                test.notes
                    .push(Note::remark("It varies, and this profile has only its totals for each run."));
            }
            test.runs = Some(Runs((0..runs.0.len()).map(|run| test.totals_in_run(run)).collect()));
        }
        test
    }

    /// A copy of the test with only one part of its calls, and with that part's own peak if that is
    /// asked for. The figures are unknown if the recording could not tell the library's calls from the others.
    pub fn part(&self, part: Part, with_own_peak: bool) -> Self {
        let is_known = self.knows_library || part == Part::Recurring;
        let mut sites = self.sites.only(|site| is_known && part.has(site.library, site.once));
        let own_peak = |site: &Site| site.own_peaks[part as usize];
        let with_its_peak = |site: &Site| {
            let mut copy = (site.peak != own_peak(site) || !site.reruns.is_empty()).then(|| site.clone())?;
            copy.change_each_run(|run| run.peak = own_peak(run));
            Some(copy)
        };
        if with_own_peak {
            sites = sites.with_changes(with_its_peak);
        }
        let mut test = self.with_sites(sites);
        if !is_known {
            (test.coverage, test.runs) = (Coverage::default(), None);
        }
        test
    }
}
