//! A log as a page that plots each figure above the table of commits. It needs no script.

use super::{METRICS, Row};
use crate::support::text::{escape_xml, grouped};

const STYLES: [&str; 2] = [include_str!("../html/page/theme.css"), include_str!("../html/page/log.css")];
/// The part of a plot's height, in percent, that stays free above the highest point and below the lowest.
const MARGIN: f64 = 10.0;

/// The plot of one of [`METRICS`]. Its coordinates are percentages, so that it fits any width.
fn plot(rows: &[Row], metric: usize) -> String {
    let (name, figures) = (METRICS[metric].name(), rows.iter().filter_map(|row| row.figures[metric]));
    let Some((low, high)) = figures.clone().min().zip(figures.max()) else {
        return format!("<section><h2>{name}</h2><p>No commit has this figure.</p></section>");
    };
    let point = |at: usize| {
        let share =
            if high > low { (rows[at].figures[metric]? - low) as f64 / (high - low) as f64 } else { 0.5 };
        let x = (at as f64 + 0.5) / rows.len() as f64 * 100.0;
        rows[at].figures[metric].map(|_| (x, 100.0 - MARGIN - share * (100.0 - 2.0 * MARGIN)))
    };
    let (mut lines, mut dots) = (String::new(), String::new());
    for (at, row) in rows.iter().enumerate() {
        let Some((x, y)) = point(at) else { continue };
        // No line leads across a gap.
        if let Some((from_x, from_y)) = at.checked_sub(1).and_then(point) {
            lines += &format!(r#"<line x1="{from_x:.2}%" y1="{from_y:.2}%" x2="{x:.2}%" y2="{y:.2}%"/>"#);
        }
        let [figure, change] = &row.cells()[metric];
        let (title, (class, radius)) = (
            escape_xml(&row.entry.commit.title()),
            if change.is_empty() { ("flat", 3) } else { ("step", 5) },
        );
        dots += &format!(
            r##"<a href="#commit-{at}"><title>{title}: {figure} {change}</title><circle class="{class}" cx="{x:.2}%" cy="{y:.2}%" r="{radius}"/></a>"##
        );
    }
    let [low, high] = [low, high].map(|figure| grouped(figure.try_into().unwrap_or(u64::MAX)));
    let range = if low == high { format!("always {low}") } else { format!("between {low} and {high}") };
    format!("<section><h2>{name} <span>{range}</span></h2><svg>{lines}{dots}</svg></section>")
}

fn table_row(at: usize, row: &Row, top: Option<usize>) -> String {
    let (id, subject) = (escape_xml(&row.entry.commit.id), escape_xml(&row.entry.commit.subject));
    let cell = |[figure, change]: [String; 2]| format!("<td class=\"figure\">{figure}<b>{change}</b></td>");
    let figures = String::from_iter(row.cells().map(cell));
    let remarks =
        String::from_iter(row.entry.remarks(top).iter().map(|it| format!("<li>{}</li>", escape_xml(it))));
    format!(
        "<tr id=\"commit-{at}\"><td><code>{id:.12}</code></td>{figures}<td>{subject}<ul>{remarks}</ul></td></tr>\n"
    )
}

pub fn report<'a>(rows: &[Row], notes: impl Iterator<Item = &'a str>, top: Option<usize>) -> String {
    let [first, last] = [rows.first(), rows.last()].map(|row| row.map_or("", |row| &row.entry.commit.id));
    let (title, styles) =
        (escape_xml(&format!("Allocations from {first:.12} to {last:.12}")), STYLES.concat());
    let notes = String::from_iter(notes.map(|note| format!("<p>{}</p>", escape_xml(note))));
    let plots = String::from_iter((0..METRICS.len()).map(|metric| plot(rows, metric)));
    let header =
        String::from_iter(METRICS.map(|metric| format!("<th class=\"figure\">{}</th>", metric.name())));
    let table = String::from_iter(rows.iter().enumerate().map(|(at, row)| table_row(at, row, top)));
    format!(
        r#"<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>{styles}</style>
</head>
<body class="log">
<h1>{title}</h1>{notes}
{plots}
<section><table><tr><th>commit</th>{header}<th>subject and causes</th></tr>
{table}</table></section>
</body>
</html>
"#
    )
}
