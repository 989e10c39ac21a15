//! A log as a table for a terminal.

use super::{METRICS, Row};
use crate::support::text::printable;

pub fn report<'a>(rows: &[Row], notes: impl Iterator<Item = &'a str>, top: Option<usize>) -> String {
    let header = METRICS.map(|metric| [metric.name().to_owned(), String::new()]);
    let cells = Vec::from_iter([header].into_iter().chain(rows.iter().map(Row::cells)));
    let width =
        |column: usize| cells.iter().map(|it| it.as_flattened()[column].chars().count()).max().unwrap_or(0);
    let widths = Vec::from_iter((0..2 * METRICS.len()).map(width));
    let line = |commit: &str, cells: &[String], subject: &str| {
        let shown = cells.iter().zip(&widths).filter(|&(_, &width)| width > 0);
        let figures = String::from_iter(shown.map(|(cell, width)| format!("{cell:>width$}  ")));
        format!("{commit:12.12}  {figures}{}", printable(subject)).trim_end().to_owned()
    };
    let mut lines = vec![line("commit", cells[0].as_flattened(), "subject")];
    for (Row { entry, .. }, cells) in rows.iter().zip(&cells[1..]) {
        lines.push(line(&entry.commit.id, cells.as_flattened(), &entry.commit.subject));
        lines.extend(entry.remarks(top).iter().map(|remark| format!("    {}", printable(remark))));
    }
    lines.push(String::new());
    lines.extend(notes.map(|note| printable(note).into_owned()));
    lines.join("\n") + "\n"
}
