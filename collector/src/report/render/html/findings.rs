//! The sentences of the first screen.

use serde::Serialize;

use crate::profile::{Frame, Profile, Scope};
use crate::support::text::printable;

/// A line of source.
#[derive(Serialize)]
pub struct SourceLine {
    pub location: String,
    source: Option<String>,
}

impl SourceLine {
    pub fn new(profile: &Profile, file: &str, line: u32) -> Self {
        let source = profile.excerpts.get(file).and_then(|lines| lines.get(&line));
        Self {
            location: printable(&format!("{file}:{line}")).into_owned(),
            source: source.map(|source| printable(source.trim()).into_owned()),
        }
    }

    pub fn of_frame(profile: &Profile, frame: &Frame) -> Option<Self> {
        Some(Self::new(profile, frame.file.as_deref()?, frame.line?))
    }
}

/// A sentence with its line, and the view that it links to.
#[derive(Default, Serialize)]
pub struct Finding {
    pub sentence: String,
    /// Whether the finding is a defect, as opposed to a cost.
    pub is_fault: bool,
    pub spot: Option<SourceLine>,
    pub test: Option<String>,
    pub metric: Option<&'static str>,
    pub scope: Scope,
}

/// One piece of advice for the whole suite. The finding says what is avoidable, and links to its heaviest test.
#[derive(Serialize)]
pub struct Advice {
    pub finding: Finding,
    /// No other fix for its call site saves more.
    pub is_best: bool,
    pub kind: &'static str,
    /// The fix, and the evidence for it.
    pub fix: String,
    pub evidence: String,
    pub saves: String,
    /// The function that the line calls. With the finding's line, it tells the call site.
    pub call: Option<String>,
}

#[derive(Serialize)]
pub struct Budgets {
    pub summary: String,
    /// A key of `OUTCOMES` in `page/findings.js`, which has the words for it.
    pub outcome: &'static str,
    /// The tests that are over their budget, then those that could not be judged.
    pub findings: Vec<Finding>,
}

/// What a diff's page says in words.
#[derive(Default)]
pub struct Review {
    pub headline: String,
    pub findings: Vec<Finding>,
    pub warnings: Vec<String>,
    pub budgets: Option<Budgets>,
    /// The remarks on each of the diff's tests, in the same order.
    pub remarks: Vec<Vec<String>>,
}

#[derive(Default, Serialize)]
pub struct AdviceList {
    /// The largest saving comes first.
    pub advice: Vec<Advice>,
    /// What all of the advice saves.
    pub savings: String,
    /// The best of it, as text for the terminal.
    #[serde(skip)]
    pub summary: String,
}
