//! Ranked tests as plain text.

use std::cmp::Reverse;
use std::fmt::Write;

use super::{Labelled, Request};
use crate::profile::{LIFETIME_BUCKETS, Metric, Status, Test};
use crate::report::select::{self, Line};
use crate::support::text::{counted, grouped, printable};

const COLUMNS: [Metric; 4] = [Metric::Calls, Metric::Bytes, Metric::Peak, Metric::Leaked];
const LINES_PER_TEST: usize = 5;

fn ranked<'a>(request: &'a Request) -> Vec<&'a Labelled<'a>> {
    let mut tests: Vec<_> = request.tests.iter().collect();
    tests.sort_by_cached_key(|entry| Reverse(entry.test.value(request.metric)));
    tests
}

fn figure(value: Option<u64>) -> String {
    value.map_or_else(|| "unknown".to_owned(), grouped)
}

fn with_caveats(entry: &Labelled) -> String {
    let caveats = select::test_caveats(entry.test);
    let label = printable(&entry.label);
    if caveats.is_empty() { label.into_owned() } else { format!("{label} ({})", caveats.join("; ")) }
}

fn top_lines(request: &Request, test: &Test) -> Vec<Line> {
    let mut lines = select::lines(&request.view, test, request.metric);
    lines.retain(|line| request.metric.is_known(test.coverage) && request.metric.of(&line.figures) > 0);
    lines
}

/// What the data says about a line beyond its count.
fn remarks(line: &Line) -> Vec<String> {
    let site = &line.figures;
    let mut remarks = Vec::new();
    if let Some(growth) = site.growth.filter(|growth| growth.steps > 1) {
        remarks.push(format!("grew {} times to {}", growth.steps, counted(growth.to_bytes, "byte")));
    }
    if let Some(longest) = site.lifetimes.iter().rposition(|&blocks| blocks > 0) {
        remarks.push(match longest {
            0 => "freed at once".to_owned(),
            _ if longest == LIFETIME_BUCKETS - 1 => "lives for a million operations or more".to_owned(),
            _ => format!("freed within {} operations", grouped(10_u64.pow(longest as u32))),
        });
    }
    if let Some(region) = line.region.as_ref().filter(|_| site.outlived > 0 && site.region_repeats > 0) {
        remarks.push(format!(
            "{} per repeat outlive {region} ({})",
            counted(site.outlived.div_ceil(site.region_repeats), "byte"),
            counted(site.region_repeats, "repeat")
        ));
    }
    remarks
}

/// Every test with its top lines.
pub(super) fn report(request: &Request) -> String {
    let profile = request.view.profile;
    let mut text =
        format!("{}, ranked by {}\n", counted(request.tests.len() as u64, "test"), request.metric.name());
    for caveat in select::profile_caveats(profile).iter().chain(&profile.recording.warnings) {
        let _ = writeln!(text, "note: {}", printable(caveat));
    }
    for entry in ranked(request) {
        let test = entry.test;
        let _ = writeln!(text, "\n{}", with_caveats(entry));
        if test.value(Metric::Calls) == Some(0) {
            text.push_str("  no allocations\n");
        } else if test.coverage.calls {
            let extra = Some(request.metric).filter(|metric| !COLUMNS.contains(metric));
            let totals =
                COLUMNS.into_iter().chain(extra).map(|m| format!("{} {}", m.name(), figure(test.value(m))));
            let _ = writeln!(text, "  {}", totals.collect::<Vec<_>>().join(", "));
        }
        let lines = top_lines(request, test);
        let shown = if request.tests.len() == 1 { lines.len() } else { LINES_PER_TEST };
        for line in lines.iter().take(shown) {
            let mut row = line.location.iter().map(|location| format!("{location}  ")).collect::<String>();
            row.push_str(&line.function);
            row.extend(line.call.iter().map(|call| format!(" > {call}")));
            row.extend(remarks(line).iter().map(|remark| format!("; {remark}")));
            let _ =
                writeln!(text, "  {:>11}  {}", grouped(request.metric.of(&line.figures)), printable(&row));
        }
        if lines.len() > shown {
            let _ = writeln!(
                text,
                "  {:>11}  {} (see --test)",
                "",
                counted((lines.len() - shown) as u64, "more line")
            );
        }
        for note in &test.notes {
            let _ = writeln!(text, "  note: {}", printable(note));
        }
    }
    text
}

/// A table of the `most` heaviest tests, each with its top line.
pub fn summary(request: &Request, most: usize) -> String {
    let mut tests = ranked(request);
    tests.retain(|entry| entry.test.status != Some(Status::Ignored));
    let header = COLUMNS.map(Metric::name).into_iter().chain(["test", "top line"]).map(str::to_owned);
    let mut rows: Vec<Vec<String>> = vec![header.collect()];
    for entry in tests.iter().take(most) {
        let top = top_lines(request, entry.test).into_iter().next().map(|line| {
            let place = line.location.unwrap_or_else(|| line.function.to_string());
            line.call.map_or_else(|| place.clone(), |call| format!("{place} {call}"))
        });
        let figures = COLUMNS.map(|metric| figure(entry.test.value(metric)));
        let top = printable(&top.unwrap_or_default()).into_owned();
        rows.push(figures.into_iter().chain([with_caveats(entry), top]).collect());
    }
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let mut text = String::new();
    for row in &rows {
        let cells = row.iter().enumerate().map(|(column, cell)| match width(column) {
            width if column < COLUMNS.len() => format!("{cell:>width$}"),
            width => format!("{cell:width$}"),
        });
        let _ = writeln!(text, "{}", cells.collect::<Vec<_>>().join("  ").trim_end());
    }
    if tests.len() > most {
        let _ = writeln!(text, "and {}", counted((tests.len() - most) as u64, "lighter test"));
    }
    text
}
