//! Each test's totals as JSON. The field names are a public contract.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use clap::ValueEnum;
use rustc_hash::FxHashSet;
use serde::Serialize;

use super::{Request, errors};
use crate::profile::{
    History, Hook, Metric, Quality, Resident, Runs, Scope, Source, Status, Test, TestKey, Totals,
};
use crate::report::select::{SelectedProfile, SelectedTest};

#[derive(Serialize)]
struct Figures {
    calls: Option<u64>,
    #[serde(flatten)]
    totals: Totals,
    mapped_bytes: Option<u64>,
    lag_bytes: Option<u64>,
    drag_bytes: Option<u64>,
    void_bytes: Option<u64>,
    live_bytes: Option<u64>,
    growth_bytes_per_second: Option<i64>,
    estimated: bool,
    estimated_metrics: Vec<&'static str>,
    /// Under `--sample`, how far each metric may be off.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    margins: BTreeMap<&'static str, u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    runs: Option<Runs>,
}

impl Figures {
    fn of(test: &Test) -> Self {
        let estimated = Metric::value_variants().iter().filter(|&&metric| test.is_estimated(metric));
        let estimated_metrics: Vec<_> = estimated.map(|metric| metric.name()).collect();
        Self {
            calls: test.value(Metric::Calls),
            totals: test.totals(),
            mapped_bytes: test.mapped_bytes(),
            lag_bytes: test.value(Metric::Lag),
            drag_bytes: test.value(Metric::Drag),
            void_bytes: test.value(Metric::Void),
            live_bytes: test.value(Metric::Live),
            growth_bytes_per_second: test.rate(),
            estimated: !estimated_metrics.is_empty(),
            estimated_metrics,
            margins: Metric::value_variants()
                .iter()
                .filter_map(|&it| Some((it.name(), test.margin(it)?)))
                .collect(),
            runs: test.runs.clone(),
        }
    }
}

pub fn seconds(millis: u64) -> f64 {
    millis as f64 / 1000.0
}

/// The window of a history.
#[derive(Serialize)]
pub struct Seconds {
    from_seconds: f64,
    to_seconds: f64,
}

impl Seconds {
    pub fn of(History { window, .. }: &History) -> Self {
        Self { from_seconds: seconds(window.from), to_seconds: seconds(window.to) }
    }
}

#[derive(Serialize)]
struct Moment {
    seconds: f64,
    live_bytes: u64,
    resident: Option<Resident>,
}

#[derive(Serialize)]
struct OverTime {
    #[serde(flatten)]
    window: Seconds,
    moments: Vec<Moment>,
}

impl OverTime {
    fn of(test: &Test) -> Option<Self> {
        let history = test.history.as_ref()?;
        let moment =
            |(&time, &resident)| Moment { seconds: seconds(time), live_bytes: test.live_at(time), resident };
        let moments = history.times.iter().zip(&history.resident).map(moment).collect();
        Some(Self { window: Seconds::of(history), moments })
    }
}

/// A test as `render` and `diff` print it.
#[derive(Serialize)]
pub struct Entry<'a> {
    #[serde(flatten)]
    key: Cow<'a, TestKey>,
    status: Option<Status>,
    flaky: bool,
    scope: Scope,
    #[serde(flatten)]
    figures: Figures,
    library: Figures,
    #[serde(flatten)]
    quality: Quality,
    /// It is that of the whole process, in any scope.
    unexplained_bytes: Option<u64>,
    hook: Option<Hook>,
    notes: Vec<&'a str>,
    errors: Option<Vec<errors::Entry>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    history: Option<OverTime>,
    children: Vec<Entry<'a>>,
}

/// The key that JSON shows for an entry. A spawned binary has the key that `collect` would give it.
pub fn key(test: &Test) -> Cow<'_, TestKey> {
    let of_program =
        |name: &str| TestKey { binary: Some(name.into()), name: name.into(), ..TestKey::default() };
    test.program().map_or(Cow::Borrowed(&test.key), |name| Cow::Owned(of_program(name)))
}

impl<'a> Entry<'a> {
    pub fn new(test: &'a SelectedTest, profile: &'a SelectedProfile) -> Self {
        Self {
            key: key(test),
            status: test.status,
            flaky: test.flaky,
            scope: test.scope(),
            figures: Figures::of(test),
            library: Figures::of(&test.in_scope(Scope::Library)),
            quality: test.quality,
            unexplained_bytes: test.unexplained.map(|unexplained| unexplained.bytes),
            hook: test.hook,
            notes: test.notes.iter().map(|note| note.text.as_str()).collect(),
            errors: errors::json(test, profile.stored),
            history: OverTime::of(test),
            children: profile.children(test).map(|child| Self::new(child, profile)).collect(),
        }
    }
}

#[derive(Serialize)]
struct Document<'a> {
    #[serde(flatten)]
    quality: Quality,
    source: Source,
    sample_bytes: Option<u64>,
    probes: &'a BTreeSet<String>,
    warnings: &'a BTreeSet<String>,
    tests: Vec<Entry<'a>>,
}

pub fn pretty(value: &impl Serialize) -> Result<Vec<u8>> {
    let mut bytes = serde_json::to_vec_pretty(value)?;
    bytes.push(b'\n');
    Ok(bytes)
}

pub(super) fn report(request: &Request) -> Result<Vec<u8>> {
    let (profile, recording) = (request.profile, &request.profile.stored.recording);
    let asked: FxHashSet<&TestKey> = request.tests.iter().map(|test| &test.key).collect();
    let tests = request.tests.iter().filter(|test| test.parent.is_none() || !asked.contains(&test.owner()));
    pretty(&Document {
        quality: recording.overall_quality(),
        source: recording.source,
        sample_bytes: recording.sample_bytes,
        probes: &recording.probes,
        warnings: &profile.warnings,
        tests: tests.map(|test| Entry::new(test, profile)).collect(),
    })
}
