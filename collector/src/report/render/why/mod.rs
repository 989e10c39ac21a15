//! Who holds the live bytes, as text, JSON or a flamegraph. The field names are a public contract.

mod phrases;

use std::cmp::Reverse;
use std::fmt::Write;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use serde::Serialize;

use super::folded::Folded;
use super::json::pretty;
use super::{Request, svg};
use crate::profile::{Moment, Origin, Snapshot};
use crate::report::select::scans::{self, hint, root_name};
use crate::report::select::wording::plain;
use crate::report::select::{self, At, Caveat, Held, SelectedTest};
use crate::support::text::{counted, printable, size};
use phrases::{link_name, row};

/// How many holders the text has for a test on its own, and for one of several.
const ROWS_OF_ONE: usize = 20;
const ROWS_OF_EACH: usize = 5;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// For a terminal
    #[default]
    Text,
    /// Every holder
    Json,
    /// A flamegraph, with the roots at the bottom
    Svg,
}

struct Section<'a> {
    test: &'a SelectedTest<'a>,
    snapshot: &'a Snapshot,
    /// An earlier scan to compare with. If there is one, `holders` are the gains since then.
    since: Option<&'a Snapshot>,
    holders: Vec<Held<'a>>,
}

impl Section<'_> {
    fn heading(&self) -> String {
        let amount =
            |scan: &Snapshot| format!("{} at {}", counted(scan.bytes(), "byte"), scans::moment(scan));
        let before = self.since.map(|since| format!(", and held {}; these holders grew", amount(since)));
        plain(&format!("{} holds {}{}", self.test.label, amount(self.snapshot), before.unwrap_or_default()))
    }

    fn caveats(&self) -> Vec<String> {
        Caveat::phrases(&self.test.caveats())
            .into_iter()
            .chain(scans::mismatch(self.test, self.snapshot))
            .collect()
    }
}

fn verb(sections: &[Section]) -> &'static str {
    if sections.iter().any(|section| section.since.is_some()) { "gained" } else { "held" }
}

fn text(sections: &[Section], notes: &[String], top: Option<usize>) -> String {
    let mut text: String = notes.iter().map(|note| format!("note: {}\n", printable(note))).collect();
    let most = top.unwrap_or(if sections.len() == 1 { ROWS_OF_ONE } else { ROWS_OF_EACH });
    let shown = || sections.iter().filter(|it| sections.len() == 1 || !it.holders.is_empty());
    for section in shown() {
        text.push_str(if text.is_empty() { "" } else { "\n" });
        let _ = writeln!(text, "{}", section.heading());
        text.extend(section.caveats().iter().map(|caveat| format!("note: {}\n", printable(caveat))));
        let (rows, rest) = section.holders.split_at(most.min(section.holders.len()));
        text.extend(rows.iter().map(|holder| row(holder, section.test)));
        if !rest.is_empty() {
            let bytes = rest.iter().map(|it| it.bytes).fold(0, u64::saturating_add);
            let _ = writeln!(
                text,
                "{:>9}  in {} (see --top)",
                size(bytes),
                counted(rest.len() as u64, "more holder")
            );
        }
        text.extend(hint(rows).map(|hint| format!("hint: {hint}\n")));
    }
    if let empty @ 1.. = sections.len() - shown().count() {
        text.push_str(if text.is_empty() { "" } else { "\n" });
        let _ = writeln!(text, "Nothing is {} by {}.", verb(sections), counted(empty as u64, "test"));
    }
    text
}

#[derive(Serialize)]
struct Document<'a> {
    notes: &'a [String],
    /// The tests that ran and have no scan at that moment.
    unknown_tests: &'a [&'a str],
    tests: Vec<Scan<'a>>,
    holders: Vec<Entry<'a>>,
}

#[derive(Serialize)]
struct Scan<'a> {
    name: &'a str,
    at: Moment,
    #[serde(skip_serializing_if = "Option::is_none")]
    since: Option<Moment>,
    bytes: u64,
    notes: Vec<String>,
}

#[derive(Serialize)]
struct Entry<'a> {
    #[serde(flatten)]
    holder: &'a Held<'a>,
    test: &'a str,
}

fn json(
    sections: &[Section],
    notes: &[String],
    unknown_tests: &[&str],
    top: Option<usize>,
) -> Result<Vec<u8>> {
    let (mut tests, mut holders) = (Vec::new(), Vec::new());
    for section in sections {
        let (name, snapshot) = (&section.test.label, section.snapshot);
        let since = section.since.map(|since| since.at);
        tests.push(Scan { name, at: snapshot.at, since, bytes: snapshot.bytes(), notes: section.caveats() });
        holders.extend(section.holders.iter().map(|holder| Entry { holder, test: name }));
    }
    holders.sort_by_key(|entry| Reverse(entry.holder.bytes));
    holders.truncate(top.unwrap_or(usize::MAX));
    pretty(&Document { notes, unknown_tests, tests, holders })
}

fn graph(sections: &[Section], notes: &[String], top: Option<usize>) -> Result<Vec<u8>> {
    let (subject, caveats) = match sections {
        [only] => (format!("{} at {}", only.test.label, scans::moment(only.snapshot)), only.caveats()),
        _ => (counted(sections.len() as u64, "test"), Vec::new()),
    };
    let subtitle = [notes, &caveats].concat().join("; ");
    let mut folded = Box::<Folded>::default();
    for Section { test, holders, .. } in sections {
        for holder in holders.iter().take(top.unwrap_or(usize::MAX)).filter(|it| it.bytes > 0) {
            let label = (sections.len() > 1).then(|| (test.label.to_string(), Origin::Marker));
            let links = holder.path.iter().map(|link| (link_name(link), Origin::User));
            let frames = label.into_iter().chain([(root_name(holder.root, test), Origin::Std)]).chain(links);
            let end = frames.fold(0, |caller, (name, origin)| folded.push(caller, (name.into(), origin)));
            folded.add(end, holder.bytes);
        }
    }
    let (total, verb) = (folded.total(), verb(sections));
    if total == 0 {
        return Ok(svg::notice(&subject, &subtitle, &format!("Nothing is {verb}")));
    }
    ensure!(total < u64::MAX, "the profile's holders add up to more than can be drawn; record it again");
    let title = format!("{subject}: {} {verb}", counted(total, "byte"));
    svg::Drawing::Graph(folded, svg::Captions { title, subtitle, unit: "bytes".into() }).draw()
}

/// Reports the holders at `at`. With `from`, it reports those that grew between the two moments.
pub fn report(request: &Request, from: Option<Duration>, at: Option<At>, format: Format) -> Result<Vec<u8>> {
    let (mut sections, mut unknown) = (Vec::new(), Vec::new());
    for test in request.ran() {
        let since = from.and_then(|from| select::snapshot(test, Some(At::Time(from))));
        let is_usable = |scan: &&Snapshot| from.is_none() || since.is_some_and(|since| since.at != scan.at);
        let Some(snapshot) = select::snapshot(test, at).filter(is_usable) else {
            unknown.push(&*test.label);
            continue;
        };
        let holders = match since {
            Some(since) => select::gains(&request.view, since, snapshot),
            None => select::holders(&request.view, snapshot),
        };
        sections.push(Section { test, snapshot, since, holders });
    }
    if sections.is_empty() {
        let has_others = request.tests.iter().any(|it| !it.snapshots.is_empty());
        let fix = match at {
            _ if has_others && from.is_some() => {
                "--from needs two scans; send SIGUSR1 to `alloc-flame collect --inspect` at both times"
            }
            Some(At::Peak) if has_others => {
                "only `alloc-flame test --inspect` scans at the peak, by running a test again"
            }
            Some(At::Time(_)) if has_others => {
                "send SIGUSR1 to `alloc-flame collect --inspect` while the program runs"
            }
            _ => &request.why_not_inspected(),
        };
        bail!("the profile has no holders{}: {fix}", if has_others { " at that moment" } else { "" });
    }
    sections.sort_by_key(|section| Reverse(section.snapshot.bytes()));
    let mut notes = Caveat::phrases(&request.profile.caveats());
    notes.extend(
        (!unknown.is_empty())
            .then(|| format!("{} left out: not scanned then", counted(unknown.len() as u64, "test"))),
    );
    match format {
        Format::Text => Ok(text(&sections, &notes, request.top).into_bytes()),
        Format::Json => json(&sections, &notes, &unknown, request.top),
        Format::Svg => graph(&sections, &notes, request.top),
    }
}
