//! A suite's tests, and those of them that the command line selects.

use std::num::NonZeroUsize;
use std::sync::Arc;

use anyhow::Result;

use super::binaries::TestSource;
use super::case::{Plan, Run};
use super::harness::Harness;
use super::harness_list::{self, Listed};
use super::{Case, Filter, Part, Suite, TestBinary};
use crate::profile::TestKey;
use crate::support::threads::side_by_side;

impl TestBinary {
    fn cases_of(&self, harness: Harness, filter: &Filter) -> Result<Vec<Case>> {
        let filter: Arc<[String]> = filter.to_arguments().into();
        let case = |harness, Listed { name, arguments, is_ignored }| Case {
            key: TestKey { name, ..self.key.clone() },
            is_ignored,
            plan: Plan::Run(Run {
                filter: Arc::clone(&filter),
                ..Run::new(Arc::clone(&self.launch), harness, arguments)
            }),
        };
        let whole = || Listed { name: self.key.name.clone(), arguments: Vec::new(), is_ignored: false };
        Ok(match harness_list::ask(harness, &self.launch)? {
            Some(listed) => listed.into_iter().map(|listed| case(harness, listed)).collect(),
            None => vec![case(Harness::None, whole())],
        })
    }

    /// Lists the binary's cases, skipping only doctests that `filter` cannot select. The result is cached, so
    /// every call must pass the same filter.
    pub(super) fn cases(&self, filter: &Filter) -> Result<&[Case]> {
        if let Some(cases) = self.cases.get() {
            return Ok(cases);
        }
        let cases = match &self.source {
            TestSource::Executable(harness) => self.cases_of(*harness, filter)?,
            TestSource::Documentation(rustdoc) => rustdoc.compile(&self.launch, &self.key, filter)?,
        };
        Ok(self.cases.get_or_init(|| cases))
    }
}

impl Suite {
    /// Fills the caches of [`TestBinary::cases`], two at a time. Only libtest is sure to do nothing but list, so
    /// other harnesses are left for their turn. An error comes up again then.
    pub(super) fn list_ahead(&self, filter: &Filter) {
        let is_libtest = |it: &&TestBinary| matches!(it.source, TestSource::Executable(Harness::Libtest));
        let ask =
            |binaries: &[TestBinary]| binaries.iter().filter(is_libtest).for_each(|it| _ = it.cases(filter));
        let (first, second) = self.binaries.split_at(self.binaries.len() / 2);
        side_by_side(|| ask(first), || ask(second));
    }

    /// The tests that `filter` and `part` select, sorted by key. Tests are dealt out to the parts in turn, so
    /// that each part gets its share of every module.
    pub fn list(&self, filter: &Filter, part: Option<Part>) -> Result<Vec<Case>> {
        self.list_ahead(filter);
        let mut cases = Vec::new();
        for binary in &self.binaries {
            let is_selected =
                |case: &&Case| filter.accepts(&case.key.name) && (!filter.ignored || case.is_ignored);
            cases.extend(binary.cases(filter)?.iter().filter(is_selected).cloned());
        }
        if !filter.ignored && !filter.include_ignored {
            cases.iter_mut().filter(|case| case.is_ignored).for_each(|case| case.plan = Plan::IGNORED);
        }
        cases.sort_by(|a, b| a.key.cmp(&b.key));
        let Part { number, of } = part.unwrap_or(Part { number: 1, of: 1 });
        Ok(cases.into_iter().skip(number as usize - 1).step_by(of as usize).collect())
    }

    /// `RUST_TEST_THREADS` as the tests would see it. Cargo's configuration may set it.
    pub fn test_threads(&self) -> Option<NonZeroUsize> {
        self.binaries.first()?.launch.variable("RUST_TEST_THREADS")?.to_str()?.parse().ok()
    }
}
