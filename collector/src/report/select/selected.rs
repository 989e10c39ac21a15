//! A profile and its tests as a query has narrowed them. Reports and diffs read these types, which
//! borrow the stored profile and copy a test's sites only if some of them are left out.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Deref;
use std::sync::Arc;

use super::labels;
use crate::profile::{Metric, Profile, Scope, Site, Status, Test, TestKey, Window};

pub struct SelectedProfile<'a> {
    /// The source of the stacks, the excerpts and the facts about the recording. Its tests hold all calls.
    pub stored: &'a Profile,
    /// One for each stored test, in the same order.
    pub tests: Vec<SelectedTest<'a>>,
    /// Which calls are selected, as a phrase for reports. `None` if all are.
    pub calls: Option<String>,
    /// The part of the run that the figures cover. `None` for the whole run.
    pub period: Option<Window>,
    /// The recording's warnings, and those about the query.
    pub warnings: BTreeSet<String>,
}

impl<'a> SelectedProfile<'a> {
    /// Selects every call of every test.
    pub fn whole(stored: &'a Profile) -> Self {
        let labels = labels(stored.tests.iter().map(|test| &test.key));
        let labelled =
            |(test, label): (_, String)| SelectedTest { label: label.into(), ..SelectedTest::whole(test) };
        let tests = stored.tests.iter().zip(labels).map(labelled).collect();
        Self { stored, tests, calls: None, period: None, warnings: stored.recording.warnings.clone() }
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

/// The selected calls of one test. It dereferences to a [`Test`] that holds only those.
pub struct SelectedTest<'a> {
    /// The shortest name that tells the test from the others of its profile.
    pub label: Arc<str>,
    stored: &'a Test,
    /// Whether `--focus` or `--ignore` applies to this test.
    is_filtered: bool,
    /// The calls that pass those filters, whether or not they are the library's.
    all_calls: Cow<'a, Test>,
    /// The library's part of `all_calls`. It is present only in the library scope.
    library: Option<Cow<'a, Test>>,
}

impl<'a> SelectedTest<'a> {
    /// Selects every call of the test.
    pub fn whole(stored: &'a Test) -> Self {
        Self {
            label: stored.key.name.as_str().into(),
            stored,
            is_filtered: false,
            all_calls: Cow::Borrowed(stored),
            library: None,
        }
    }

    /// Keeps the sites that `keeps` accepts. Call it before [`Self::set_scope`].
    pub(super) fn filter(&mut self, keeps: impl FnMut(&Site) -> bool) {
        (self.is_filtered, self.all_calls) = (true, Cow::Owned(self.stored.narrowed(keeps)));
    }

    pub(super) fn set_scope(&mut self, scope: Scope) {
        self.library = (scope == Scope::Library).then(|| Cow::Owned(self.all_calls.library_part()));
    }

    /// Whether the test ran, which it did unless it was ignored.
    pub fn ran(&self) -> bool {
        self.status != Some(Status::Ignored)
    }

    pub fn scope(&self) -> Scope {
        if self.library.is_some() { Scope::Library } else { Scope::All }
    }

    /// The test with the same filters in `scope`, for reports that show both scopes. Going from all calls
    /// to the library's can copy sites, so keep the result for as long as it is needed.
    pub fn in_scope(&self, scope: Scope) -> SelectedTest<'_> {
        let library = (scope == Scope::Library).then(|| match &self.library {
            Some(library) => Cow::Borrowed(&**library),
            None => Cow::Owned(self.all_calls.library_part()),
        });
        SelectedTest {
            label: Arc::clone(&self.label),
            all_calls: Cow::Borrowed(self.all_calls()),
            library,
            ..*self
        }
    }

    /// The calls that pass the filters, whatever the scope.
    pub fn all_calls(&self) -> &Test {
        &self.all_calls
    }

    /// The peak of the whole test, if only some of its calls are selected. The selected calls then have
    /// no peak of their own, only a share of this one.
    pub fn whole_peak(&self) -> Option<u64> {
        (self.is_filtered || self.library.is_some()).then(|| self.stored.value(Metric::Peak)).flatten()
    }

    /// What reports call this test's figure for `metric`.
    pub fn name_of(&self, metric: Metric) -> &'static str {
        if metric == Metric::Peak && self.whole_peak().is_some() { "share of peak" } else { metric.name() }
    }

    /// Whether the figures are unknown only because the recording cannot tell the library's calls apart.
    pub fn lacks_scope(&self) -> bool {
        self.library.is_some() && !self.knows_library && self.stored.coverage.calls
    }
}

impl Deref for SelectedTest<'_> {
    type Target = Test;

    fn deref(&self) -> &Test {
        self.library.as_ref().unwrap_or(&self.all_calls)
    }
}

#[test]
fn a_scope_copies_only_the_sites_that_it_must() {
    for (flags, is_shared) in [([true, true], true), ([false, true], false)] {
        let sites = flags.into_iter().map(|library| Site { library, ..Site::default() }).collect();
        let stored = Test { sites, knows_library: true, ..Test::default() };
        let mut library = SelectedTest::whole(&stored);
        library.set_scope(Scope::Library);
        assert_eq!(library.sites.as_ptr() == stored.sites.as_ptr(), is_shared);
        assert_eq!(library.sites.len(), 1 + usize::from(is_shared));
        assert_eq!(library.in_scope(Scope::All).sites.as_ptr(), stored.sites.as_ptr());
        assert_eq!(library.in_scope(Scope::Library).sites.as_ptr(), library.sites.as_ptr());
    }
}
