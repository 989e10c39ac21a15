//! A diff as JSON. The field names are a public contract.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use super::{DiffReport, phrases};
use crate::profile::{Metric, Scope, TestKey};
use crate::report::budget::{Breach, Excess, Outcome, Verdict};
use crate::report::diff::{Cause, Change, Delta, Diff, Place, SharedCause, Sum, TestDiff};
use crate::report::render::json::{Entry, key, pretty};

/// A cause of the whole suite names up to this many of its tests.
const TESTS_NAMED: usize = 10;

#[derive(Serialize)]
struct Document<'a> {
    warnings: Vec<&'a String>,
    budgets: Option<BudgetsEntry<'a>>,
    totals: Totals,
    causes: Vec<SharedCauseEntry<'a>>,
    tests: Vec<TestEntry<'a>>,
    /// It is there only under `--top`.
    #[serde(skip_serializing_if = "Option::is_none")]
    omitted: Option<Omitted>,
}

/// How many entries `--top` has left out of each list.
#[derive(Serialize)]
struct Omitted {
    tests: usize,
    causes: usize,
    broken: usize,
}

/// Sums over the tests that were compared.
#[derive(Serialize)]
struct Totals {
    scope: Scope,
    base: Figures,
    head: Figures,
    /// How many tests have each kind of change.
    tests: BTreeMap<&'static str, usize>,
}

#[derive(Serialize)]
struct Figures {
    calls: Option<i128>,
    bytes: Option<i128>,
    peak_bytes: Option<i128>,
}

/// A cause with its change summed over the tests, as the text gives it.
#[derive(Serialize)]
pub struct SharedCauseEntry<'a> {
    #[serde(flatten)]
    cause: CauseEntry<'a>,
    once: bool,
    only_inputs: bool,
    /// How many tests it has changed, and the labels of those that it changed most.
    test_count: usize,
    tests: Vec<&'a str>,
    sentence: String,
}

impl<'a> SharedCauseEntry<'a> {
    pub fn new(shared: &'a SharedCause) -> Self {
        let (place, via) = shared.route();
        Self {
            cause: CauseEntry { place, via, ..cause_with(shared.cause, shared.total) },
            once: shared.cause.is_once,
            only_inputs: shared.only_inputs(),
            test_count: shared.tests.len(),
            tests: shared.tests.iter().take(TESTS_NAMED).map(|(test, _)| test.label.as_str()).collect(),
            sentence: phrases::sentence(shared, str::to_owned),
        }
    }
}

#[derive(Serialize)]
struct BudgetsEntry<'a> {
    verdict: &'static str,
    broken: Vec<BreachEntry<'a>>,
    /// The verdict in words.
    summary: String,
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

fn cause_with(cause: &Cause, delta: Delta) -> CauseEntry<'_> {
    CauseEntry {
        place: &cause.place,
        call: cause.call.as_deref(),
        type_: cause.type_.as_deref(),
        calls: delta.get(Metric::Calls),
        bytes: delta.get(Metric::Bytes),
        reallocations: delta.get(Metric::Reallocs),
        peak_bytes: delta.get(Metric::Peak),
        leaked_bytes: delta.get(Metric::Leaked),
        unused_bytes: delta.get(Metric::Unused),
        unreachable_bytes: delta.get(Metric::Unreachable),
        lag_bytes: delta.get(Metric::Lag),
        drag_bytes: delta.get(Metric::Drag),
        void_bytes: delta.get(Metric::Void),
        via: cause.via.as_ref(),
        hint: cause.hint(str::to_owned),
    }
}

/// A test lists the causes of its `children` with its own.
fn test<'a>(test: &'a TestDiff, children: &[&'a TestDiff], diff: &'a Diff) -> TestEntry<'a> {
    let changed = || children.iter().filter(|child| child.change == Change::Changed);
    let mut causes: Vec<&Cause> =
        test.causes.iter().chain(changed().flat_map(|child| &child.causes)).collect();
    causes.sort_by_key(|cause| Reverse(cause.delta.size()));
    TestEntry {
        key: test.head.or(test.base).map_or(Cow::Borrowed(test.key), |side| key(side)),
        change: change_of(test, children),
        reason: test.reason.as_ref().map(ToString::to_string),
        varies: test.varies(),
        only_inputs: test.only_inputs || changed().any(|child| child.only_inputs),
        base: test.base.map(|base| Entry::new(base, diff.base)),
        head: test.head.map(|head| Entry::new(head, diff.head)),
        causes: causes.into_iter().map(|cause| cause_with(cause, cause.delta)).collect(),
        children: children.iter().map(|child| self::test(child, &[], diff)).collect(),
    }
}

/// The tests, and the binaries that each has spawned.
fn families<'a>(diff: &'a Diff) -> Vec<(&'a TestDiff<'a>, Vec<&'a TestDiff<'a>>)> {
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
    tests.into_iter().map(|it| (it, children.remove(it.key).unwrap_or_default())).collect()
}

/// A test counts as changed if one of its `children` changed.
fn change_of(test: &TestDiff, children: &[&TestDiff]) -> Change {
    let has_changed_child = children.iter().any(|child| child.change == Change::Changed);
    if test.change.is_comparable() && has_changed_child { Change::Changed } else { test.change }
}

fn totals(diff: &Diff, families: &[(&TestDiff, Vec<&TestDiff>)]) -> Totals {
    let sums = [Metric::Calls, Metric::Bytes, Metric::Peak].map(|metric| diff.sum(diff.scope(), metric));
    let figures = |of: fn(Sum) -> i128| {
        let [calls, bytes, peak_bytes] = sums.map(|sum| sum.map(of));
        Figures { calls, bytes, peak_bytes }
    };
    let mut tests = BTreeMap::new();
    for (test, children) in families.iter().filter(|(test, _)| !test.is_one_time_work()) {
        *tests.entry(change_of(test, children).name()).or_default() += 1;
    }
    Totals {
        scope: diff.scope(),
        base: figures(|sum| sum.base),
        head: figures(|sum| sum.base + sum.by),
        tests,
    }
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

fn budgets(verdict: &Verdict, most: usize) -> BudgetsEntry<'_> {
    let name = match verdict.outcome() {
        Outcome::Kept => "kept",
        Outcome::NoVerdict => "unknown",
        Outcome::Broken => "broken",
    };
    BudgetsEntry {
        verdict: name,
        broken: verdict.breaches.iter().take(most).map(breach).collect(),
        summary: verdict.summary(),
    }
}

/// With `top`, each list has at most that many entries, and the tests that did not change are left out.
pub fn report(report: DiffReport, top: Option<usize>) -> Result<Vec<u8>> {
    let (diff, most) = (report.diff, top.unwrap_or(usize::MAX));
    let (mut families, causes) = (families(diff), diff.shared_causes());
    let (totals, count) = (totals(diff, &families), families.len());
    if top.is_some() {
        let is_quiet = |change| matches!(change, Change::Unchanged | Change::Unstable | Change::Ignored);
        families.retain(|(test, children)| !is_quiet(change_of(test, children)));
        // Tests that could not be compared come first, since nothing else in the file names them.
        families.sort_by_cached_key(|(test, children)| {
            let size = children.iter().chain([test]).map(|it| it.delta().size()).max();
            Reverse((test.reason.is_some(), size))
        });
        families.truncate(most);
    }
    let breaches = report.verdict.map_or(0, |verdict| verdict.breaches.len());
    pretty(&Document {
        warnings: report.warnings().collect(),
        budgets: report.verdict.map(|verdict| budgets(verdict, most)),
        totals,
        causes: causes.iter().take(most).map(SharedCauseEntry::new).collect(),
        tests: families.iter().map(|(it, children)| test(it, children, diff)).collect(),
        omitted: top.map(|most| Omitted {
            tests: count - families.len(),
            causes: causes.len().saturating_sub(most),
            broken: breaches.saturating_sub(most),
        }),
    })
}
