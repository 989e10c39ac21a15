//! Ranked call sites as JSON. The field names are a public contract.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::Serialize;

use super::{advice, history};
use crate::profile::{History, LIFETIME_BUCKETS, Quality};
use crate::report::advice::Advised;
use crate::report::render::Request;
use crate::report::render::json::{Seconds, pretty, seconds};
use crate::report::select::growth::{self, Trend};
use crate::report::select::{CallSite, Details, Ranked, Ranking};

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
    /// The figure of all selected calls, shown or not.
    total: Option<i128>,
    dominant_tests: Vec<&'a str>,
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
    share: Option<f64>,
    mean_share: Option<f64>,
    blocks: Option<u64>,
    sizes: Option<Sizes>,
    lifetimes: Option<[u64; LIFETIME_BUCKETS]>,
    leaked_blocks: Option<u64>,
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

#[derive(Serialize)]
struct Sizes {
    min: u64,
    max: u64,
    mean: Option<u64>,
}

fn entry<'a>(
    ranked: &'a Ranked,
    ranking: &Ranking,
    advised: Option<&Advised>,
    request: &Request,
) -> Entry<'a> {
    let CallSite { key, function, krate } = &*ranked.site;
    let details = ranked.details();
    let sizes = |it: &Details| it.sizes.map(|(min, max)| Sizes { min, max, mean: it.mean_bytes() });
    Entry {
        file: key.file.as_deref(),
        line: key.line,
        function: function.as_deref(),
        call: key.call.as_deref(),
        type_: ranked.types.largest(),
        types: ranked.types.shares().into_iter().map(|(type_, value)| Share { type_, value }).collect(),
        krate: krate.as_deref(),
        value: ranked.figure(),
        share: ranking.share(ranked),
        mean_share: ranking.mean_share(ranked),
        blocks: details.map(|it| it.blocks),
        sizes: details.and_then(sizes),
        lifetimes: details.and_then(|it| it.lifetimes),
        leaked_blocks: details.filter(|it| it.lifetimes.is_some()).map(|it| it.leaked_blocks),
        over_time: history(request).map(|history| OverTime::of(ranked, history)),
        once: !ranked.recurs,
        estimated: ranked.is_estimated,
        margin: ranked.margin(),
        advice: advice(ranked, advised, request.metric),
        tests: ranked.tests.iter().map(|&(label, _)| label).collect(),
        regions: ranked.regions().into_iter().map(|(name, value)| InRegion { name, value }).collect(),
    }
}

pub fn document(
    request: &Request,
    ranking: &Ranking,
    shown: &[Ranked],
    advised: Option<&Advised>,
    unknown_tests: Vec<&str>,
) -> Result<Vec<u8>> {
    let recording = &request.view.profile.recording;
    let is_known = unknown_tests.len() < request.ran().len();
    pretty(&Document {
        metric: request.metric.name(),
        quality: recording.overall_quality(),
        sample_bytes: recording.sample_bytes,
        warnings: &request.profile.warnings,
        unknown_tests,
        window: history(request).map(Seconds::of),
        total: is_known.then(|| ranking.total.as_ref().map_or(0, Ranked::figure)),
        dominant_tests: ranking.dominant_tests().unwrap_or_default().0,
        sites: shown.iter().map(|it| entry(it, ranking, advised, request)).collect(),
    })
}
