//! A test's live bytes over wall-clock time, as the page's data.

use std::cmp::Reverse;

use super::data::{History, Track};
use crate::profile::Metric;
use crate::report::select::estimates::{margin_text, with_doubt};
use crate::report::select::wording::plain;
use crate::report::select::{Grouper, Grouping, Ranked, SelectedTest, View, growth};
use crate::support::text::time;

/// The page has colours for this many call sites.
const MOST_TRACKS: usize = 6;
/// At most this many of the tracks are chosen for their growth. The others are chosen for their size.
const MOST_GROWING: usize = 3;

fn highest(site: &Ranked) -> u64 {
    site.series.points.iter().map(|(_, point)| point.live).max().unwrap_or(0)
}

pub fn of_test(view: &View, test: &SelectedTest) -> Option<History> {
    let history = test.history.as_ref().filter(|_| Metric::Live.is_known(test.coverage))?;
    let mut sites = Grouper::new(view, Grouping::Line).rank([test], Metric::Growth);
    // Steadily growing sites are picked first, since a slow leak is small beside a cache.
    let is_leak = |site: &Ranked| growth::trend(&site.series, &history.times) == Some(growth::Trend::Growth);
    let mut shown: Vec<Ranked> = sites.extract_if(.., |site| is_leak(site)).take(MOST_GROWING).collect();
    sites.sort_by_cached_key(|site| Reverse(highest(site)));
    shown.extend(sites.into_iter().filter(|site| highest(site) > 0).take(MOST_TRACKS - shown.len()));

    let track = |ranked: &Ranked| {
        let Ranked { site, series, types, .. } = ranked;
        let line = site.key.line.and(site.key.location());
        Track {
            location: plain(line.as_deref().or(site.function.as_deref()).unwrap_or_default()),
            types: types.phrase().as_deref().map(plain),
            rate: with_doubt(ranked.bare_text(), ranked.is_estimated, None, Metric::Growth),
            margin: ranked.margin().map(|margin| margin_text(margin, Metric::Growth)),
            remarks: growth::remarks(series, history),
            live: history.times.iter().map(|&at| series.at(at).live).collect(),
        }
    };
    Some(History {
        overview: growth::overview(test),
        times: history.times.iter().map(|&at| (at, time(at))).collect(),
        window: (history.window.from, history.window.to),
        when: growth::when(history, Metric::Growth),
        live: history.times.iter().map(|&at| test.live_at(at)).collect(),
        resident: history.resident.iter().map(|resident| resident.map(|it| it.total)).collect(),
        tracks: shown.iter().map(track).collect(),
    })
}
