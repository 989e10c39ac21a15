//! A test's figures in part: those of the library, or of any choice of its sites.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::{Coverage, Metric, Note, Runs, Site, Test};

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
    /// The test with only some of its sites.
    pub fn narrowed(&self, keeps: impl FnMut(&Site) -> bool) -> Self {
        let whole_peak = self.whole_peak.or(self.value(Metric::Peak));
        let sites = self.sites.only(keeps);
        let mut test = Self { sites, timeline: None, whole_peak, snapshots: Vec::new(), ..self.clone() };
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

    /// Which of the test's calls its sites hold.
    pub fn scope(&self) -> Scope {
        if self.whole.is_some() { Scope::Library } else { Scope::All }
    }

    /// The same test in another scope. It has no figures if it cannot know them.
    pub fn in_scope(&self, scope: Scope) -> Cow<'_, Self> {
        match (scope, &self.whole) {
            (Scope::All, Some(whole)) => Cow::Borrowed(whole),
            (Scope::Library, None) => {
                let mut test = self.narrowed(|site| self.knows_library && site.library);
                if !self.knows_library {
                    (test.coverage, test.runs) = (Coverage::default(), None);
                }
                Cow::Owned(Self { whole: Some(Box::new(self.clone())), ..test })
            }
            _ => Cow::Borrowed(self),
        }
    }

    /// What its figure for a metric is called. Some of a test's calls have no peak of their own.
    pub fn name_of(&self, metric: Metric) -> &'static str {
        if metric == Metric::Peak && self.whole_peak.is_some() { "share of peak" } else { metric.name() }
    }

    /// Whether it lacks figures only because it cannot tell which calls are the library's.
    pub fn lacks_scope(&self) -> bool {
        !self.knows_library && self.whole.as_ref().is_some_and(|whole| whole.coverage.calls)
    }
}

#[test]
fn a_change_of_scope_copies_only_the_sites_that_it_must() {
    for (flags, is_shared) in [([true, true], true), ([false, true], false)] {
        let sites = flags.into_iter().map(|library| Site { library, ..Site::default() }).collect();
        let test = Test { sites, knows_library: true, ..Test::default() };
        let mut own = test.in_scope(Scope::Library).into_owned();
        assert_eq!(own.in_scope(Scope::All).sites.as_ptr(), test.sites.as_ptr());
        assert_eq!(own.sites.as_ptr() == test.sites.as_ptr(), is_shared);
        assert_eq!(own.sites.len(), 1 + usize::from(is_shared));

        own.sites.clear();
        assert_eq!((test.sites.len(), own.in_scope(Scope::All).sites.len()), (2, 2));
    }
}
