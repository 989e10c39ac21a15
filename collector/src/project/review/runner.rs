//! A built suite, from which any tests can be run again.

use anyhow::Result;

use super::reruns::Keys;
use crate::profile::Profile;
use crate::project::suite::{Case, Filter, RunOptions, Suite};

pub struct Runner<'a> {
    suite: &'a Suite,
    pub cases: Vec<Case>,
    options: RunOptions,
}

impl<'a> Runner<'a> {
    pub fn new(suite: &'a Suite, filter: &Filter, options: RunOptions) -> Result<Self> {
        Ok(Self { suite, cases: suite.list(filter, None)?, options })
    }

    /// Runs the tests in `keys`. Those also in `at_malloc` are recorded at `malloc`, whatever their
    /// allocator.
    pub fn run(&self, keys: &Keys, at_malloc: &Keys) -> Result<Profile> {
        self.run_with(self.options.jobs, keys, at_malloc)
    }

    /// Like [`Self::run`], with `jobs` tests at a time.
    pub fn run_with(&self, jobs: usize, keys: &Keys, at_malloc: &Keys) -> Result<Profile> {
        let wanted = self.cases.iter().filter(|case| keys.contains(&case.key)).cloned();
        let (forced, plain): (Vec<Case>, Vec<Case>) = wanted.partition(|case| at_malloc.contains(&case.key));
        let run = |cases: &[Case], force_malloc| {
            self.suite.run(cases, RunOptions { force_malloc, jobs, ..self.options })
        };
        if plain.is_empty() {
            return run(&forced, !forced.is_empty());
        }
        let mut profile = run(&plain, false)?;
        if !forced.is_empty() {
            profile.absorb(run(&forced, true)?);
        }
        Ok(profile.sorted())
    }
}
