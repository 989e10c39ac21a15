//! Keeps a page small enough to open, by joining its lightest stacks and call sites.
//!
//! Nothing is dropped: what is joined keeps its figures under a name that says so, and totals stay exact.

mod sites;
mod stacks;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::io::{self, Write};

use serde::Serialize;

use super::data::{PageData, Test};
use super::holders::MOST_HOLDERS;
use crate::support::text::counted;
use sites::{JOINED_SITES, join_sites};
use stacks::{join_stacks, merge_frames_by_name};

/// For the stacks, and again for the call sites. Holders get a quarter as much.
const PART_BYTES: usize = 4_000_000;
/// About the least that a stack takes on the page for each of its own frames, and a call site in all.
const FRAME_BYTES: usize = 10;
const PLACE_BYTES: usize = 200;
/// Below this many frames or call sites, the size comes from the number of tests, and joining more is no help.
const FEWEST: usize = 1000;
/// Each takes up to 12 kB.
const MOST_HISTORIES: usize = 50;

pub fn to_fit(report: &mut PageData) {
    shrink(report, PART_BYTES);
}

fn shrink(report: &mut PageData, part_bytes: usize) {
    if !stacks_fit(report, part_bytes) {
        merge_frames_by_name(report);
        let mut max_frames = (part_bytes / FRAME_BYTES).min(report.stacks.0.count());
        while !stacks_fit(report, part_bytes) && max_frames >= FEWEST {
            max_frames = max_frames * 2 / 3;
            join_stacks(report, max_frames);
        }
    }
    drop_small_histories(report);
    let mut max_holders = MOST_HOLDERS;
    while max_holders > 1 && !fits(&Vec::from_iter(report.tests.iter().map(|it| &it.scans)), part_bytes / 4) {
        max_holders /= 2;
        report.tests.iter_mut().flat_map(|test| &mut test.scans).for_each(|it| it.keep_largest(max_holders));
    }
    let all_places = report.places.len();
    let mut max_places = (part_bytes / PLACE_BYTES).min(all_places);
    let mut joined = None;
    while !sites_fit(report, part_bytes) && max_places >= FEWEST {
        max_places = max_places * 2 / 3;
        joined = Some(join_sites(report, max_places, joined));
    }
    let left_out = (all_places + 1).saturating_sub(report.places.len());
    if joined.is_some() && left_out > 0 {
        report.warnings.push(format!(
            "to keep this page small, {} are summed under {JOINED_SITES}; they are not zero",
            counted(left_out as u64, "call site")
        ));
    }
}

fn drop_small_histories(report: &mut PageData) {
    let mut tests: Vec<_> = report.tests.iter_mut().filter(|test| test.history.is_some()).collect();
    tests
        .sort_by_cached_key(|test| Reverse(test.history.iter().flat_map(|it| it.live.iter().copied()).max()));
    for test in tests.into_iter().skip(MOST_HISTORIES) {
        test.history = None;
        test.notes.push(
            "To keep this page small, its memory over time is left out; `render --test` has it.".into(),
        );
    }
}

/// Takes this many bytes, and fails at the next.
struct Room(usize);

impl Write for Room {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // The page spells `<` with six characters.
        let length = bytes.len() + 5 * bytes.iter().filter(|&&byte| byte == b'<').count();
        self.0 = self.0.checked_sub(length).ok_or(io::ErrorKind::StorageFull)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn fits(part: &impl Serialize, bytes: usize) -> bool {
    serde_json::to_writer(Room(bytes), part).is_ok()
}

fn stacks_fit(report: &PageData, bytes: usize) -> bool {
    let stacks = report
        .tests
        .iter()
        .map(|test| (&test.stacks, &test.library, test.comparison.as_ref().map(|it| &it.stacks)));
    fits(&(&report.frames, &report.stacks, stacks.collect::<Vec<_>>()), bytes)
}

fn sites_fit(report: &PageData, bytes: usize) -> bool {
    let lines: Vec<_> = report.tests.iter().map(|test| &test.lines).collect();
    fits(&(&report.places, &report.sources, &report.base_sources, lines), bytes)
}

/// The largest share that `figures` have in any of `totals`. By this, a small test counts as much as a large one.
fn share(figures: impl Iterator<Item = u64>, totals: &[f32]) -> f32 {
    figures.zip(totals).map(|(figure, total)| figure as f32 / total.max(1.0)).fold(0.0, f32::max)
}

fn totals(test: &Test) -> Vec<f32> {
    test.totals.iter().map(|total| total.unwrap_or(0).abs() as f32).collect()
}
