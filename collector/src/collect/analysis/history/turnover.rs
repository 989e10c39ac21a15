//! Lets the kernel's figures overrule growth that a sampled attach only seems to show.
//!
//! Under `--pid --sample` the frees of older blocks are not seen, so a full cache seems to grow as it turns over.
//! The same goes for an allocator that cannot tell the sizes of its blocks.
//! But live bytes cannot rise by much more than the process does. What they rise by beyond that has replaced
//! older blocks. A site that frees its own blocks is taken for the cache before one that never has.

use super::kept::share;
use super::residence::Residence;
use crate::profile::{Metric, Point, Site};

const LEAST_EXCESS_BYTES: u64 = 1 << 20;

/// `start` is the process's memory at the attach, and `moments` has each later time with its memory then.
pub fn overrule(mut sites: Vec<&mut Site>, start: Residence, moments: &[(u64, Option<Residence>)]) {
    // Blocks that are never written take no resident memory, but they do take address space.
    let rise = |now: Residence| {
        let resident = now.resident.private().saturating_sub(start.resident.private());
        resident.max(now.data_bytes.saturating_sub(start.data_bytes))
    };
    let excess = |now: Residence| now.resident.live.saturating_sub(rise(now));
    let Some(last) = moments.iter().rev().find_map(|&(_, residence)| residence) else { return };
    let by_chance = sites.iter().filter_map(|site| Metric::Leaked.uncertainty(site)).reduce(|a, b| a.and(b));
    // A slow leak can also fill memory that the allocator already had, so a small excess proves nothing.
    if excess(last) <= by_chance.map_or(0, |it| it.margin()).max(rise(last)).max(LEAST_EXCESS_BYTES) {
        return;
    }

    let mut points = vec![Vec::new(); sites.len()];
    for &(time, residence) in moments {
        let point = |site: &Site| site.series.as_ref().map(|series| series.at(time)).unwrap_or_default();
        let mut left = residence.map_or(0, excess);
        for frees_its_own in [true, false] {
            let is_in_turn = |site: &Site| (site.frees > 0) == frees_its_own;
            let live = sites
                .iter()
                .filter(|it| is_in_turn(it))
                .map(|it| point(it).live)
                .fold(0, u64::saturating_add);
            for (site, points) in sites.iter().zip(&mut points).filter(|(site, _)| is_in_turn(site)) {
                points.push((time, Point { replaced: share(point(site).live, left, live), ..point(site) }));
            }
            left = left.saturating_sub(live);
        }
    }
    for (series, points) in
        sites.iter_mut().zip(points).filter_map(|(it, all)| Some((it.series.as_mut()?, all)))
    {
        series.points = points;
    }
}
