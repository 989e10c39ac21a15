//! A diff for the terminal.

use std::fmt::Write;

use super::DiffReport;
use super::headline::headline;
use super::phrases;
use crate::profile::{Metric, Scope};
use crate::report::budget::Verdict;
use crate::report::diff::{Change, METRICS, SharedCause, TestDiff};
use crate::report::select::wording::plain;
use crate::support::text::grouped;

/// The most entries under one heading, without `--top`.
const MOST: usize = 50;

fn section(text: &mut String, most: usize, heading: &str, entries: impl IntoIterator<Item = String>) {
    let mut entries = entries.into_iter().peekable();
    if entries.peek().is_some() {
        let _ = writeln!(text, "\n{heading}");
    }
    for entry in entries.by_ref().take(most) {
        let _ = writeln!(text, "  {entry}");
    }
    if let rest @ 1.. = entries.count() {
        let _ = writeln!(text, "  and {} more (`diff --format json` has all)", grouped(rest as u64));
    }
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

fn budget_sections(text: &mut String, most: usize, verdict: &Verdict, listed: &[TestDiff]) {
    let offences = phrases::offences(verdict);
    section(
        text,
        most,
        "Over budget",
        offences.iter().map(|it| entry(it.heading(plain), it.lines(most, plain))),
    );
    let unjudged = phrases::unjudged(verdict, listed).into_iter();
    section(
        text,
        most,
        "Budget not judged",
        unjudged.map(|(label, reason)| plain(&format!("{label}: {reason}"))),
    );
}

/// The verdict on the budgets, without the rest of the diff.
pub fn budgets(verdict: &Verdict) -> String {
    let mut text = format!("Budgets: {}\n", verdict.summary());
    budget_sections(&mut text, MOST, verdict, &[]);
    text
}

pub fn report(report: DiffReport, top: Option<usize>) -> String {
    let (diff, most) = (report.diff, top.unwrap_or(MOST));
    let mut text = headline(report) + "\n";
    text.extend(diff.selection().map(|sentence| plain(&sentence) + "\n"));
    for warning in report.warnings() {
        let _ = writeln!(text, "warning: {}", plain(warning));
    }
    section(&mut text, most, "Causes", diff.shared_causes().iter().map(cause));
    section(&mut text, most, "Changed", diff.ranked().into_iter().map(figures));
    section(
        &mut text,
        most,
        "Unstable, and within their own spread",
        diff.with(Change::Unstable).map(figures),
    );
    for (change, heading) in phrases::NOT_COMPARED {
        let line = |test: &TestDiff| plain(&format!("{}: {}", test.label, phrases::why_not_compared(test)));
        section(&mut text, most, heading, diff.with(change).map(line));
    }
    if let Some(verdict) = report.verdict {
        budget_sections(&mut text, most, verdict, &diff.tests);
    }
    text
}
