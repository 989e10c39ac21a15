//! The one query behind every output: which tests, and which of their calls.

use std::borrow::Cow;

use anyhow::{Result, bail};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::frames::FrameGlobs;
use super::{Detail, Narrowing, Period, SelectedProfile, SelectedTest, View};
use crate::profile::{Metric, Profile, Scope, Site, Test};

/// Which calls count. A field that is `None` leaves the choice to a query that this one overrides, or else
/// selects all calls.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Query {
    pub scope: Option<Scope>,
    /// Only calls through a frame that one of these globs matches.
    pub focus: Option<Vec<String>>,
    /// No calls through a frame that one of these globs matches.
    pub ignore: Option<Vec<String>>,
}

impl Query {
    /// Replaces each field that `other` sets.
    pub fn override_with(&mut self, other: &Self) {
        self.scope = other.scope.or(self.scope);
        self.focus = other.focus.clone().or(self.focus.take());
        self.ignore = other.ignore.clone().or(self.ignore.take());
    }

    fn globs(&self) -> [&[String]; 2] {
        [&self.focus, &self.ignore].map(|globs| globs.as_deref().unwrap_or_default())
    }

    fn takes_all(&self) -> bool {
        self.scope != Some(Scope::Library) && self.globs().iter().all(|globs| globs.is_empty())
    }

    /// `the library's calls through demo::* and not through regex`, or `None` for all calls.
    fn describe(&self) -> Option<String> {
        let [focus, ignore] = self.globs();
        let parts = [("through", focus), ("not through", ignore)].into_iter().filter(|it| !it.1.is_empty());
        let paths: Vec<_> = parts.map(|(how, globs)| format!(" {how} {}", globs.join(" or "))).collect();
        let calls = if self.scope == Some(Scope::Library) { "the library's calls" } else { "calls" };
        (!self.takes_all()).then(|| format!("{calls}{}", paths.join(" and")))
    }

    /// The profile with only the calls that count.
    pub fn apply<'a>(&self, profile: &'a Profile) -> SelectedProfile<'a> {
        narrow(profile, self, |_| (self.clone(), Narrowing::default()), None)
    }

    /// Like [`Self::apply`], for the calls within `period`. This rewrites the profile's sites in place,
    /// since every one of them changes.
    pub fn apply_within<'a>(
        &self,
        profile: &'a mut Profile,
        period: Period,
        metric: Metric,
    ) -> Result<SelectedProfile<'a>> {
        let period = period.cut(profile, metric)?;
        Ok(SelectedProfile { period, ..self.apply(profile) })
    }

    /// Fails if the library scope is asked for and no test of the profile knows it.
    pub fn check_scope(&self, profile: &Profile) -> Result<()> {
        let mut seen = profile.tests.iter().filter(|test| test.coverage.calls).peekable();
        if self.scope == Some(Scope::Library) && seen.peek().is_some() && !seen.any(|test| test.knows_library)
        {
            bail!(
                "the library scope is unknown: the profile is of format 1, or was recorded without a cargo workspace's sources or whole stacks. Record it again with `alloc-flame test`, or use `--scope all`"
            );
        }
        Ok(())
    }
}

/// The profile with the calls that each test's own query takes. `usual` is the query that reports name.
///
/// `one_time_work` is an entry for all that the tests' narrowings leave out as such, and gets the usual query.
pub fn narrow<'a>(
    profile: &'a Profile,
    usual: &Query,
    query_for: impl Fn(&Test) -> (Query, Narrowing),
    one_time_work: Option<Test>,
) -> SelectedProfile<'a> {
    let mut queries: Vec<_> = profile.tests.iter().map(query_for).collect();
    let mut selected = SelectedProfile::whole(profile);
    if one_time_work.is_none() && queries.iter().all(|(query, _)| query.takes_all()) {
        return selected;
    }
    queries.extend(one_time_work.iter().map(|_| (usual.clone(), Narrowing::default())));
    selected.one_time_work = one_time_work.map(|entry| SelectedTest::of(Cow::Owned(entry)));
    let view = View::new(profile, Detail::WithPlumbing);
    let mut matchers: FxHashMap<&[String], FrameGlobs> = FxHashMap::default();
    for (test, (query, narrowing)) in
        selected.tests.iter_mut().chain(&mut selected.one_time_work).zip(&queries)
    {
        let [focus, ignore] = query.globs();
        let keeps = |site: &Site| {
            let frames = view.frame_ids(site.stack);
            let mut passes_through =
                |globs| matchers.entry(globs).or_insert_with(|| FrameGlobs::new(globs)).any(&view, &frames);
            (focus.is_empty() || passes_through(focus)) && !passes_through(ignore)
        };
        let filter = (!focus.is_empty() || !ignore.is_empty()).then_some(keeps);
        test.narrow(filter, query.scope.unwrap_or_default(), *narrowing);
    }

    // Without a warning, a mistyped focus would read as a suite that allocates nothing.
    for focus in queries.iter().map(|(query, _)| query.globs()[0]) {
        let unmatched = matchers.remove(focus).into_iter().flat_map(FrameGlobs::into_unmatched);
        selected
            .warnings
            .extend(unmatched.map(|glob| format!("the focus `{glob}` matches no crate, function or file")));
    }
    SelectedProfile { calls: usual.describe(), scope: usual.scope.unwrap_or_default(), ..selected }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::sample;

    fn calls(focus: &[&str], ignore: &[&str]) -> (u64, usize) {
        let push = "alloc::vec::Vec<T>::push";
        let profile = sample::profile(&[(
            "t",
            &[
                (&["test::run_test", "demo::t@tests/t.rs:1", push], 1, 8),
                (
                    &[
                        "demo::t@tests/t.rs:2",
                        "<demo::Lexer<T> as dep::Next>::next::{{closure}}@src/lex.rs:7",
                    ],
                    10,
                    8,
                ),
                (
                    &[
                        "demo::t@tests/t.rs:3",
                        "demo::run@src/lib.rs:4",
                        "dep::f@my-dep-1.0.0/src/f.rs:1",
                        push,
                    ],
                    100,
                    8,
                ),
            ],
        )]);
        let list = |globs: &[&str]| Some(globs.iter().map(|&glob| glob.to_owned()).collect());
        let narrowed = Query { scope: None, focus: list(focus), ignore: list(ignore) }.apply(&profile);
        (narrowed.tests[0].value(Metric::Calls).unwrap(), narrowed.warnings.len())
    }

    #[test]
    fn globs_take_crates_functions_and_files() {
        for (glob, expected) in [
            ("dep", 100),
            ("my-dep", 100),
            ("demo::Lexer::next", 10),
            ("Vec::push", 101),
            ("src/*", 110),
            ("tests/t.rs:1", 1),
            ("*run*", 100),
        ] {
            assert_eq!(calls(&[glob], &[]), (expected, 0), "{glob}");
            assert_eq!(calls(&[], &[glob]), (111 - expected, 0), "{glob}");
        }
        assert_eq!(calls(&["src/*", "tests/t.rs:1"], &["dep"]), (11, 0));
        assert_eq!(calls(&["dmeo"], &[]), (0, 1));
    }
}
