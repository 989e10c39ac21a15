//! A diff as JSON. The field names are a public contract.

use std::borrow::Cow;
use std::cmp::Reverse;

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use super::{DiffReport, phrases};
use crate::profile::{Metric, TestKey};
use crate::report::budget::{Breach, Excess, Outcome, Verdict};
use crate::report::diff::{Cause, Change, Diff, Place, TestDiff};
use crate::report::render::json::{Entry, key, pretty};

#[derive(Serialize)]
struct Document<'a> {
    warnings: Vec<&'a String>,
    budgets: Option<BudgetsEntry<'a>>,
    tests: Vec<TestEntry<'a>>,
}

#[derive(Serialize)]
struct BudgetsEntry<'a> {
    verdict: &'static str,
    broken: Vec<BreachEntry<'a>>,
}

#[derive(Serialize)]
struct BreachEntry<'a> {
    #[serde(flatten)]
    key: &'a TestKey,
    metric: &'static str,
    budget: &'static str,
    allowed: u64,
    over_by: u64,
    #[serde(flatten)]
    place: Option<&'a Place>,
}

#[derive(Serialize)]
struct TestEntry<'a> {
    #[serde(flatten)]
    key: Cow<'a, TestKey>,
    change: Change,
    reason: Option<String>,
    varies: bool,
    only_inputs: bool,
    base: Option<Entry<'a>>,
    head: Option<Entry<'a>>,
    causes: Vec<CauseEntry<'a>>,
    children: Vec<TestEntry<'a>>,
}

#[derive(Serialize)]
struct CauseEntry<'a> {
    #[serde(flatten)]
    place: &'a Place,
    call: Option<&'a str>,
    #[serde(rename = "type")]
    type_: Option<&'a str>,
    calls: Option<i128>,
    bytes: Option<i128>,
    reallocations: Option<i128>,
    peak_bytes: Option<i128>,
    leaked_bytes: Option<i128>,
    unused_bytes: Option<i128>,
    unreachable_bytes: Option<i128>,
    lag_bytes: Option<i128>,
    drag_bytes: Option<i128>,
    void_bytes: Option<i128>,
    via: Option<&'a Place>,
    hint: Option<String>,
}

fn cause(cause: &Cause) -> CauseEntry<'_> {
    CauseEntry {
        place: &cause.place,
        call: cause.call.as_deref(),
        type_: cause.type_.as_deref(),
        calls: cause.delta.get(Metric::Calls),
        bytes: cause.delta.get(Metric::Bytes),
        reallocations: cause.delta.get(Metric::Reallocs),
        peak_bytes: cause.delta.get(Metric::Peak),
        leaked_bytes: cause.delta.get(Metric::Leaked),
        unused_bytes: cause.delta.get(Metric::Unused),
        unreachable_bytes: cause.delta.get(Metric::Unreachable),
        lag_bytes: cause.delta.get(Metric::Lag),
        drag_bytes: cause.delta.get(Metric::Drag),
        void_bytes: cause.delta.get(Metric::Void),
        via: cause.via.as_ref(),
        hint: cause.hint(str::to_owned),
    }
}

/// A test counts as changed if one of its `children` changed, and it lists their causes with its own.
fn test<'a>(test: &'a TestDiff, children: &[&'a TestDiff], diff: &'a Diff) -> TestEntry<'a> {
    let changed = || children.iter().filter(|child| child.change == Change::Changed);
    let mut causes: Vec<&Cause> =
        test.causes.iter().chain(changed().flat_map(|child| &child.causes)).collect();
    causes.sort_by_key(|cause| Reverse(cause.delta.size()));
    TestEntry {
        key: test.head.or(test.base).map_or(Cow::Borrowed(test.key), |side| key(side)),
        change: if test.change.is_comparable() && changed().count() > 0 {
            Change::Changed
        } else {
            test.change
        },
        reason: test.reason.as_ref().map(ToString::to_string),
        varies: test.varies(),
        only_inputs: test.only_inputs || changed().any(|child| child.only_inputs),
        base: test.base.map(|base| Entry::new(base, diff.base)),
        head: test.head.map(|head| Entry::new(head, diff.head)),
        causes: causes.into_iter().map(cause).collect(),
        children: children.iter().map(|child| self::test(child, &[], diff)).collect(),
    }
}

fn tests<'a>(diff: &'a Diff) -> Vec<TestEntry<'a>> {
    let keys: FxHashSet<&TestKey> = diff.tests.iter().map(|test| test.key).collect();
    let (mut tests, mut children) = (Vec::new(), FxHashMap::<TestKey, Vec<&TestDiff>>::default());
    for test in &diff.tests {
        match test.owner() {
            owner if owner != *test.key && keys.contains(&owner) => {
                children.entry(owner).or_default().push(test)
            }
            _ => tests.push(test),
        }
    }
    tests.into_iter().map(|it| test(it, children.get(it.key).map_or(&[], Vec::as_slice), diff)).collect()
}

fn breach(breach: &Breach) -> BreachEntry<'_> {
    let (budget, allowed) = match breach.excess {
        Excess::Max { max, .. } => ("max", max),
        Excess::Growth { shift, allowed } => ("growth", allowed.allows(shift.base.high)),
    };
    BreachEntry {
        key: &breach.key,
        metric: breach.metric.name(),
        budget,
        allowed,
        over_by: phrases::overshoot(breach),
        place: breach.place.as_ref(),
    }
}

fn budgets(verdict: &Verdict) -> BudgetsEntry<'_> {
    let name = match verdict.outcome() {
        Outcome::Kept => "kept",
        Outcome::NoVerdict => "unknown",
        Outcome::Broken => "broken",
    };
    BudgetsEntry { verdict: name, broken: verdict.breaches.iter().map(breach).collect() }
}

pub fn report(report: DiffReport) -> Result<Vec<u8>> {
    pretty(&Document {
        warnings: report.warnings().collect(),
        budgets: report.verdict.map(budgets),
        tests: tests(report.diff),
    })
}
