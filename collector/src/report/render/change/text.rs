//! A diff for the terminal.

use super::DiffReport;
use super::document::{self, Medium, Rank, Section};
use super::headline::headline;
use super::phrases;
use crate::profile::{Metric, Scope};
use crate::report::budget::Verdict;
use crate::report::diff::{Change, METRICS, SharedCause, TestDiff};
use crate::report::render::errors::in_tests;
use crate::report::select::wording::plain;
use crate::support::text::grouped;

const TERMINAL: Medium = Medium {
    size: |text| text.matches('\n').count(),
    more: |count| format!("  and {count} more (see --top)\n"),
    cut_notice: "",
};

/// With the lines in which `test` names its files, a report is at most 50 lines.
const MOST_LINES: usize = 43;
/// How many tests are named for a line that is over budget.
const TESTS_PER_LINE: usize = 3;

fn section(rank: Rank, heading: &str, entries: impl IntoIterator<Item = String>) -> Section {
    let entries = entries.into_iter().map(|entry| format!("  {entry}\n")).collect();
    Section { rank, opening: format!("\n{heading}\n"), entries, closing: "" }
}

/// With `top`, each section has that many entries, however long the report then gets.
fn join(start: &str, mut sections: Vec<Section>, end: &str, top: Option<usize>) -> String {
    for Section { entries, .. } in &mut sections {
        if let Some(top) = top.filter(|&top| top < entries.len()) {
            let dropped = entries.split_off(top).len();
            entries.push((TERMINAL.more)(grouped(dropped as u64)));
        }
    }
    document::fit(&TERMINAL, start, sections, end, top.map_or(MOST_LINES, |_| usize::MAX))
}

fn entry(first: String, details: impl IntoIterator<Item = String>) -> String {
    details.into_iter().fold(first, |entry, detail| format!("{entry}\n      {detail}"))
}

fn cause(shared: &SharedCause) -> String {
    entry(phrases::sentence(shared, plain), phrases::details(shared, plain))
}

fn figures(test: &TestDiff) -> String {
    let first = phrases::remarks(test, plain).fold(plain(&test.label), |name, it| format!("{name} ({it})"));
    let name = |metric: Metric| test.head.map_or(metric.name(), |head| head.name_of(metric));
    let shown = METRICS.into_iter().filter(|&it| !it.needs_inspection() || test.shift(it).is_some());
    let figure = |metric| format!("{} {}", name(metric), phrases::before_and_after(test.shift(metric)));
    let figures: Vec<String> = shown.map(figure).collect();
    let notes = phrases::notes(test).into_iter().map(|note| format!("note: {}", plain(note)));
    let [upper, lower] = [&figures[..2], &figures[2..]].map(|figures| figures.join(", "));
    let both = |library: String, all: String| [format!("library: {library}"), format!("all:     {all}")];
    let lines = match phrases::other_scope(test) {
        Some((Scope::Library, calls)) => {
            let [library, all] = both(format!("calls {calls}"), upper);
            vec![library, all, format!("         {lower}")]
        }
        Some((Scope::All, calls)) => {
            let [library, all] = both(upper, format!("calls {calls}"));
            vec![library, format!("         {lower}"), all]
        }
        None => vec![upper, lower],
    };
    entry(first, lines.into_iter().chain(notes))
}

fn budget_sections(verdict: &Verdict, listed: &[TestDiff], top: Option<usize>) -> [Section; 2] {
    let offence =
        |it: &phrases::Offence| entry(it.heading(plain), it.lines(top.unwrap_or(TESTS_PER_LINE), plain));
    let unjudged = phrases::unjudged(verdict, listed).into_iter();
    [
        section(Rank::OverBudget, "Over budget", phrases::offences(verdict).iter().map(offence)),
        section(
            Rank::NoVerdict,
            "Budget not judged",
            unjudged.map(|(label, why)| plain(&format!("{label}: {why}"))),
        ),
    ]
}

/// The verdict on the budgets, without the rest of the diff.
pub fn budgets(verdict: &Verdict) -> String {
    let start = format!("Budgets: {}\n", verdict.summary());
    join(&start, budget_sections(verdict, &[], None).into(), "", None)
}

pub fn report(report: DiffReport, top: Option<usize>, how_to_accept: Option<&str>) -> String {
    let diff = report.diff;
    let mut start = headline(report, '\n') + "\n";
    start.extend(diff.selection().map(|sentence| plain(&sentence) + "\n"));

    let level = if diff.head.stored.fails_guard() { "error" } else { "warning" };
    let errors = diff.errors();
    let errors = errors
        .iter()
        .map(|(it, tests)| entry(format!("{level}: {}", it.sentence(plain)), [in_tests(tests, plain)]));
    let warnings = report.warnings().map(|warning| format!("warning: {}\n", plain(warning))).collect();
    let mut sections = vec![
        Section { rank: Rank::CausesAndWarnings, opening: String::new(), entries: warnings, closing: "" },
        section(Rank::CausesAndWarnings, "Causes", diff.shared_causes().iter().map(cause)),
        section(Rank::ChangedTests, "Changed", diff.ranked().into_iter().map(figures)),
    ];
    // These share one heading, as the lines of five would leave little room for the causes.
    let not_compared =
        phrases::NOT_COMPARED.into_iter().flat_map(|(change, _)| phrases::not_compared(diff, change));
    let line = |test: &TestDiff| match test.change {
        Change::Added | Change::Removed => {
            plain(&format!("{}: {}; {}", test.label, test.change.name(), phrases::why_not_compared(test)))
        }
        _ => plain(&format!("{}: {}", test.label, phrases::why_not_compared(test))),
    };
    sections.push(section(Rank::NoVerdict, "Not compared", not_compared.map(line)));
    sections.push(section(Rank::OverBudget, "Heap errors", errors));
    sections
        .extend(report.verdict.into_iter().flat_map(|verdict| budget_sections(verdict, &diff.tests, top)));

    let mut end = Vec::from_iter(phrases::unstable(diff, plain));
    // A report of one line has its verdict in that line.
    let is_long = start.lines().count() > 1
        || !end.is_empty()
        || sections.iter().any(|section| !section.entries.is_empty());
    let verdict = report.verdict.filter(|_| is_long);
    end.extend(verdict.into_iter().flat_map(|verdict| phrases::conclusion(verdict, how_to_accept, plain)));
    let end = if end.is_empty() { String::new() } else { format!("\n{}\n", end.join("\n")) };
    join(&start, sections, &end, top)
}
