//! The part of a failure message that ranks call sites.

use std::collections::BTreeMap;

use super::numbers::count;
use super::symbols::{Place, Symbols};
use crate::Report;
use crate::hook::HAS_STACKS;
use crate::measure::blocks::Site;

const SHOWN_SITES: usize = 5;

#[derive(Clone, Copy, PartialEq)]
pub enum Figure {
    Calls,
    Bytes,
    Peak,
    Retained,
    Frees,
}

impl Figure {
    pub fn of_report(self, report: &Report) -> usize {
        let Report { bytes_allocated, peak_bytes, retained_bytes, deallocations, .. } = *report;
        [report.calls(), bytes_allocated, peak_bytes, retained_bytes, deallocations][self as usize]
    }

    fn of_site(self, site: &Site) -> usize {
        [site.calls, site.bytes, site.bytes_at_peak, site.live_bytes, site.frees][self as usize]
    }
}

/// The sites that add most to `figure` in `report`, or to its rise since `earlier`.
pub fn describe(
    figure: Figure,
    earlier: Option<&Report>,
    report: &Report,
    amount: impl Fn(usize) -> String,
) -> String {
    if !HAS_STACKS {
        return "note: call sites are not recorded on this platform, only in builds on and for Linux on \
                x86-64 and AArch64"
            .to_owned();
    }
    if !cfg!(feature = "symbolize") {
        return "note: to see call sites, turn on the `symbolize` feature of probe-alloc".to_owned();
    }
    // Stacks that differ only in frames that are not shown become one site.
    let (mut symbols, mut by_place, mut unplaced) = (Symbols::default(), BTreeMap::new(), 0);
    for (sign, report) in earlier.map(|earlier| (-1, earlier)).into_iter().chain([(1, report)]) {
        unplaced += sign * figure.of_report(report) as i128;
        for site in report.sites.iter().filter(|site| figure.of_site(site) > 0) {
            let share = sign * figure.of_site(site) as i128;
            *by_place.entry(symbols.place(&site.frames)).or_insert(0) += share;
            unplaced -= share;
        }
    }
    let mut ranked: Vec<(Place, i128)> = by_place.into_iter().filter(|(_, share)| *share > 0).collect();
    ranked.sort_by_key(|(_, share)| -share);
    let (shown, others) = ranked.split_at(ranked.len().min(SHOWN_SITES));

    let mut lines = vec!["top call sites:".to_owned()];
    for (place, share) in shown {
        let mut frames = place.frames.iter();
        let first = frames.next().map_or("an unknown place", String::as_str);
        lines.push(format!("  {} at {first}", amount(*share as usize)));
        lines.extend(frames.map(|frame| format!("      called from {frame}")));
    }
    if !others.is_empty() {
        let rest: i128 = others.iter().map(|(_, share)| share).sum();
        lines.push(format!("  {} at {}", amount(rest as usize), count(others.len(), "other site")));
    }
    if unplaced > 0 {
        lines.push(format!("  {} on stacks too deep or too many to record", amount(unplaced as usize)));
    }
    let mut notes: Vec<_> = shown.iter().filter_map(|(place, _)| place.note).collect();
    notes.sort_unstable();
    notes.dedup();
    lines.extend(notes.iter().map(|note| format!("note: {note}")));
    lines.join("\n")
}
