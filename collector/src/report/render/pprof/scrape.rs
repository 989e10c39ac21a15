//! The export for a scraper, which subtracts one profile from the next, sample by sample.

use std::collections::BTreeMap;
use std::time::SystemTime;

use anyhow::Result;

use crate::profile::{Metric, Profile, Site};
use crate::report::render::Request;
use crate::report::select::{Detail, SelectedProfile, View};

/// The running program's profile, in which no two samples have the same frames and labels.
pub fn scrape(profile: &Profile, metric: Metric) -> Result<Vec<u8>> {
    let (view, mut joined) = (View::new(profile, Detail::Trimmed), profile.clone());
    for test in &mut joined.tests {
        let mut by_frames: BTreeMap<Vec<u64>, Site> = BTreeMap::new();
        for mut site in std::mem::take(test.sites.to_mut()) {
            let series = site.series.take().unwrap_or_default();
            // A block that has replaced an older one is no leak, but is in use.
            (site.leaked, site.leaked_blocks) =
                (site.leaked + series.replaced, site.leaked_blocks + series.replaced_blocks);
            // What an ended process did not free is no longer in use.
            if test.coverage.history && series.live() == 0 {
                (site.leaked, site.leaked_blocks) = (0, 0);
            }
            let frames = view.frame_ids(site.stack).into_iter().map(|id| super::address(&view, id));
            by_frames.entry(frames.collect()).and_modify(|sum| sum.absorb(&site)).or_insert(site);
        }
        test.sites = by_frames.into_values().collect();
    }
    let now = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_nanos() as i64);
    super::export(&Request::new(&SelectedProfile::whole(&joined), metric, Detail::Trimmed), now)
}
