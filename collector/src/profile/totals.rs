//! A test's totals in each of its runs.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Metric;
use super::metric::PER_RUN;

/// One total for each row of [`PER_RUN`], or `None` where the recording could not know it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals([Option<u64>; PER_RUN.len()]);

impl Totals {
    pub fn new(value: impl Fn(Metric) -> Option<u64>) -> Self {
        Self(PER_RUN.map(|row| match row.total?.1 {
            Metric::Calls => value(Metric::Calls)?.checked_sub(value(Metric::Reallocs)?),
            metric => value(metric),
        }))
    }

    /// `None` also for a metric that is not kept for each run.
    pub fn get(&self, metric: Metric) -> Option<u64> {
        let stored = |metric| {
            self.0[PER_RUN.iter().position(|row| row.total.is_some_and(|total| total.1 == metric))?]
        };
        match metric {
            Metric::Calls => Some(stored(Metric::Calls)?.saturating_add(stored(Metric::Reallocs)?)),
            _ => stored(metric),
        }
    }
}

impl Serialize for Totals {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer
            .collect_map(PER_RUN.iter().zip(self.0).filter_map(|(row, total)| Some((row.total?.0, total))))
    }
}

impl<'de> Deserialize<'de> for Totals {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let by_name = BTreeMap::<String, Option<u64>>::deserialize(deserializer)?;
        Ok(Self(PER_RUN.map(|row| *by_name.get(row.total?.0)?)))
    }
}

/// The totals of every run of a test that ran more than once.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Runs(pub Vec<Totals>);

impl Runs {
    /// The lowest and highest value over the runs.
    pub fn range(&self, metric: Metric) -> Option<(u64, u64)> {
        let values = || self.0.iter().filter_map(|run| run.get(metric));
        values().min().zip(values().max())
    }

    /// Whether the test gave different numbers from one run to the next.
    pub fn vary(&self) -> bool {
        self.0.windows(2).any(|pair| pair[0] != pair[1])
    }
}
