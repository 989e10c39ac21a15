//! Narrowing a test to some of its sites, such as those of the library.

use serde::{Deserialize, Serialize};

use super::{Coverage, Note, Runs, Site, Test};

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
        let sites = self.sites.only(keeps);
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

    /// A copy of the test with only the library's calls. Its figures are unknown if the recording could
    /// not tell those calls from the others.
    pub fn library_part(&self) -> Self {
        let mut test = self.narrowed(|site| self.knows_library && site.library);
        if !self.knows_library {
            (test.coverage, test.runs) = (Coverage::default(), None);
        }
        test
    }
}
