//! What is to be rendered.

use std::cmp::Reverse;

use anyhow::{Result, bail};
use rustc_hash::FxHashSet;

use crate::profile::{Metric, Scope};
use crate::report::select::errors::LineError;
use crate::report::select::unknown::{USE_INSPECT, not_inspected, why_unknown};
use crate::report::select::{self, Detail, SelectedProfile, SelectedTest, View};

/// What to render: some of a profile's tests, by one metric.
pub struct Request<'a> {
    pub profile: &'a SelectedProfile<'a>,
    pub view: View<'a>,
    pub tests: Vec<&'a SelectedTest<'a>>,
    pub metric: Metric,
    /// How many rows a list of lines may have.
    pub top: Option<usize>,
    /// The scope that the user asked for, if any. A page opens on it.
    pub scope: Option<Scope>,
    /// The user is waiting for a run of tests, and may never open this report. It leaves out what is slow to work out.
    pub is_hurried: bool,
}

impl<'a> Request<'a> {
    /// All of the profile's tests.
    pub fn new(profile: &'a SelectedProfile, metric: Metric, detail: Detail) -> Self {
        Self {
            profile,
            view: profile.view(detail),
            tests: profile.tests.iter().collect(),
            metric,
            top: None,
            scope: None,
            is_hurried: false,
        }
    }

    /// Returns a function that makes copies of this request. Other threads can call it, though they cannot share a view.
    pub fn copier(&self) -> impl Fn() -> Self + Sync {
        let Self { profile, tests, metric, top, scope, is_hurried, view } = self;
        let detail = view.detail();
        move || Self {
            tests: tests.clone(),
            top: *top,
            scope: *scope,
            is_hurried: *is_hurried,
            ..Self::new(profile, *metric, detail)
        }
    }

    /// Keeps the tests that `--test` picks. Call it before any other narrowing.
    pub fn select(&mut self, wanted: Option<&str>) -> Result<()> {
        if let Some(wanted) = wanted {
            let picked = select::select(self.profile.stored, wanted)?;
            self.tests = picked.into_iter().filter_map(|at| self.tests.get(at).copied()).collect();
        }
        Ok(())
    }

    /// The tests that were not ignored.
    pub fn ran(&self) -> Vec<&'a SelectedTest<'a>> {
        self.tests.iter().copied().filter(|test| test.ran()).collect()
    }

    pub fn heaviest_first(&self) -> Vec<&'a SelectedTest<'a>> {
        let mut tests = self.tests.clone();
        tests.sort_by_cached_key(|test| Reverse(test.value(self.metric)));
        tests
    }

    /// Keeps the `most` heaviest tests, with the binaries that they spawned.
    pub fn keep_heaviest(&mut self, most: usize) {
        let mut kept = FxHashSet::default();
        for test in self.heaviest_first() {
            if kept.len() < most {
                kept.insert(test.owner());
            }
        }
        self.tests.retain(|test| kept.contains(&test.owner()));
    }

    /// A phrase on why `--inspect` has no figures: the note that the recording left, or else the advice to
    /// use it.
    pub fn why_not_inspected(&self) -> String {
        self.tests.iter().find_map(|test| not_inspected(test)).unwrap_or_else(|| USE_INSPECT.to_owned())
    }

    /// Says why the metric's figures are estimates, if some are.
    pub fn estimate(&self) -> Option<String> {
        select::estimate(self.tests.iter().map(|test| &***test), self.metric)
    }

    /// The heap errors of the requested tests, each with the labels of those that have it.
    pub fn errors(&self) -> Vec<(LineError<'a>, Vec<&str>)> {
        select::errors::across(&self.view, self.tests.iter().map(|test| (&*test.label, &***test)))
    }

    /// Fails if no requested test knows the metric, since an empty report would read as zero.
    pub fn check_metric(&self) -> Result<()> {
        let seen = || self.tests.iter().filter(|test| test.coverage.calls);
        if seen().any(|test| self.metric.is_known(test.coverage)) {
            return Ok(());
        }
        // A test that has a note on the recording can say most.
        match seen().min_by_key(|test| not_inspected(test).is_none()) {
            Some(test) => bail!("`{}` is unknown: {}", self.metric.name(), why_unknown(test, self.metric)),
            None => Ok(()),
        }
    }
}
