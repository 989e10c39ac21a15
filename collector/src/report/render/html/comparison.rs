//! A diff as the page's data: each test as its newer side has it, and what changed.

use std::sync::Arc;

use super::data::{self, optional_text, text};
use super::profile::{self, Reader};
use super::tables::Tables;
use crate::profile::{Metric, Site};
use crate::report::diff::{Cause, Change, Diff, MatchedStack, Place, TestDiff, USUAL_METRICS};
use crate::report::select::{self, Detail, View};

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
    tables.place(shown, place.file.as_deref(), if place.in_base { diff.base } else { diff.head })
}

fn cause(tables: &mut Tables, diff: &Diff, cause: &Cause) -> data::Cause {
    data::Cause {
        place: place(tables, diff, &cause.place, cause.call.as_ref()),
        via: cause.via.as_ref().map(|via| place(tables, diff, via, None)),
        figures: USUAL_METRICS.map(|metric| cause.delta.get(metric)).to_vec(),
        hint: cause.hint(text),
    }
}

fn stack(tables: &mut Tables, stack: &MatchedStack) -> (u32, Vec<u64>, Vec<u64>) {
    let frames: Vec<u32> =
        stack.frames.iter().map(|frame| tables.frame((text(&frame.name), None, frame.origin))).collect();
    let figures = |site: &Site| USUAL_METRICS.map(|metric| metric.of(site)).to_vec();
    (tables.stack(&frames), figures(&stack.head), figures(&stack.base))
}

fn comparison<'a>(tables: &mut Tables, diff: &Diff, test: &TestDiff<'a>) -> data::Comparison<'a> {
    let is_changed = test.change == Change::Changed;
    let range = |metric| test.shift(metric).map(|by| [by.base.low, by.base.high, by.head.low, by.head.high]);
    let (delta, stacks) = (test.delta(), if is_changed { diff.stacks(test) } else { Vec::new() });
    let base = test.base.filter(|base| is_changed && Metric::Peak.is_known(base.coverage));
    data::Comparison {
        change: test.change.name(),
        ranges: USUAL_METRICS.map(range).to_vec(),
        delta: USUAL_METRICS.map(|metric| delta.get(metric)).to_vec(),
        causes: test.causes.iter().map(|found| cause(tables, diff, found)).collect(),
        stacks: stacks.iter().map(|matched| stack(tables, matched)).collect(),
        base_timeline: base.and_then(|base| base.timeline.as_ref()),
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
        let is_told = |caveat: &String| test.reason.as_ref().is_some_and(|reason| reason.starts_with(caveat));
        let untold = select::test_caveats(side).into_iter().filter(|caveat| !is_told(caveat));
        caveats.extend(untold.map(|caveat| format!("{name}: {caveat}")));
    }
    if let Some((base, head)) = test.base.zip(test.head) {
        let only_in_base = base.notes.iter().filter(|note| !head.notes.contains(note));
        shown.notes.extend(only_in_base.map(|note| format!("Base: {}", text(note))));
    }
    (shown.flags, shown.caveats) = (flags, caveats);
}

pub fn report<'a>(diff: &Diff<'a>) -> data::Report<'a> {
    let [base_view, head_view] = [diff.base, diff.head].map(|profile| View::new(profile, Detail::Trimmed));
    let (mut base, mut head) =
        (Reader::new(&base_view, &USUAL_METRICS, true), Reader::new(&head_view, &USUAL_METRICS, false));
    let mut tables = Tables::default();
    let mut tests = Vec::new();
    for test in &diff.tests {
        let mut shown = match (test.head, test.base) {
            (Some(side), _) => head.test(&mut tables, &test.label, side),
            (None, Some(side)) => base.test(&mut tables, &test.label, side),
            (None, None) => continue,
        };
        add_doubts(&mut shown, test);
        shown.comparison = Some(comparison(&mut tables, diff, test));
        tests.push(shown);
    }

    let has_moved = |metric: &Metric| {
        diff.with(Change::Changed).any(|test| test.delta().get(*metric).is_some_and(|by| by != 0))
    };
    data::Report {
        title: profile::title(diff.head),
        about: profile::about(diff.head),
        warnings: diff.warnings.iter().chain(&diff.selection()).map(|warning| text(warning)).collect(),
        errors: diff
            .errors()
            .iter()
            .map(|(error, labels)| super::profile::heap_error(error, labels))
            .collect(),
        is_diff: true,
        metrics: profile::metric_infos(&USUAL_METRICS),
        metric: USUAL_METRICS.iter().position(has_moved).unwrap_or(0),
        tests,
        ..tables.into_report()
    }
}
