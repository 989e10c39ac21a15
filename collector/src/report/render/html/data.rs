//! What the page's scripts read. This is not a public format.
//!
//! `web-checks/declare-types.js` translates these types, so that the scripts are checked against them.

use serde::Serialize;
use smallvec::SmallVec;

use super::findings::{AdviceList, Budgets, Finding, SourceLine};
use super::flags::Flag;
use super::rows::{Listing, RowTables};
use crate::profile::{Metric, Origin, Scope, Timeline};
use crate::report::select::SelectedTest;
use crate::report::select::unknown::why_unknown;
use crate::support::tree::Tree;

/// One figure per metric of the report; `None` where it is unknown. Only growth and changes can be negative.
pub type Figures<T = i128> = Vec<Option<T>>;

/// A figure for each metric of the page. Those of an ordinary profile need no allocation.
pub type PerMetric = SmallVec<[u64; 6]>;

/// A stack and its figure for each metric. In a comparison, the base's figures follow the head's.
pub type StackFigures = (u32, PerMetric);

/// Name, `file:line` and origin.
pub type Frame = (String, Option<String>, Origin);

#[derive(Default, Serialize)]
pub struct PageData<'a> {
    pub title: String,
    pub headline: String,
    pub findings: Vec<Finding>,
    #[serde(flatten)]
    pub advice: AdviceList,
    pub budgets: Option<Budgets>,
    /// How the profile was recorded.
    pub about: Vec<String>,
    pub warnings: Vec<String>,
    pub errors: Vec<HeapError>,
    pub is_diff: bool,
    /// Whether a query has left out some of the tests' calls.
    pub is_narrowed: bool,
    /// Whether `peak` is only a share of the tests' peaks: for all calls, and then for the library's.
    pub shares_peak: Vec<bool>,
    /// Says how many call sites were summed in one row, if any were.
    pub joined_sites: Option<String>,
    pub metrics: Vec<MetricInfo>,
    /// The index of the metric to open on.
    pub metric: usize,
    /// The scope to open on.
    pub scope: Scope,
    #[serde(flatten)]
    pub graphs: Graphs<'a>,
    #[serde(flatten)]
    pub rows: RowTables,
    /// The first page's lists for all calls, then for the library's. A page of one test has none.
    pub suite: Vec<Listing>,
    /// The ranking of all tests by call, for the same scopes and for each metric. A large profile lacks some.
    pub calls: Vec<Vec<Option<u32>>>,
}

/// The tests, with the stacks of their flamegraphs.
#[derive(Default, Serialize)]
pub struct Graphs<'a> {
    pub tests: Vec<Test<'a>>,
    pub frames: Vec<Frame>,
    /// Whether the frames' lines were left out to keep the page small.
    pub lacks_frame_lines: bool,
    /// The call tree, serialized as pairs of caller and frame. Entry `n` is stack `n + 1`, and stack 0 is empty.
    pub stacks: Tree<1>,
}

#[derive(Serialize)]
pub struct HeapError {
    pub sentence: String,
    /// The tests that have it. There are none on a test's own page.
    pub tests: Vec<String>,
    pub stacks: Vec<ErrorStack>,
}

#[derive(Serialize)]
pub struct ErrorStack {
    pub heading: String,
    /// The line that the heading names.
    pub spot: Option<SourceLine>,
    pub frames: Vec<String>,
}

#[derive(Serialize)]
pub struct MetricInfo {
    pub name: &'static str,
    pub meaning: String,
    /// What follows a figure of 1, and any other figure.
    pub units: [String; 2],
    pub is_bytes: bool,
    pub needs_history: bool,
    /// Why some of the metric's figures are estimates, if any are.
    pub estimate: Option<String>,
}

#[derive(Serialize)]
pub struct Test<'a> {
    pub label: String,
    pub target: String,
    /// A test and the binaries that it spawned share this number, and count as one test. The entry for one-time
    /// work has none.
    pub owner: Option<u32>,
    pub flags: Vec<Flag>,
    /// Each caveat's phrase, and whether one of `flags` already says as much.
    pub caveats: Vec<(String, bool)>,
    pub notes: Vec<String>,
    pub errors: Vec<HeapError>,
    /// The part of the peak of all its calls that is mapped, if mappings were recorded.
    pub mapped: Option<u64>,
    /// The resident bytes that the recording does not explain, if it was checked against the kernel.
    pub unexplained: Option<u64>,
    pub timeline: Option<TimelineData<'a>>,
    #[serde(flatten)]
    pub selected: InScope,
    /// The library's calls, on a page that can switch between the scopes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub library: Option<InScope>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub scans: Vec<Scan>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub history: Option<History>,
    /// Whether some stacks were joined to keep the page small.
    pub has_joined_stacks: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub comparison: Option<Comparison<'a>>,
}

impl Test<'_> {
    pub fn stack_lists(&self) -> impl Iterator<Item = &Vec<StackFigures>> {
        let in_scopes = self.library.iter().chain([&self.selected]).map(|scope| &scope.stacks);
        in_scopes.chain(self.comparison.iter().map(|comparison| &comparison.stacks))
    }
}

/// A test's live bytes over all its calls, whatever its scope.
#[derive(Serialize)]
pub struct TimelineData<'a> {
    #[serde(flatten)]
    timeline: &'a Timeline,
    leaked: u64,
}

impl<'a> TimelineData<'a> {
    pub fn of(test: &'a SelectedTest) -> Option<Self> {
        let whole = test.all_calls();
        Some(Self { timeline: whole.timeline.as_ref()?, leaked: whole.value(Metric::Leaked)? })
    }
}

/// The part of a test's data that depends on the scope.
#[derive(Serialize)]
pub struct InScope {
    pub totals: Figures,
    /// The index of each metric whose total is unknown, with the reason.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unknown: Vec<(usize, String)>,
    /// Whether each total is an estimate.
    pub estimated: Vec<bool>,
    /// How far each total may be off. `None` unless the test is sampled.
    margins: Option<Figures<u64>>,
    /// On a page with both scopes, the library's stacks are stored only under that scope.
    pub stacks: Vec<StackFigures>,
    pub listing: Listing,
}

/// A test's totals. Unlike a width in a graph, the total for growth is net and can be negative.
pub fn totals(metrics: &[Metric], test: &SelectedTest) -> Figures {
    let total = |metric| match test.value(metric)? {
        _ if metric == Metric::Growth => test.rate().map(i128::from),
        value => Some(value.into()),
    };
    metrics.iter().copied().map(total).collect()
}

impl InScope {
    /// Leaves the stacks to be added later.
    pub fn new(metrics: &[Metric], test: &SelectedTest, listing: Listing) -> Self {
        let margins = Vec::from_iter(metrics.iter().map(|&metric| test.margin(metric)));
        let unknown = metrics.iter().enumerate().filter(|&(_, &metric)| test.value(metric).is_none());
        Self {
            totals: totals(metrics, test),
            unknown: unknown.map(|(at, &metric)| (at, why_unknown(test, metric))).collect(),
            estimated: metrics.iter().map(|&metric| test.is_estimated(metric)).collect(),
            margins: margins.iter().any(Option::is_some).then_some(margins),
            stacks: Vec::new(),
            listing,
        }
    }
}

#[derive(Serialize)]
pub struct Scan {
    /// The words that follow "at".
    pub moment: String,
    /// What the switch between scans and the page's address call it.
    pub label: String,
    pub is_peak: bool,
    pub bytes: u64,
    pub mismatch: Option<String>,
    pub hint: Option<&'static str>,
    pub holders: Vec<Holder>,
    /// How many holders are not listed, and their bytes.
    pub rest: (usize, u64),
}

#[derive(Serialize)]
pub struct Holder {
    pub root: String,
    pub is_lost: bool,
    /// Each step's type, and where it was allocated.
    pub path: Vec<(String, Option<String>)>,
    pub bytes: u64,
    pub blocks: Option<String>,
}

/// A test's memory over time. `live`, `resident` and each track have one item for each of `times`.
#[derive(Serialize)]
pub struct History {
    pub overview: Option<String>,
    /// Each moment in milliseconds, and as text.
    pub times: Vec<(u64, String)>,
    /// The times between which growth is read. `when` says the same in words.
    pub window: (u64, u64),
    pub when: Option<String>,
    pub live: Vec<u64>,
    pub resident: Vec<Option<u64>>,
    pub tracks: Vec<Track>,
}

/// One call site's part of a [`History`].
#[derive(Serialize)]
pub struct Track {
    pub location: String,
    pub types: Option<String>,
    pub rate: String,
    pub margin: Option<String>,
    pub remarks: Vec<String>,
    pub live: Vec<u64>,
}

#[derive(Serialize)]
pub struct Comparison<'a> {
    pub change: Flag,
    pub remarks: Vec<String>,
    /// The lowest and highest figure over the runs of the base, then of the head.
    pub ranges: Figures<[u64; 4]>,
    /// The change in each metric that the test's own variation cannot explain.
    pub delta: Figures,
    pub causes: Listing,
    /// This is empty unless the test changed.
    pub stacks: Vec<StackFigures>,
    pub base_timeline: Option<TimelineData<'a>>,
}
