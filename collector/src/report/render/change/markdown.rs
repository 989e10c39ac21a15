//! A diff for a pull request, in GitHub's Markdown.

use rustc_hash::FxHashSet;

use super::document::{self, Medium, Rank, Section};
use super::headline::headline;
use super::phrases::{self, clipped};
use super::{DiffReport, tree};
use crate::profile::Scope;
use crate::report::diff::{Change, Diff, METRICS, SharedCause, TestDiff, USUAL_METRICS};
use crate::report::render::errors::in_tests;
use crate::report::select::wording::plain;
use crate::support::text::grouped;

const MARKDOWN: Medium = Medium {
    size: str::len,
    more: |count| format!("\n_{count} more not shown._\n"),
    cut_notice: "\n_The least important entries are left out. `diff.html` and `diff.json` have all of them._\n",
};

/// A comment is to be read on a pull request's page. GitHub would take 65,536 characters.
pub const COMMENT_BYTES: usize = 9_900;
/// GitHub's limit for a job summary.
pub const SUMMARY_BYTES: usize = 1 << 20;

/// This many entries of a section are in view, and the rest are folded away.
const UNFOLDED: usize = 5;
const TESTS_PER_LINE: usize = 3;
const NOTES_PER_ROW: usize = 3;
const TREES: usize = 3;
const LONGEST_NAME: usize = 240;

/// A name or path as a code span, in which nothing is markup, a mention or a link.
pub fn code(text: &str) -> String {
    let text = clipped(&plain(text), LONGEST_NAME);
    let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0) + 1);
    let pad = if text.is_empty() || text.contains('`') { " " } else { "" };
    format!("{fence}{pad}{text}{pad}{fence}")
}

/// Escapes a sentence that may contain names, so that it stays readable and nothing in it is markup or a
/// mention.
pub fn prose(text: &str) -> String {
    let mut escaped = String::new();
    for c in clipped(&plain(text), 4 * LONGEST_NAME).chars() {
        match c {
            '@' | '#' => escaped.extend(['\\', c, '\u{200b}']),
            _ if r"\`*_[]<>&~|$!".contains(c) => escaped.extend(['\\', c]),
            _ => escaped.push(c),
        }
    }
    escaped
}

fn open(rank: Rank, heading: &str, entries: Vec<String>) -> Section {
    Section { rank, opening: format!("\n**{heading}**\n\n"), entries, closing: "" }
}

fn folded(rank: Rank, heading: &str, entries: Vec<String>) -> Section {
    let opening = format!("\n<details><summary>{heading} ({})</summary>\n\n", grouped(entries.len() as u64));
    Section { rank, opening, entries, closing: "\n</details>\n" }
}

fn table(mut section: Section) -> Section {
    let names = USUAL_METRICS.map(|metric| metric.name()).join(" | ");
    section.opening += &format!("| test | {names} |\n|---|{}\n", "--:|".repeat(USUAL_METRICS.len()));
    section
}

fn item(first: String, details: impl IntoIterator<Item = String>) -> String {
    details.into_iter().fold(format!("- {first}\n"), |item, detail| format!("{item}  - {detail}\n"))
}

fn cause(shared: &SharedCause) -> String {
    item(phrases::sentence(shared, code), phrases::details(shared, code))
}

/// A code span for a table's cell. Bars are escaped, because a table is split at them before code spans are
/// read.
fn cell(text: &str) -> String {
    code(text).replace('|', r"\|")
}

fn row(test: &TestDiff) -> String {
    let inspected = METRICS.into_iter().filter(|metric| metric.needs_inspection()).filter_map(|metric| {
        let shift = test.shift(metric).filter(|shift| shift.certain() != 0)?;
        Some(format!("{} {}", metric.name(), phrases::before_and_after(Some(shift))))
    });
    let notes = phrases::notes(test).into_iter().take(NOTES_PER_ROW).map(prose);
    let remarks = phrases::remarks(test, cell).chain(inspected).chain(notes);
    let name = remarks.fold(cell(&test.label), |name, remark| format!("{name} ({remark})"));
    let mut figures = USUAL_METRICS.map(|metric| phrases::before_and_after(test.shift(metric)));
    figures[0] = match phrases::other_scope(test) {
        Some((Scope::Library, library)) => format!("library {library}<br>all {}", figures[0]),
        Some((Scope::All, all)) => format!("library {}<br>all {all}", figures[0]),
        None => std::mem::take(&mut figures[0]),
    };
    format!("| {name} | {} |\n", figures.join(" | "))
}

/// The call trees of the tests that the top causes hit hardest.
fn trees(diff: &Diff, causes: &[SharedCause]) -> Vec<String> {
    let mut seen = FxHashSet::default();
    let tests = causes.iter().map(|shared| shared.tests[0].0).filter(|test| seen.insert(test.key));
    let tree = |test: &TestDiff| {
        let (metric, by) = test.delta().moved().next()?;
        let lines = tree::outline(&diff.call_tree(test, metric)).join("\n");
        // No line can close the code block, as each starts with a number. The language `diff` colours lines
        // by their sign.
        Some(format!("{}: {}\n\n```diff\n{lines}\n```\n\n", code(&test.label), phrases::amount(metric, by)))
    };
    tests.take(TREES).filter_map(tree).collect()
}

fn split(mut entries: Vec<String>) -> (Vec<String>, Vec<String>) {
    let rest = entries.split_off(entries.len().min(UNFOLDED));
    (entries, rest)
}

/// The report's heading and headline.
pub fn heading(report: DiffReport) -> String {
    let selection = report.diff.selection().map(|sentence| format!("\n{}\n", prose(&sentence)));
    format!("### Allocations\n\n{}.\n{}", headline(report, ' '), selection.unwrap_or_default())
}

/// The report in at most `limit` bytes. `footer` is Markdown that ends it, such as links.
pub fn markdown(report: DiffReport, footer: &str, limit: usize) -> String {
    let diff = report.diff;
    let warnings = report.warnings().map(|warning| item(prose(warning), None)).collect();
    let mut sections = vec![open(Rank::CausesAndWarnings, "Warnings", warnings)];
    let reason = |label: &str, reason: &str| item(format!("{}: {}", code(label), prose(reason)), None);
    let offences = report.verdict.map(phrases::offences).unwrap_or_default();
    let (offences, more_offences) =
        split(offences.iter().map(|it| item(it.heading(code), it.lines(TESTS_PER_LINE, code))).collect());
    let unjudged = report.verdict.iter().flat_map(|verdict| phrases::unjudged(verdict, &diff.tests));
    let shared = diff.shared_causes();
    let (causes, more_causes) = split(shared.iter().map(cause).collect());
    let (changed, more_changed) = split(diff.ranked().into_iter().map(row).collect());
    let errors =
        diff.errors().into_iter().map(|(error, tests)| item(error.sentence(code), [in_tests(&tests, code)]));
    sections.extend([
        open(Rank::OverBudget, "Heap errors", errors.collect()),
        open(Rank::OverBudget, "Over budget", offences),
        folded(Rank::MoreOverBudget, "More lines over budget", more_offences),
        open(Rank::CausesAndWarnings, "Causes", causes),
        folded(Rank::MoreCauses, "More causes", more_causes),
        table(open(Rank::ChangedTests, "Changed tests", changed)),
        table(folded(Rank::MoreChangedTests, "More changed tests", more_changed)),
        folded(Rank::CallTrees, "Call trees", trees(diff, &shared)),
        folded(
            Rank::NoVerdict,
            "Budget not judged",
            unjudged.map(|(label, why)| reason(label, why)).collect(),
        ),
    ]);
    for (change, heading) in phrases::NOT_COMPARED {
        let entries = phrases::not_compared(diff, change)
            .map(|test| reason(&test.label, &phrases::why_not_compared(test)))
            .collect();
        let is_trouble = matches!(change, Change::Failed | Change::Incomplete);
        sections.push(folded(if is_trouble { Rank::NoVerdict } else { Rank::Other }, heading, entries));
    }
    let unstable = phrases::unstable(diff, code).map(|sentence| format!("\n{sentence}.\n"));
    document::fit(&MARKDOWN, &heading(report), sections, &(unstable.unwrap_or_default() + footer), limit)
}
