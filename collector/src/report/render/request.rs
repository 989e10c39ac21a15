//! What is to be rendered.

use std::cmp::Reverse;

use anyhow::{Result, bail};
use rustc_hash::FxHashSet;

use crate::profile::{Metric, NoteKind};
use crate::report::select::errors::LineError;
use crate::report::select::{self, Detail, SelectedProfile, SelectedTest, View};
use crate::support::text::printable;

/// What to render: some of a profile's tests, by one metric.
pub struct Request<'a> {
    pub profile: &'a SelectedProfile<'a>,
    pub view: View<'a>,
    pub tests: Vec<&'a SelectedTest<'a>>,
    pub metric: Metric,
    /// How many rows a list of lines may have.
    pub top: Option<usize>,
}

impl<'a> Request<'a> {
    /// All of the profile's tests.
    pub fn new(profile: &'a SelectedProfile, metric: Metric, detail: Detail) -> Self {
        Self { profile, view: profile.view(detail), tests: profile.tests.iter().collect(), metric, top: None }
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
        let mut notes = self.tests.iter().flat_map(|test| &test.notes);
        let note = notes.find(|note| note.kind == NoteKind::NotInspected).map(|note| printable(&note.text));
        note.as_deref().map_or("record it with --inspect", |note| note.trim_end_matches('.')).to_owned()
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
        let mut seen = self.tests.iter().map(|test| test.coverage).filter(|coverage| coverage.calls);
        if seen.clone().any(|coverage| self.metric.is_known(coverage)) {
            return Ok(());
        }
        let metric = self.metric.name();
        match seen.next() {
            None => Ok(()),
            Some(coverage) if self.metric.is_timed() && coverage.contents => bail!(
                "`{metric}` is unknown: no run could be cut into windows, or /proc/PID/clear_refs is missing. A test with a harness of its own must work for a tenth of a second or more"
            ),
            Some(coverage) if self.metric == Metric::Temporary && coverage.sample_bytes.is_some() => {
                bail!("`{metric}` is unknown: it takes every call, so record without --sample")
            }
            Some(_) if self.metric.needs_history() => bail!("`{metric}` is unknown: {}", select::NO_HISTORY),
            Some(_) if self.metric.needs_inspection() => {
                bail!("`{metric}` is unknown: {}", self.why_not_inspected())
            }
            Some(coverage) if !coverage.sizes && self.metric != Metric::Frees => bail!(
                "`{metric}` is unknown: the recorded events carry no sizes. Use `--metric calls`, or record probe-alloc's probes and keep their arguments (`trace` in `perf script -F`)"
            ),
            Some(_) => bail!(
                "`{metric}` is unknown: no free was recorded. Use `--metric calls`, or record the dealloc probes too"
            ),
        }
    }
}
