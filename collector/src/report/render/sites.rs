//! Ranked call sites, as text or JSON. The field names are a public contract.

use std::collections::BTreeSet;
use std::fmt::Write;

use anyhow::{Result, ensure};
use serde::Serialize;

use super::Request;
use super::json::{Seconds, pretty, seconds};
use crate::profile::{History, Metric, Quality};
use crate::report::advice::{Advised, idle_bytes};
use crate::report::select::estimates::column_width;
use crate::report::select::growth::{self, Trend};
use crate::report::select::wording::{first_few, plain};
use crate::report::select::{CallSite, Detail, Grouper, Grouping, Ranked, UNKNOWN_TYPE};
use crate::support::text::{counted, grouped, printable};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// For a terminal
    #[default]
    Text,
    /// Each site with every test that reaches it
    Json,
}

#[derive(Serialize)]
struct Document<'a> {
    metric: &'static str,
    #[serde(flatten)]
    quality: Quality,
    sample_bytes: Option<u64>,
    warnings: &'a BTreeSet<String>,
    /// The tests that ran and do not know the metric.
    unknown_tests: Vec<&'a str>,
    /// The moments that `live` and `growth` are read at.
    #[serde(flatten)]
    window: Option<Seconds>,
    sites: Vec<Entry<'a>>,
}

#[derive(Serialize)]
struct Entry<'a> {
    file: Option<&'a str>,
    line: Option<u32>,
    function: Option<&'a str>,
    call: Option<&'a str>,
    /// The largest of `types`.
    #[serde(rename = "type")]
    type_: Option<&'a str>,
    types: Vec<Share<'a>>,
    #[serde(rename = "crate")]
    krate: Option<&'a str>,
    /// Only growth can be negative.
    value: i128,
    #[serde(flatten)]
    over_time: Option<OverTime>,
    /// All of its calls are one-time work, such as the initialiser of a static.
    once: bool,
    estimated: bool,
    /// Under `--sample`, how far `value` may be off.
    margin: Option<u64>,
    advice: Vec<String>,
    tests: Vec<&'a str>,
    regions: Vec<InRegion<'a>>,
}

#[derive(Serialize)]
struct InRegion<'a> {
    name: &'a str,
    value: u64,
}

#[derive(Serialize)]
struct OverTime {
    trend: Option<Trend>,
    live_bytes: u64,
    median_age_seconds: Option<f64>,
    oldest_age_seconds: Option<f64>,
    pinned_bytes: Option<u64>,
    unjoined_stack_bytes: Option<u64>,
    kept_bytes: Option<u64>,
}

impl OverTime {
    fn of(Ranked { series, .. }: &Ranked, history: &History) -> Self {
        let (median, oldest) = growth::ages(series, history).unzip();
        Self {
            trend: growth::trend(series, &history.times),
            live_bytes: series.live(),
            median_age_seconds: median.map(seconds),
            oldest_age_seconds: oldest.map(seconds),
            pinned_bytes: growth::pinned(series, history),
            unjoined_stack_bytes: Some(growth::outside(series).stacks).filter(|&bytes| bytes > 0),
            kept_bytes: Some(growth::outside(series).kept).filter(|&bytes| bytes > 0),
        }
    }
}

#[derive(Serialize)]
struct Share<'a> {
    #[serde(rename = "type")]
    type_: Option<&'a str>,
    value: u64,
}

/// The history that the metric is read from. `None` for a metric that needs none.
fn history<'a>(request: &Request<'a>) -> Option<&'a History> {
    request.history().filter(|_| request.metric.needs_history())
}

/// Advice speaks of one line's blocks, so other groupings have none.
fn advice(ranked: &Ranked, advised: Option<&Advised>, metric: Metric) -> Vec<String> {
    let Some(advised) = advised else { return Vec::new() };
    let fixes = advised.at(&ranked.site.key).iter().map(|advice| plain(&advice.sentence()));
    idle_bytes(&ranked.inspected(), metric).into_iter().chain(fixes).collect()
}

fn entry<'a>(ranked: &'a Ranked, advised: Option<&Advised>, request: &Request) -> Entry<'a> {
    let CallSite { key, function, krate } = &*ranked.site;
    Entry {
        file: key.file.as_deref(),
        line: key.line,
        function: function.as_deref(),
        call: key.call.as_deref(),
        type_: ranked.types.largest(),
        types: ranked.types.shares().into_iter().map(|(type_, value)| Share { type_, value }).collect(),
        krate: krate.as_deref(),
        value: ranked.figure(),
        over_time: history(request).map(|history| OverTime::of(ranked, history)),
        once: !ranked.recurs,
        estimated: ranked.is_estimated,
        margin: ranked.margin(),
        advice: advice(ranked, advised, request.metric),
        tests: ranked.tests.iter().map(|&(label, _)| label).collect(),
        regions: ranked.regions().into_iter().map(|(name, value)| InRegion { name, value }).collect(),
    }
}

/// `a (3), b (2), c (2) and 5 more`, for some parts of a site's figure.
fn heaviest(ranked: &Ranked, parts: &[(&str, u64)]) -> String {
    let about = if ranked.margin().is_some() { "~" } else { "" };
    first_few(parts, |&(name, value)| format!("{} ({about}{})", plain(name), grouped(value)))
}

/// `in regions a (3), b (2)`. `None` for a site that is in no region.
pub(super) fn in_regions(ranked: &Ranked) -> Option<String> {
    match &ranked.regions()[..] {
        [] => None,
        one @ [_] => Some(format!("in region {}", heaviest(ranked, one))),
        several => Some(format!("in regions {}", heaviest(ranked, several))),
    }
}

/// `src/lib.rs:2  demo::boxes > Box::new`.
pub(super) fn name(CallSite { key, function, krate }: &CallSite) -> String {
    let location = key.location().map(|location| location + "  ");
    let name = function.as_deref().or(krate.as_deref()).unwrap_or("(no crate)");
    let call = key.call.as_ref().map(|call| format!(" > {call}"));
    [location, Some(name.to_owned()), call].into_iter().flatten().collect()
}

fn row(ranked: &Ranked, grouping: Grouping, advised: Option<&Advised>, request: &Request) -> String {
    let title = match ranked.types.phrase() {
        _ if grouping == Grouping::Type => ranked.types.largest().unwrap_or(UNKNOWN_TYPE).to_owned(),
        Some(types) => format!("{}; {types}", name(&ranked.site)),
        None => name(&ranked.site),
    };
    let over_time = history(request).map(|history| growth::remarks(&ranked.series, history).join("; "));
    let tests = format!("in {}", heaviest(ranked, &ranked.tests));
    let tests = Some(tests).filter(|_| over_time.is_none() || request.tests.len() > 1);
    let below = over_time
        .into_iter()
        .chain(advice(ranked, advised, request.metric))
        .chain(in_regions(ranked))
        .chain(tests);
    let width = column_width(ranked.margin().is_some());
    let below: String = below.map(|line| format!("{:width$}    {line}\n", "")).collect();
    format!("{:>width$}  {}\n{below}", ranked.text(), printable(&title))
}

pub struct Options<'a> {
    pub grouping: Grouping,
    pub callers_of: Option<(&'a str, u32)>,
    pub format: Format,
}

pub fn report(request: &Request, Options { grouping, callers_of, format }: Options) -> Result<Vec<u8>> {
    let (view, metric) = (&request.view, request.metric);
    let ran = request.ran();
    let mut grouper = Grouper::new(view, grouping);
    grouper.callers_of = callers_of;
    let sites = grouper.rank(ran.iter().copied(), metric);
    if let Some((file, line)) = callers_of {
        ensure!(
            !sites.is_empty(),
            "no stack with any {} passes through {file}:{line}; give a line as `alloc-flame sites` prints it",
            metric.name()
        );
    }
    let shown = &sites[..request.top.map_or(sites.len(), |top| top.min(sites.len()))];
    let unknown_tests: Vec<&str> =
        ran.iter().filter(|it| !metric.is_known(it.coverage)).map(|it| &*it.label).collect();
    let advised = (grouping == Grouping::Line && callers_of.is_none())
        .then(|| super::advice::find(view, ran.iter().copied(), None));
    let recording = &view.profile.recording;
    if format == Format::Json {
        let (quality, warnings, sites) = (
            recording.overall_quality(),
            &request.profile.warnings,
            shown.iter().map(|it| entry(it, advised.as_ref(), request)).collect(),
        );
        let window = history(request).map(Seconds::of);
        return pretty(&Document {
            metric: metric.name(),
            quality,
            sample_bytes: recording.sample_bytes,
            warnings,
            unknown_tests,
            window,
            sites,
        });
    }

    let noun = match grouping {
        _ if view.detail() == Detail::Regions => "region",
        Grouping::Line => "call site",
        Grouping::Function => "function",
        Grouping::Type => "type",
        Grouping::Crate => "crate",
    };
    let calling = callers_of.map(|(file, line)| format!(" calling {}:{line}", printable(file)));
    let mut text = format!(
        "{}{} in {}, ranked by {}{}\n",
        counted(sites.len() as u64, noun),
        calling.unwrap_or_default(),
        counted(ran.iter().filter(|it| it.parent.is_none()).count() as u64, "test"),
        request.ranked_by(),
        if metric == Metric::Peak { " in any one test" } else { "" }
    );
    let unknown = Some(unknown_tests.len() as u64).filter(|&count| count > 0);
    let unknown =
        unknown.map(|count| format!("{} left out: {} unknown", counted(count, "test"), metric.name()));
    for note in request.profile.notes().iter().chain(&unknown).chain(&request.estimate()) {
        let _ = writeln!(text, "note: {}", printable(note));
    }
    text.extend(
        request.overviews().iter().filter(|_| metric.needs_history()).map(|line| format!("{line}\n")),
    );
    text.extend(shown.iter().map(|ranked| row(ranked, grouping, advised.as_ref(), request)));
    if sites.len() > shown.len() {
        let _ = writeln!(text, "and {} more", grouped((sites.len() - shown.len()) as u64));
    }
    Ok(text.into_bytes())
}
