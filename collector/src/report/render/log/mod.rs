//! A suite's figures over a range of commits, as `text`, as a `page` or as JSON. The JSON's field names are a
//! public contract.

mod page;
mod text;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::change::{DiffReport, SharedCauseEntry, counts, signed};
use super::json::pretty;
use crate::profile::Metric;
use crate::report::diff::{Change, Diff};
use crate::support::text::{grouped, printable};

/// The figures of a log, in the order of its arrays.
const METRICS: [Metric; 3] = [Metric::Calls, Metric::Bytes, Metric::Peak];
/// How many causes the text and the page give for a commit, unless `--top` says otherwise.
const CAUSES_SHOWN: usize = 3;
const HOW_TO_READ: &str = "The figures follow the changes of the tests that neighbouring commits share, so a test \
    that is added or removed makes no step. Peak is the sum of the tests' peaks.";

/// One figure for each of [`METRICS`], where it is known.
type Figures = [Option<i128>; METRICS.len()];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// For a terminal
    #[default]
    Text,
    /// Every commit and every cause
    Json,
    /// A self-contained page with a plot of each figure
    Html,
}

#[derive(Clone)]
pub struct Commit {
    pub id: String,
    pub subject: String,
}

impl Commit {
    pub fn title(&self) -> String {
        format!("{:.12} {}", self.id, printable(&self.subject))
    }
}

/// What a commit's review has shown, in a form that can be stored.
#[derive(Serialize, Deserialize)]
pub struct Step {
    /// The sums over the compared tests at the earlier commit, and their change.
    before: Figures,
    change: Figures,
    /// They are those of a diff's JSON.
    causes: Vec<serde_json::Value>,
    /// If some tests could not be compared: the review's counts, which say so.
    doubt: Option<String>,
    /// Which calls were compared, unless it is all of them.
    selection: Option<String>,
}

impl Step {
    pub fn of(diff: &Diff) -> Result<Self> {
        let sums = METRICS.map(|metric| diff.sum(diff.scope(), metric));
        let causes = diff.shared_causes();
        let causes = causes.iter().map(|cause| serde_json::to_value(SharedCauseEntry::new(cause)));
        let has_doubt =
            diff.tests.iter().any(|test| matches!(test.change, Change::Failed | Change::Incomplete));
        Ok(Self {
            before: sums.map(|sum| sum.map(|sum| sum.base)),
            change: sums.map(|sum| sum.map(|sum| sum.by)),
            causes: causes.collect::<Result<_, _>>()?,
            doubt: has_doubt.then(|| counts(DiffReport { diff, verdict: None })),
            selection: diff.selection(),
        })
    }
}

#[derive(Serialize, Deserialize)]
pub enum Finding {
    Step(Box<Step>),
    /// The commit does not build, for this reason.
    Gap(String),
}

impl Finding {
    fn step(&self) -> Option<&Step> {
        match self {
            Self::Step(step) => Some(step),
            Self::Gap(_) => None,
        }
    }

    pub fn change(&self, metric: Metric) -> Option<i128> {
        self.step()?.change[METRICS.iter().position(|&it| it == metric)?]
    }
}

pub struct Entry {
    pub commit: Commit,
    pub finding: Finding,
}

impl Entry {
    pub fn gap(&self) -> Option<&str> {
        match &self.finding {
            Finding::Gap(reason) => Some(reason),
            Finding::Step(_) => None,
        }
    }

    fn causes(&self) -> &[serde_json::Value] {
        self.finding.step().map_or(&[], |step| &step.causes)
    }

    /// The lines below the commit's figures: its largest causes, and what was not compared.
    fn remarks(&self, top: Option<usize>) -> Vec<String> {
        let (causes, most) = (self.causes(), top.unwrap_or(CAUSES_SHOWN));
        let shown = causes.iter().take(most).filter_map(|cause| Some(cause["sentence"].as_str()?.to_owned()));
        let more = (causes.len() > most).then(|| format!("and {} more (see --top)", causes.len() - most));
        let doubt = self.finding.step().and_then(|step| step.doubt.clone());
        shown.chain(more).chain(doubt).chain(self.gap().map(|why| format!("does not build: {why}"))).collect()
    }
}

/// A commit with the suite's figures at it.
struct Row<'a> {
    entry: &'a Entry,
    figures: Figures,
}

impl Row<'_> {
    /// Each figure as `1,200`, with its change as `+20`. An unknown figure is `?`, and no change is empty.
    fn cells(&self) -> [[String; 2]; METRICS.len()] {
        std::array::from_fn(|at| {
            let change = self.entry.finding.change(METRICS[at]).filter(|&by| by != 0);
            let figure = self.figures[at].and_then(|figure| figure.try_into().ok());
            [figure.map_or_else(|| "?".to_owned(), grouped), change.map(signed).unwrap_or_default()]
        })
    }
}

/// Starts each figure at the first sum that is known, and adds each step's change to it.
fn rows(entries: &[Entry]) -> Vec<Row<'_>> {
    let mut rows = Vec::from_iter(entries.iter().map(|entry| Row { entry, figures: Figures::default() }));
    for at in 0..METRICS.len() {
        let mut level = None;
        for row in &mut rows {
            let known = row.entry.finding.step().and_then(|step| step.before[at].zip(step.change[at]));
            row.figures[at] = known.map(|(before, by)| *level.insert(level.unwrap_or(before) + by));
        }
        // A test that came later can save more than the first commit's whole suite had.
        let lowest = rows.iter().filter_map(|row| row.figures[at]).fold(0, i128::min);
        rows.iter_mut().filter_map(|row| row.figures[at].as_mut()).for_each(|figure| *figure -= lowest);
    }
    rows
}

fn notes(entries: &[Entry]) -> impl Iterator<Item = &str> {
    let selection = entries.iter().find_map(|entry| entry.finding.step()?.selection.as_deref());
    selection.into_iter().chain([HOW_TO_READ])
}

#[derive(Serialize)]
struct Document<'a> {
    /// The commit that the range starts from.
    base: Option<CommitEntry<'a>>,
    commits: Vec<CommitEntry<'a>>,
}

#[derive(Serialize)]
struct CommitEntry<'a> {
    commit: &'a str,
    subject: &'a str,
    calls: Option<i128>,
    bytes: Option<i128>,
    peak_bytes: Option<i128>,
    causes: &'a [serde_json::Value],
    error: Option<&'a str>,
    warning: Option<&'a str>,
}

fn json(rows: &[Row], top: Option<usize>) -> Result<Vec<u8>> {
    let mut commits = rows.iter().map(|&Row { entry, figures: [calls, bytes, peak_bytes] }| CommitEntry {
        commit: &entry.commit.id,
        subject: &entry.commit.subject,
        calls,
        bytes,
        peak_bytes,
        causes: &entry.causes()[..entry.causes().len().min(top.unwrap_or(usize::MAX))],
        error: entry.gap(),
        warning: entry.finding.step().and_then(|step| step.doubt.as_deref()),
    });
    pretty(&Document { base: commits.next(), commits: commits.collect() })
}

/// The first of `entries` is the commit that the range starts from.
pub fn report(entries: &[Entry], format: Format, top: Option<usize>) -> Result<Vec<u8>> {
    let (rows, notes) = (rows(entries), notes(entries));
    match format {
        Format::Text => Ok(text::report(&rows, notes, top).into_bytes()),
        Format::Html => Ok(page::report(&rows, notes, top).into_bytes()),
        Format::Json => json(&rows, top),
    }
}

#[test]
fn figures_follow_the_changes_and_not_the_sums() {
    let calls = |steps: &[Option<(i128, i128)>]| {
        let entry = |step: &Option<(i128, i128)>| {
            let step = step.map(|(before, by)| Step {
                before: [Some(before); 3],
                change: [Some(by); 3],
                causes: Vec::new(),
                doubt: None,
                selection: None,
            });
            let finding = step.map(Box::new).map_or(Finding::Gap(String::new()), Finding::Step);
            Entry { commit: Commit { id: String::new(), subject: String::new() }, finding }
        };
        Vec::from_iter(rows(&Vec::from_iter(steps.iter().map(entry))).iter().map(|row| row.figures[0]))
    };
    // A test of 900 calls comes with the fourth commit.
    let steps = [None, Some((100, 0)), Some((100, 5)), Some((105, 0)), None, Some((1005, -2))];
    assert_eq!(calls(&steps), [None, Some(100), Some(105), Some(105), None, Some(103)]);
    assert_eq!(calls(&[Some((10, 0)), Some((910, -800))]), [Some(800), Some(0)]);
}
