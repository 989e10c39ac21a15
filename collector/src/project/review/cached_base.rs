//! Reruns on a base whose profile may come from the cache, with what earlier reviews have learned of its tests.

use std::collections::BTreeMap;

use anyhow::Result;

use super::cache::SteadyRuns;
use super::replace::{keys, replace};
use super::reruns::{Keys, Rerun};
use super::suspects::is_steady;
use crate::profile::{Profile, Runs, Test, TestKey, Totals};
use crate::report::diff::{BASE, HEAD};
use crate::support::io::terminal;
use crate::support::text::counted;

/// A remembered count of runs grows by one in each review, up to this, which is more than any verdict needs.
const MOST_REMEMBERED_RUNS: usize = 24;

pub struct Reruns<F> {
    pub run: F,
    /// The base's tests that have not run in this review.
    pub unchecked: Keys,
    /// The figures of the base's entries as they are in the cache.
    pub cached_totals: BTreeMap<TestKey, Totals>,
    pub steady_runs: SteadyRuns,
}

impl<F> Reruns<F> {
    fn is_as_cached(&self, test: &Test) -> bool {
        is_steady(test) && self.cached_totals.get(&test.key) == Some(&test.totals())
    }

    /// Notes which of the base's tests have now been steady, and which have not.
    pub fn remember(&mut self, base: &Profile) {
        for test in &base.tests {
            if !self.is_as_cached(test) {
                self.steady_runs.remove(&test.key);
            } else if test.run_count() > 1 {
                self.steady_runs.insert(test.key.clone(), test.run_count().min(MOST_REMEMBERED_RUNS));
            }
        }
    }
}

impl<F: FnMut(usize, &Keys) -> Result<Profile>> Rerun for Reruns<F> {
    fn run(&mut self, side: usize, keys: &Keys) -> Result<Profile> {
        (self.run)(side, keys)
    }

    /// A cached test runs afresh, since the machine may have changed. If it gives the same figures, the runs of
    /// earlier reviews count too.
    fn prepare(&mut self, tests: &mut [Profile; 2]) -> Result<()> {
        let count = counted(keys(&tests[HEAD].tests).len() as u64, "test");
        terminal::say(format_args!("running {count} again on both sides, to tell a change from chance"));
        let stale = &keys(&tests[BASE].tests) & &self.unchecked;
        self.unchecked.retain(|key| !stale.contains(key));
        let fresh = replace(tests, BASE, (self.run)(BASE, &stale)?);
        let differs = |test: &&Test| !self.is_as_cached(test) || !self.steady_runs.contains_key(&test.key);
        let known = &fresh - &keys(tests[BASE].tests.iter().filter(differs));
        for test in tests[BASE].tests.iter_mut().filter(|test| known.contains(&test.owner())) {
            test.runs =
                Some(Runs(vec![test.totals(); self.steady_runs[&test.key].min(MOST_REMEMBERED_RUNS) + 1]));
        }
        Ok(())
    }
}
