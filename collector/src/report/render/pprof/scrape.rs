//! The export for a scraper, which subtracts one profile from the next, sample by sample.

use std::collections::BTreeMap;
use std::time::SystemTime;

use anyhow::Result;

use crate::profile::{Metric, Profile, Site, Test, TestKey};
use crate::report::render::Request;
use crate::report::select::{Detail, SelectedProfile, View};

/// The running program's profile, in which no two samples have the same frames and labels. A scraper keeps a series for
/// each label, so all processes of one executable share theirs.
pub fn scrape(profile: &Profile, metric: Metric) -> Result<Vec<u8>> {
    let (view, mut joined) = (View::new(profile, Detail::Trimmed), profile.clone());
    let mut programs: BTreeMap<TestKey, (Test, BTreeMap<Vec<u64>, Site>)> = BTreeMap::new();
    for mut test in std::mem::take(&mut joined.tests) {
        let sites = std::mem::take(test.sites.to_mut());
        if let Some(binary) =
            test.key.binary.as_ref().filter(|_| test.role.is_process() && test.coverage.calls)
        {
            test.key.name = binary.clone();
        }
        let has_history = test.coverage.history;
        let (_, by_frames) = programs.entry(test.key.clone()).or_insert((test, BTreeMap::new()));
        for mut site in sites {
            let series = site.series.take().unwrap_or_default();
            // A block that has replaced an older one is no leak, but is in use.
            (site.leaked, site.leaked_blocks) =
                (site.leaked + series.replaced, site.leaked_blocks + series.replaced_blocks);
            // What an ended process did not free is no longer in use.
            if has_history && series.live() == 0 {
                (site.leaked, site.leaked_blocks) = (0, 0);
            }
            let frames = view.frame_ids(site.stack).into_iter().map(|id| super::address(&view, id));
            by_frames.entry(frames.collect()).and_modify(|sum| sum.absorb(&site)).or_insert(site);
        }
    }
    let with_sites =
        |(test, sites): (Test, BTreeMap<_, Site>)| Test { sites: sites.into_values().collect(), ..test };
    joined.tests = programs.into_values().map(with_sites).collect();
    let now = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_nanos() as i64);
    super::export(&Request::new(&SelectedProfile::whole(&joined), metric, Detail::Trimmed), now)
}
