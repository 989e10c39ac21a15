//! Growth that was accepted on top of the budgets, and the files that record it.
//!
//! A file names causes: a function, and how much it may grow in all tests together. Where no cause explains
//! a test's growth, it names that test.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use serde::Deserialize;

use super::verdict::{Breach, Excess, Subject};
use crate::profile::{Metric, TestKey};
use crate::report::diff::{Cause, METRICS, Place, Shift, TestDiff};
use crate::report::select::qualified_label;
use crate::support::io::input;
use crate::support::text::printable;

const MAX_BYTES: u64 = 64 << 20;
pub(super) const HEADER: &str = "\
# Written by `alloc-flame accept`. It allows this growth in the change that adds this file.
# Once that is merged it allows nothing, and can be deleted.
";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    #[serde(default)]
    cause: Vec<StoredCause>,
    #[serde(default)]
    test: Vec<StoredTest>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredCause {
    function: String,
    file: Option<String>,
    growth: BTreeMap<String, u64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredTest {
    /// The test's qualified label, which is matched exactly and not as a glob.
    name: String,
    growth: BTreeMap<String, u64>,
}

/// What growth is accepted for. A function has no line, so that later commits of the change may move it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Grower {
    Function { file: Option<String>, function: String },
    Test(String),
}

impl Grower {
    fn of(cause: &Cause) -> Self {
        let Place { file, function, .. } = cause.own_line();
        Self::Function { file: file.as_deref().map(str::to_owned), function: function.to_string() }
    }
}

/// The causes that made a test's figure grow, each with the amount.
fn rises<'a>(test: &'a TestDiff, metric: Metric) -> impl Iterator<Item = (&'a Cause, u64)> {
    let amount = move |cause: &Cause| u64::try_from(cause.delta.get(metric)?).ok().filter(|&by| by > 0);
    test.causes.iter().filter(|_| !test.is_excused()).filter_map(move |cause| Some((cause, amount(cause)?)))
}

/// How much more a test that varies may seem to grow in the next review, which sees other runs of it.
fn slack(test: &TestDiff, metric: Metric) -> u64 {
    let shift = test.shift(metric).filter(|shift| shift.on_steady_lines < shift.gap().max(1));
    shift.map_or(0, |shift| shift.base.width().saturating_add(shift.head.width()))
}

/// The growth of each function: the sum over the tests, or the largest for the peak, which does not add up.
fn totals(tests: &[TestDiff], metric: Metric, with_slack: bool) -> BTreeMap<Grower, u64> {
    let mut totals: BTreeMap<Grower, u64> = BTreeMap::new();
    for test in tests {
        let mut own: BTreeMap<Grower, u64> = BTreeMap::new();
        for (cause, by) in rises(test, metric) {
            let sum = own
                .entry(Grower::of(cause))
                .or_insert_with(|| if with_slack { slack(test, metric) } else { 0 });
            *sum = sum.saturating_add(by);
        }
        for (grower, by) in own {
            let total = totals.entry(grower).or_default();
            *total = if metric == Metric::Peak { by.max(*total) } else { total.saturating_add(by) };
        }
    }
    totals
}

/// The accepted growth, summed over all the files that were added.
#[derive(Clone, Debug, Default)]
pub struct Accepted(BTreeMap<(Grower, Metric), u64>);

/// What the accepted growth allows in one diff.
pub(super) struct Allowances<'a> {
    accepted: &'a Accepted,
    /// The functions that have grown by no more than was accepted. One that has grown by more gets nothing.
    covered: BTreeSet<(Grower, Metric)>,
}

impl Allowances<'_> {
    fn by_causes(&self, test: &TestDiff, metric: Metric) -> u64 {
        let is_covered =
            |cause| !self.covered.is_empty() && self.covered.contains(&(Grower::of(cause), metric));
        let covered = rises(test, metric).filter(|&(cause, _)| is_covered(cause)).map(|(_, by)| by);
        covered.reduce(u64::saturating_add).map_or(0, |by| by.saturating_add(slack(test, metric)))
    }

    pub fn of_test(&self, test: &TestDiff, metric: Metric) -> u64 {
        self.of_suite(test.key, &[test], metric)
    }

    /// `key` stands for the sum over `tests`.
    pub fn of_suite(&self, key: &TestKey, tests: &[&TestDiff], metric: Metric) -> u64 {
        let by_name = self.accepted.amount(Grower::Test(qualified_label(key)), metric);
        tests.iter().map(|test| self.by_causes(test, metric)).fold(by_name, u64::saturating_add)
    }
}

/// How much of a test's growth to accept. For a test that varies, it must also cover the other runs that the
/// next review will see.
fn to_cover(shift: Shift) -> u64 {
    match u64::try_from(shift.on_steady_lines) {
        Ok(steady @ 1..) if shift.on_steady_lines >= shift.gap() => steady,
        _ => shift.head.high.saturating_sub(shift.base.low),
    }
}

/// The amounts that a further file is to hold, each with the place to name in a comment.
type Wanted = BTreeMap<Grower, BTreeMap<Metric, (u64, Option<String>)>>;

impl Accepted {
    pub fn add_file(&mut self, path: &Path) -> Result<()> {
        let mut read = || {
            let mut text = String::new();
            input::open(path)?.take(MAX_BYTES).read_to_string(&mut text)?;
            self.add(&text)
        };
        read().with_context(|| {
            format!("cannot read {}; delete it, and accept the growth again", path.display())
        })
    }

    pub(super) fn add(&mut self, text: &str) -> Result<()> {
        let stored: Stored =
            toml::from_str(text).map_err(|error| anyhow!("{}", error.to_string().trim_end()))?;
        let causes = stored
            .cause
            .into_iter()
            .map(|it| (Grower::Function { file: it.file, function: it.function }, it.growth));
        for (grower, growth) in
            causes.chain(stored.test.into_iter().map(|it| (Grower::Test(it.name), it.growth)))
        {
            for (name, amount) in growth {
                let metric = METRICS.into_iter().find(|metric| metric.name() == name);
                let metric = metric.with_context(|| format!("unknown key `growth.{name}`"))?;
                let sum = self.0.entry((grower.clone(), metric)).or_default();
                *sum = sum.saturating_add(amount);
            }
        }
        Ok(())
    }

    fn amount(&self, grower: Grower, metric: Metric) -> u64 {
        self.0.get(&(grower, metric)).copied().unwrap_or(0)
    }

    pub(super) fn allowances(&self, tests: &[TestDiff]) -> Allowances<'_> {
        let metrics = BTreeSet::from_iter(self.0.keys().map(|&(_, metric)| metric));
        let totals = metrics.into_iter().flat_map(|metric| {
            totals(tests, metric, false).into_iter().map(move |(grower, by)| ((grower, metric), by))
        });
        let covered = totals.filter(|(key, by)| self.0.get(key).is_some_and(|accepted| by <= accepted));
        Allowances { accepted: self, covered: covered.map(|(key, _)| key).collect() }
    }

    /// The entries that accept the causes of these breaches.
    pub(super) fn for_causes(&self, breaches: &[Breach], tests: &[TestDiff]) -> String {
        let mut wanted = Wanted::new();
        for metric in METRICS {
            let breaches = || breaches.iter().filter(|it| it.is_growth() && it.metric == metric);
            let is_suite_over = breaches().any(|it| it.subject == Subject::Suite);
            let over = BTreeSet::from_iter(breaches().map(|it| &it.own_key));
            let totals = if over.is_empty() { BTreeMap::new() } else { totals(tests, metric, true) };
            let tests = tests.iter().filter(|test| is_suite_over || over.contains(test.key));
            for (cause, _) in tests.flat_map(|test| rises(test, metric)) {
                let amount = (totals[&Grower::of(cause)], Some(cause.own_line().location()));
                wanted.entry(Grower::of(cause)).or_default().entry(metric).or_insert(amount);
            }
        }
        self.entries(wanted)
    }

    /// The entries that accept these breaches test by test.
    pub(super) fn for_tests(&self, breaches: &[Breach]) -> String {
        let mut wanted = Wanted::new();
        for breach in breaches {
            let Excess::Growth { shift, .. } = breach.excess else { continue };
            let location = breach.via.as_ref().or(breach.place.as_ref()).map(Place::location);
            let own = wanted.entry(Grower::Test(qualified_label(&breach.own_key))).or_default();
            own.insert(breach.metric, (to_cover(shift), location));
        }
        self.entries(wanted)
    }

    /// Writes what is `wanted` and not accepted yet.
    fn entries(&self, wanted: Wanted) -> String {
        let (mut text, quoted) = (String::new(), |text: &String| toml::Value::from(text.as_str()));
        for (grower, amounts) in wanted {
            let mut lines = String::new();
            for (metric, (amount, location)) in amounts {
                if let more @ 1.. =
                    amount.saturating_sub(self.amount(grower.clone(), metric)).min(i64::MAX as u64)
                {
                    let remark = location.map(|it| format!(" # {}", printable(&it))).unwrap_or_default();
                    let _ = writeln!(lines, "growth.{} = {more}{remark}", metric.name());
                }
            }
            let _ = match &grower {
                _ if lines.is_empty() => Ok(()),
                Grower::Test(name) => write!(text, "\n[[test]]\nname = {}\n{lines}", quoted(name)),
                Grower::Function { file, function } => {
                    let file =
                        file.as_ref().map(|file| format!("file = {}\n", quoted(file))).unwrap_or_default();
                    write!(text, "\n[[cause]]\nfunction = {}\n{file}{lines}", quoted(function))
                }
            };
        }
        text
    }
}
