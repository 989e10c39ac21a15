//! A diff for the terminal.

use std::fmt::Write;

use super::Report;
use super::phrases::{self, plain};
use crate::report::budget::Verdict;
use crate::report::diff::{Change, METRICS, SharedCause, TestDiff};
use crate::support::text::grouped;

/// The most entries under one heading.
const MOST: usize = 50;

fn section(text: &mut String, heading: &str, entries: impl IntoIterator<Item = String>) {
    let mut entries = entries.into_iter().peekable();
    if entries.peek().is_some() {
        let _ = writeln!(text, "\n{heading}");
    }
    for entry in entries.by_ref().take(MOST) {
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
    let label = plain(&test.label);
    let first =
        phrases::instability(test).map_or_else(|| label.clone(), |remark| format!("{label} ({remark})"));
    let figures =
        METRICS.map(|metric| format!("{} {}", metric.name(), phrases::before_and_after(test.shift(metric))));
    let notes = phrases::notes(test).into_iter().map(|note| format!("note: {}", plain(note)));
    entry(first, [figures[..2].join(", "), figures[2..].join(", ")].into_iter().chain(notes))
}

fn budget_sections(text: &mut String, verdict: &Verdict, listed: &[TestDiff]) {
    let offences = phrases::offences(verdict);
    section(text, "Over budget", offences.iter().map(|it| entry(it.heading(plain), it.lines(MOST, plain))));
    let unjudged = phrases::unjudged(verdict, listed).into_iter();
    section(text, "Budget not judged", unjudged.map(|(label, reason)| plain(&format!("{label}: {reason}"))));
}

/// The verdict alone.
pub fn budgets(verdict: &Verdict) -> String {
    let mut text = format!("Budgets: {}\n", verdict.summary());
    budget_sections(&mut text, verdict, &[]);
    text
}

pub fn report(report: Report) -> String {
    let diff = report.diff;
    let mut text = phrases::headline(report) + "\n";
    for warning in report.warnings() {
        let _ = writeln!(text, "warning: {}", plain(warning));
    }
    section(&mut text, "Causes", diff.shared_causes().iter().map(cause));
    section(&mut text, "Changed", diff.ranked().into_iter().map(figures));
    section(&mut text, "Unstable, and within their own spread", diff.with(Change::Unstable).map(figures));
    for (change, heading) in phrases::NOT_COMPARED {
        let line = |test: &TestDiff| plain(&format!("{}: {}", test.label, phrases::why_not_compared(test)));
        section(&mut text, heading, diff.with(change).map(line));
    }
    if let Some(verdict) = report.verdict {
        budget_sections(&mut text, verdict, &diff.tests);
    }
    text
}
