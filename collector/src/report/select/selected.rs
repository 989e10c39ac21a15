//! A profile and its tests as a query has narrowed them. Reports and diffs read these types, which
//! borrow the stored profile and share its sites.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Deref;
use std::sync::Arc;

use super::{Detail, SharedTrimming, View, labels};
use crate::profile::{Metric, Part, Profile, Scope, Site, Status, Test, TestKey, Window};

pub struct SelectedProfile<'a> {
    /// The source of the stacks, the excerpts and the facts about the recording. Its tests hold all calls.
    pub stored: &'a Profile,
    /// One for each stored test, in the same order.
    pub tests: Vec<SelectedTest<'a>>,
    /// If the tests leave out their one-time work: all of that, as one entry.
    pub one_time_work: Option<SelectedTest<'a>>,
    /// Which calls are selected, as a phrase for reports. `None` if all are.
    pub calls: Option<String>,
    /// The scope of the tests, apart from those that the budgets give one of their own.
    pub scope: Scope,
    /// The part of the run that the figures cover. `None` for the whole run.
    pub period: Option<Window>,
    /// The recording's warnings, and those about the query.
    pub warnings: BTreeSet<String>,
    /// Set it if several reports will read all the stacks. Otherwise each view trims those that it meets.
    pub trimming: Option<SharedTrimming>,
}

impl<'a> SelectedProfile<'a> {
    /// Selects every call of every test.
    pub fn whole(stored: &'a Profile) -> Self {
        let labels = labels(stored.tests.iter().map(|test| &test.key));
        let labelled =
            |(test, label): (_, String)| SelectedTest { label: label.into(), ..SelectedTest::whole(test) };
        let tests = stored.tests.iter().zip(labels).map(labelled).collect();
        Self {
            stored,
            tests,
            one_time_work: None,
            calls: None,
            scope: Scope::All,
            period: None,
            warnings: stored.recording.warnings.clone(),
            trimming: None,
        }
    }

    pub fn view(&self, detail: Detail) -> View<'a> {
        match &self.trimming {
            Some(shared) if detail == Detail::Trimmed => shared.view(self.stored),
            _ => View::new(self.stored, detail),
        }
    }

    /// The warnings that the query has added to the recording's.
    pub fn query_warnings(&self) -> impl Iterator<Item = &String> {
        self.warnings.difference(&self.stored.recording.warnings)
    }

    /// The workspace's binaries that `test` spawned. The profile must be sorted.
    pub fn children(&self, test: &Test) -> impl Iterator<Item = &SelectedTest<'a>> {
        let start = TestKey { name: format!("{}{}", test.key.name, Test::SPAWNS), ..test.key.clone() };
        let from = self.tests.partition_point(|other| other.key < start);
        self.tests[from..].iter().take_while(|other| other.parent.is_some() && other.owner() == test.key)
    }
}

/// How a test is narrowed, besides its scope.
#[derive(Clone, Copy, Debug, Default)]
pub struct Narrowing {
    /// One-time work is left out.
    pub only_recurring: bool,
    /// Use the calls' share of the whole test's peak even if they have a peak of their own. A comparison
    /// needs that when its other side has none.
    pub shares_peak: bool,
}

/// The selected calls of one test. It dereferences to a [`Test`] that holds only those.
#[derive(Clone)]
pub struct SelectedTest<'a> {
    /// The shortest name that tells the test from the others of its profile.
    pub label: Arc<str>,
    stored: Cow<'a, Test>,
    narrowing: Narrowing,
    /// Whether `--focus` or `--ignore` applies to this test.
    is_filtered: bool,
    calls: Cow<'a, Test>,
    /// In the library scope: the same selection in the scope of all calls.
    in_all_scope: Option<Box<Self>>,
}

impl<'a> SelectedTest<'a> {
    /// Selects every call of the test.
    pub fn whole(stored: &'a Test) -> Self {
        Self::of(Cow::Borrowed(stored))
    }

    pub(super) fn of(stored: Cow<'a, Test>) -> Self {
        let narrowing = Narrowing { only_recurring: false, shares_peak: !stored.coverage.own_peaks };
        let (label, calls) = (stored.key.name.as_str().into(), stored.clone());
        Self { label, stored, narrowing, is_filtered: false, calls, in_all_scope: None }
    }

    /// Narrows a whole test to the calls in `scope` at the sites that `filter` accepts.
    pub(super) fn narrow(
        &mut self,
        filter: Option<impl FnMut(&Site) -> bool>,
        scope: Scope,
        narrowing: Narrowing,
    ) {
        self.narrowing =
            Narrowing { shares_peak: narrowing.shares_peak || self.narrowing.shares_peak, ..narrowing };
        if narrowing.only_recurring {
            self.calls = Cow::Owned(self.calls.part(Part::Recurring, !self.narrowing.shares_peak));
        }
        if let Some(keeps) = filter {
            (self.is_filtered, self.calls) = (true, Cow::Owned(self.calls.narrowed(keeps)));
        }
        *self = self.in_scope(scope);
    }

    /// Whether the test ran, which it did unless it was ignored.
    pub fn ran(&self) -> bool {
        self.status != Some(Status::Ignored)
    }

    fn into_library_scope(self) -> Self {
        let part = if self.narrowing.only_recurring { Part::RecurringInLibrary } else { Part::Library };
        let calls = Cow::Owned(self.calls.part(part, !self.narrowing.shares_peak));
        let (stored, narrowing, is_filtered) = (self.stored.clone(), self.narrowing, self.is_filtered);
        Self {
            label: Arc::clone(&self.label),
            stored,
            narrowing,
            is_filtered,
            calls,
            in_all_scope: Some(Box::new(self)),
        }
    }

    pub fn scope(&self) -> Scope {
        if self.in_all_scope.is_some() { Scope::Library } else { Scope::All }
    }

    /// The test with the same filters in `scope`, for reports that show both scopes. Going from all calls
    /// to the library's passes over every site, so keep the result for as long as it is needed.
    pub fn in_scope(&self, scope: Scope) -> Self {
        match scope {
            Scope::All => self.all_calls().clone(),
            Scope::Library if self.scope() == scope => self.clone(),
            Scope::Library => self.clone().into_library_scope(),
        }
    }

    /// The calls that pass the filters, whatever the scope.
    pub fn all_calls(&self) -> &Self {
        self.in_all_scope.as_deref().unwrap_or(self)
    }

    /// If the selected calls have no peak of their own: the peak of which they have a share. That is the
    /// peak of the smallest part of the test that has one and holds them all.
    pub fn whole_peak(&self) -> Option<u64> {
        let part = Part::of(self.scope() == Scope::Library, self.narrowing.only_recurring);
        let whole = || self.stored.value(Metric::Peak);
        match (part, self.narrowing.shares_peak, self.is_filtered) {
            (None, _, false) | (Some(_), false, false) => None,
            (None, _, true) | (Some(_), true, _) => whole(),
            (Some(part), false, true) => whole().map(|_| self.stored.own_peak(part)),
        }
    }

    /// What reports call this test's figure for `metric`.
    pub fn name_of(&self, metric: Metric) -> &'static str {
        if metric == Metric::Peak && self.whole_peak().is_some() { "share of peak" } else { metric.name() }
    }

    /// Whether the figures are unknown only because the recording cannot tell the library's calls apart.
    pub fn lacks_scope(&self) -> bool {
        self.scope() == Scope::Library && !self.knows_library && self.stored.coverage.calls
    }
}

impl Deref for SelectedTest<'_> {
    type Target = Test;

    fn deref(&self) -> &Test {
        &self.calls
    }
}
