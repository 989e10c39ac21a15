//! A diff as the page's data: each test as its newer side has it, and what changed.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::causes::CauseLists;
use super::data::PerMetric;
use super::data::{self, PageData};
use super::findings::Review;
use super::flags::Flag;
use super::rows::Listing;
use super::sites::{GroupedTest, SiteLists};
use super::stacks::{StackReader, StackTables};
use super::{profile, shrink};
use crate::profile::Metric;
use crate::report::diff::{BASE, Change, Diff, HEAD, METRICS, MatchedStep, Obstacle, TestDiff};
use crate::report::render::table::Table;
use crate::report::select::wording::plain;

/// Each stack with the head's figures followed by the base's. Frames keep their lines, so that a search can
/// find them.
fn stacks(
    tables: &mut StackTables,
    metrics: &[Metric],
    diff: &Diff,
    test: &TestDiff,
) -> Vec<data::StackFigures> {
    let mut known = FxHashMap::default();
    let ends = diff.fold_stacks(test, 0, |caller, MatchedStep { side, id, function, frame }| {
        let index =
            known.entry((side, id)).or_insert_with(|| tables.frame(&function.name, function.origin, frame));
        tables.stacks.child(caller, *index)
    });
    let mut sums: BTreeMap<u32, PerMetric> = BTreeMap::new();
    for (side, site, stack) in ends {
        let sums = sums.entry(stack).or_insert_with(|| PerMetric::from_elem(0, 2 * metrics.len()));
        let of_side = sums.iter_mut().skip(if side == BASE { metrics.len() } else { 0 });
        of_side.zip(metrics).for_each(|(sum, metric)| *sum = sum.saturating_add(metric.of(site)));
    }
    sums.into_iter().collect()
}

fn comparison<'a>(
    tables: &mut StackTables,
    diff: &Diff,
    metrics: &[Metric],
    test: &TestDiff<'a>,
    remarks: Vec<String>,
    causes: Listing,
) -> data::Comparison<'a> {
    let is_changed = test.change == Change::Changed;
    let range = |&metric| test.shift(metric).map(|by| [by.base.low, by.base.high, by.head.low, by.head.high]);
    let delta = test.delta();
    data::Comparison {
        change: Flag::of_change(test.change),
        remarks,
        ranges: metrics.iter().map(range).collect(),
        delta: metrics.iter().map(|&metric| delta.get(metric)).collect(),
        causes,
        stacks: if is_changed { stacks(tables, metrics, diff, test) } else { Vec::new() },
        base_timeline: test.base.filter(|_| is_changed).and_then(data::TimelineData::of),
    }
}

/// Replaces the flags and caveats of one side by those of both, and adds the base's notes.
fn add_doubts(shown: &mut data::Test, test: &TestDiff) {
    let mut flags = vec![Flag::of_change(test.change)];
    // A new test that fails is still new.
    flags.extend((test.base.is_none() && test.change != Change::Added).then_some(Flag::Added));
    let mut caveats: Vec<String> =
        test.reason.iter().map(|reason| format!("not compared: {reason}")).collect();
    for (name, side) in [("base", test.base), ("head", test.head)] {
        let Some(side) = side else { continue };
        for flag in Flag::of_test(side) {
            if !flags.contains(&flag) {
                flags.push(flag);
            }
        }
        let told = test.reason.as_ref().map(|reason| reason.obstacle());
        let untold = side.caveats().into_iter().filter(|it| told != Some(&Obstacle::Caveat(it.clone())));
        caveats.extend(untold.map(|caveat| format!("{name}: {caveat}")));
    }
    if let Some((base, head)) = test.base.zip(test.head) {
        let only_in_base = base.notes.iter().filter(|note| !head.notes.contains(note));
        shown.notes.extend(only_in_base.map(|note| format!("Base: {}", plain(&note.text))));
    }
    (shown.flags, shown.caveats) = (flags, caveats.into_iter().map(|phrase| (phrase, false)).collect());
}

/// The page of a diff. Its stacks and its call sites each get about `part_bytes`.
pub fn page<'a>(diff: &Diff<'a>, review: Review, part_bytes: usize) -> PageData<'a> {
    let Review { headline, findings, warnings, budgets, remarks } = review;
    let metrics =
        &profile::shown_metrics(&METRICS, |it| diff.tests.iter().any(|test| test.shift(it).is_some()));
    let views = diff.views();
    let newer = Vec::from_iter(diff.tests.iter().filter_map(|test| {
        Some((test, test.head.or(test.base)?, if test.head.is_some() { HEAD } else { BASE }))
    }));
    let group = [BASE, HEAD].map(|side| GroupedTest::maker(views[side], side == BASE));
    let grouped = newer.iter().map(|&(_, own, side)| group[side](own));
    let (SiteLists { tables: mut rows, tests: listings, .. }, joined) =
        shrink::lists_within(part_bytes, vec![grouped.collect()], metrics, false);

    let breaches = budgets.iter().flat_map(|budgets| &budgets.findings).filter(|it| it.is_fault);
    let over_budget: FxHashSet<&String> = breaches.flat_map(|breach| &breach.test).collect();
    let mut causes = CauseLists { tables: &mut rows, diff, metrics, estimated: FxHashMap::default() };
    let (mut tables, mut readers) = (StackTables::default(), views.map(StackReader::new));
    let (mut tests, mut remarks, mut owners) = (Vec::new(), remarks.into_iter(), Table::default());
    for (&(test, own, side), listing) in newer.iter().zip(listings.into_iter().flatten()) {
        let owner = (!test.is_one_time_work()).then(|| owners.insert(test.owner()));
        let mut shown = profile::test(views[side], metrics, &test.label, own, owner, listing);
        readers[side].read(&mut tables, own, metrics, &mut shown);
        add_doubts(&mut shown, test);
        shown.flags.extend(over_budget.contains(&shown.label).then_some(Flag::OverBudget));
        causes.estimated.insert(test.key, shown.selected.estimated.clone());
        let remarks = remarks.next().unwrap_or_default();
        shown.comparison = Some(comparison(&mut tables, diff, metrics, test, remarks, causes.of_test(test)));
        tests.push(shown);
    }
    drop(readers);

    let has_moved = |metric: &Metric| {
        diff.with(Change::Changed).any(|test| test.delta().get(*metric).is_some_and(|by| by != 0))
    };
    let sides: Vec<_> = diff.tests.iter().flat_map(|it| it.base.into_iter().chain(it.head)).collect();
    PageData {
        headline,
        findings,
        budgets,
        is_narrowed: profile::is_narrowed(&sides),
        shares_peak: vec![profile::shares_peak(&sides)],
        joined_sites: joined,
        title: profile::title(diff.head.stored),
        about: profile::about(diff.head.stored),
        warnings,
        errors: diff
            .errors()
            .iter()
            .map(|(error, labels)| profile::heap_error(diff.head.stored, error, labels))
            .collect(),
        is_diff: true,
        metrics: profile::metric_infos(metrics, &sides),
        metric: metrics.iter().position(has_moved).unwrap_or(0),
        graphs: shrink::graphs_within(part_bytes, tests, tables),
        suite: vec![causes.of_suite()],
        rows,
        ..PageData::default()
    }
}
