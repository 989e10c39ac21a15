//! Ranked tests as plain text.

use std::cmp::Reverse;
use std::fmt::Write;

use super::{Request, errors, sites};
use crate::profile::{Metric, Scope, Test};
use crate::report::advice::{Advisor, idle_remarks};
use crate::report::select::estimates::{column_width, total, with_margin};
use crate::report::select::remarks::{chain, leak, outliving};
use crate::report::select::{self, CallSite, Caveat, Grouper, Grouping, Part, Ranked, SelectedTest, growth};
use crate::support::text::{counted, printable};

const COLUMNS: [Metric; 4] = [Metric::Calls, Metric::Bytes, Metric::Peak, Metric::Leaked];
const INSPECTED_COLUMNS: [Metric; 2] = [Metric::Unused, Metric::Unreachable];
const LIBRARY_COLUMNS: [Metric; 2] = [Metric::Calls, Metric::Bytes];
const LINES_PER_TEST: usize = 5;

fn with_caveats(test: &SelectedTest) -> String {
    let caveats = Caveat::phrases(&test.caveats());
    let label = printable(&test.label);
    if caveats.is_empty() { label.into_owned() } else { format!("{label} ({})", caveats.join("; ")) }
}

/// The test's heaviest call site, as `src/lib.rs:2 Box::new`.
fn top_line(request: &Request, test: &SelectedTest) -> Option<String> {
    let rank = |metric| Grouper::new(&request.view, Grouping::Line).rank([test], metric);
    let mut lines = rank(request.metric);
    if lines.is_empty() && is_blind_to_mappings(test, request.metric) {
        lines = rank(Metric::Bytes);
    }
    select::break_ties_by_function(&mut lines);
    let CallSite { key, function, .. } = &*lines.first()?.site;
    let place = key.location().or_else(|| function.as_deref().map(str::to_owned))?;
    Some(key.call.as_ref().map_or_else(|| place.clone(), |call| format!("{place} {call}")))
}

/// Whether the test has sites that map memory, which a ranking by this metric leaves out.
fn is_blind_to_mappings(test: &Test, metric: Metric) -> bool {
    !metric.is_bytes() && test.maps_memory()
}

/// Names the regions of a call site. Its shares are left out if all of its stacks are in one region.
fn regions(line: &Ranked, parts: &[Part]) -> Option<String> {
    match parts.first()?.region {
        Some(region) if parts.iter().all(|part| part.region == Some(region)) => {
            (line.site.function.as_ref() != Some(region)).then(|| format!("in region {region}"))
        }
        _ => sites::in_regions(line),
    }
}

/// What is known about a call site besides its figure. `parts` are its stacks in `test`.
fn remarks(line: &Ranked, parts: &[Part], test: &Test, metric: Metric) -> Vec<String> {
    let site = &Part::sum(parts);
    let mut remarks = Vec::from_iter(regions(line, parts).into_iter().chain(line.types.phrase()));
    match site.series.as_deref().zip(test.history.as_ref()).filter(|_| metric.needs_history()) {
        Some((series, history)) => remarks.extend(growth::remarks(series, history)),
        None => {
            remarks.extend(chain(site).into_iter().chain(leak(site, test.coverage)).chain(outliving(parts)))
        }
    }
    remarks.extend((metric.is_estimated(site) && site.sampled.is_none()).then(|| "an estimate".to_owned()));
    remarks.extend(idle_remarks(site, test.coverage, metric));
    remarks
}

/// The test's totals, the library's first where they are known.
fn totals(test: &SelectedTest, metric: Metric) -> String {
    let figures = |scope| {
        let test = test.in_scope(scope);
        let mut columns = COLUMNS.to_vec();
        columns.extend(INSPECTED_COLUMNS.into_iter().filter(|it| it.is_known(test.coverage)));
        columns.extend(Some(metric).filter(|metric| !columns.contains(metric) && *metric != Metric::Growth));
        let all = columns.into_iter().map(|it| format!("{} {}", test.name_of(it), total(&test, it)));
        all.collect::<Vec<_>>().join(", ")
    };
    let maps_memory = test.all_calls().maps_memory();
    match test.all_calls().value(Metric::Calls) {
        None => String::new(),
        Some(0) if test.history.is_none() && !test.is_estimated(Metric::Calls) && !maps_memory => {
            "  no allocations\n".to_owned()
        }
        _ if test.knows_library => {
            format!("  library: {}\n  all:     {}\n", figures(Scope::Library), figures(Scope::All))
        }
        _ => format!("  {}\n", figures(test.scope())),
    }
}

/// Every test with its top lines.
pub(super) fn report(request: &Request) -> String {
    let count = request.tests.iter().filter(|test| test.parent.is_none()).count();
    let heaviest = if request.top.is_some() && count > 1 { "The heaviest " } else { "" };
    let mut text =
        format!("{heaviest}{}, ranked by {}\n", counted(count as u64, "test"), request.ranked_by());
    for caveat in request.profile.notes().iter().chain(&request.estimate()) {
        let _ = writeln!(text, "note: {}", printable(caveat));
    }
    text.push_str(&errors::text(&request.errors(), !request.profile.stored.fails_guard()));
    let advisor = Advisor::new(request.view.profile);
    for test in request.heaviest_first() {
        let _ = writeln!(text, "\n{}", with_caveats(test));
        text.push_str(&totals(test, request.metric));
        text.extend(growth::overview(test).map(|overview| format!("  {overview}\n")));
        let grouped = Grouper::new(&request.view, Grouping::Line).group(test);
        let mut lines = select::rank([&grouped], request.metric);
        select::break_ties_by_function(&mut lines);
        let advised = advisor.advise([&grouped]);
        let width = column_width(test.coverage.sample_bytes.is_some());
        let shown = if count == 1 { request.top.unwrap_or(lines.len()) } else { LINES_PER_TEST };
        for line in lines.iter().take(shown) {
            let mut row = vec![sites::name(&line.site)];
            row.extend(remarks(line, grouped.parts(&line.site.key), test, request.metric));
            let value = with_margin(line.bare_text(), line.margin(), request.metric);
            let _ = writeln!(text, "  {value:>width$}  {}", printable(&row.join("; ")));
            for advice in advised.at(&line.site.key) {
                let _ = writeln!(text, "  {:width$}    {}", "", printable(&advice.sentence()));
            }
        }
        if lines.len() > shown {
            let _ = writeln!(
                text,
                "  {:>width$}  {}{}",
                "",
                counted((lines.len() - shown) as u64, "more line"),
                if count == 1 { "" } else { " (see --test)" }
            );
        }
        if is_blind_to_mappings(test, request.metric) {
            text.push_str(
                "  note: It also maps memory, which takes no allocator call; see --metric bytes.\n",
            );
        }
        for note in &test.notes {
            let _ = writeln!(text, "  note: {}", printable(&note.text));
        }
    }
    text
}

/// A table of the `most` heaviest tests, each with its top line. Tests are ranked in the scope `ranks_by`,
/// which defaults to the library's if the profile knows it.
pub fn summary(request: &Request, ranks_by: Option<Scope>, most: usize) -> String {
    let mut tests = request.ran();
    let has_library = tests.iter().any(|test| test.knows_library);
    let scope = ranks_by.unwrap_or(if has_library { Scope::Library } else { Scope::All });
    tests.sort_by_cached_key(|it| Reverse([scope, Scope::All].map(|s| it.in_scope(s).value(request.metric))));

    let library = LIBRARY_COLUMNS.map(|metric| (Scope::Library, metric)).into_iter().filter(|_| has_library);
    let inspected =
        INSPECTED_COLUMNS.into_iter().filter(|it| tests.iter().any(|test| it.is_known(test.coverage)));
    let all = COLUMNS.into_iter().chain(inspected).map(|metric| (Scope::All, metric));
    let columns: Vec<_> = library.chain(all).collect();
    let name = |&(scope, metric): &(Scope, Metric)| match (scope, metric) {
        (Scope::Library, Metric::Calls) => "library: calls",
        (Scope::All, Metric::Calls) if has_library => "all: calls",
        _ => metric.name(),
    };
    let header = columns.iter().map(name).chain(["test", "top line"]).map(str::to_owned);
    let mut rows: Vec<Vec<String>> = vec![header.collect()];
    for test in tests.iter().take(most) {
        let [library, all] = [Scope::Library, Scope::All].map(|scope| test.in_scope(scope));
        let in_scope = |scope| if scope == Scope::Library { &library } else { &all };
        let top = top_line(request, in_scope(scope)).or_else(|| top_line(request, test));
        let figures = columns.iter().map(|&(scope, metric)| total(in_scope(scope), metric));
        let top = printable(&top.unwrap_or_default()).into_owned();
        rows.push(figures.chain([with_caveats(test), top]).collect());
    }
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let mut text = String::new();
    for row in &rows {
        let cells = row.iter().enumerate().map(|(column, cell)| match width(column) {
            width if column < columns.len() => format!("{cell:>width$}"),
            width => format!("{cell:width$}"),
        });
        let _ = writeln!(text, "{}", cells.collect::<Vec<_>>().join("  ").trim_end());
    }
    if tests.len() > most {
        let _ = writeln!(text, "and {}", counted((tests.len() - most) as u64, "lighter test"));
    }
    text
}
