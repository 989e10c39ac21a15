//! A diff as the page's data: each test as its newer side has it, and what changed.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::data::{self, optional_text, text};
use super::findings::Review;
use super::profile::{self, Reader};
use super::tables::Tables;
use crate::profile::{Metric, Site};
use crate::report::diff::{Cause, Change, Diff, METRICS, Obstacle, Place, SideStack, TestDiff};
use crate::report::select::{Detail, View};

fn place(tables: &mut Tables, diff: &Diff, place: &Place, call: Option<&Arc<str>>) -> u32 {
    let shown = data::Place {
        function: text(&place.function),
        file: optional_text(place.file.as_ref()),
        line: place.line,
        call: optional_text(call),
        region: None,
        in_base: place.in_base,
        edited: place.edited,
    };
    tables.place(shown, place.file.as_deref(), if place.in_base { diff.base } else { diff.head }.stored)
}

fn cause(tables: &mut Tables, diff: &Diff, metrics: &[Metric], cause: &Cause) -> data::Cause {
    data::Cause {
        place: place(tables, diff, &cause.place, cause.call.as_ref()),
        via: cause.via.as_ref().map(|via| place(tables, diff, via, None)),
        figures: metrics.iter().map(|&metric| cause.delta.get(metric)).collect(),
        types: cause.type_.iter().map(|type_| (Some(text(type_)), Vec::new())).collect(),
        hint: cause.hint(text),
    }
}

/// Each stack with the head's figures and the base's. Its frames keep their lines, to be found by them.
fn stacks(tables: &mut Tables, metrics: &[Metric], sides: &[SideStack]) -> Vec<(u32, Vec<u64>, Vec<u64>)> {
    let mut sums: BTreeMap<u32, (Site, Site)> = BTreeMap::new();
    let mut known = FxHashMap::default();
    for SideStack { in_base, site, frames, .. } in sides {
        let frames = frames.iter().map(|(function, frame)| {
            *known.entry((function, &frame.file, frame.line)).or_insert_with(|| {
                tables.frame((text(&function.name), frame.location().as_deref().map(text), function.origin))
            })
        });
        let frames: Vec<u32> = frames.collect();
        let (head, base) = sums.entry(tables.stack(&frames)).or_default();
        if *in_base { base } else { head }.absorb(site);
    }
    let figures = |site: &Site| metrics.iter().map(|metric| metric.of(site)).collect();
    sums.iter().map(|(&stack, (head, base))| (stack, figures(head), figures(base))).collect()
}

fn comparison<'a>(
    tables: &mut Tables,
    diff: &Diff,
    metrics: &[Metric],
    (test, remarks): (&TestDiff<'a>, Vec<String>),
) -> data::Comparison<'a> {
    let is_changed = test.change == Change::Changed;
    let range = |&metric| test.shift(metric).map(|by| [by.base.low, by.base.high, by.head.low, by.head.high]);
    let (delta, sides) = (test.delta(), if is_changed { diff.side_stacks(test) } else { Vec::new() });
    data::Comparison {
        change: test.change.name(),
        remarks,
        ranges: metrics.iter().map(range).collect(),
        delta: metrics.iter().map(|&metric| delta.get(metric)).collect(),
        causes: test.causes.iter().map(|found| cause(tables, diff, metrics, found)).collect(),
        stacks: stacks(tables, metrics, &sides),
        base_timeline: test.base.filter(|_| is_changed).and_then(data::Course::of),
    }
}

/// Makes the flags and caveats speak of both sides.
fn add_doubts(shown: &mut data::Test, test: &TestDiff) {
    let mut flags = vec![test.change.name()];
    let mut caveats: Vec<String> =
        test.reason.iter().map(|reason| format!("not compared: {reason}")).collect();
    for (name, side) in [("base", test.base), ("head", test.head)] {
        let Some(side) = side else { continue };
        for flag in profile::flags(side) {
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
        shown.notes.extend(only_in_base.map(|note| format!("Base: {}", text(&note.text))));
    }
    (shown.flags, shown.caveats) = (flags, caveats.into_iter().map(|phrase| (phrase, false)).collect());
}

pub fn report<'a>(diff: &Diff<'a>, review: Review) -> data::PageData<'a> {
    let Review { headline, findings, warnings, budgets, remarks } = review;
    let metrics =
        &profile::shown_metrics(&METRICS, |it| diff.tests.iter().any(|test| test.shift(it).is_some()));
    let breaches = budgets.iter().flat_map(|budgets| &budgets.findings).filter(|it| it.is_fault);
    let over_budget: FxHashSet<&String> = breaches.flat_map(|breach| &breach.test).collect();
    let [base_view, head_view] =
        [diff.base, diff.head].map(|profile| View::new(profile.stored, Detail::Trimmed));
    let (mut base, mut head) =
        (Reader::new(&base_view, metrics, true), Reader::new(&head_view, metrics, false));
    let mut tables = Tables::default();
    let mut tests = Vec::new();
    let mut remarks = remarks.into_iter();
    for test in &diff.tests {
        let remarks = remarks.next().unwrap_or_default();
        let mut shown = match (test.head, test.base) {
            (Some(side), _) => head.test(&mut tables, &test.label, side),
            (None, Some(side)) => base.test(&mut tables, &test.label, side),
            (None, None) => continue,
        };
        add_doubts(&mut shown, test);
        shown.flags.extend(over_budget.contains(&shown.label).then_some("over budget"));
        shown.comparison = Some(comparison(&mut tables, diff, metrics, (test, remarks)));
        tests.push(shown);
    }

    let has_moved = |metric: &Metric| {
        diff.with(Change::Changed).any(|test| test.delta().get(*metric).is_some_and(|by| by != 0))
    };
    let sides: Vec<_> = diff.tests.iter().flat_map(|it| it.base.into_iter().chain(it.head)).collect();
    data::PageData {
        headline,
        findings,
        budgets,
        is_narrowed: sides.iter().any(|test| test.whole_peak().is_some()),
        title: profile::title(diff.head.stored),
        about: profile::about(diff.head.stored),
        warnings,
        errors: diff
            .errors()
            .iter()
            .map(|(error, labels)| super::profile::heap_error(error, labels))
            .collect(),
        is_diff: true,
        metrics: profile::metric_infos(metrics, &sides),
        metric: metrics.iter().position(has_moved).unwrap_or(0),
        tests,
        ..tables.into_report()
    }
}
