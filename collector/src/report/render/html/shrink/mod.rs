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

use super::data::{Graphs, Test};
use super::holders::MOST_HOLDERS;
use super::stacks::StackTables;
pub use sites::lists_within;
use stacks::{join_stacks, merge_frames_by_name};

/// How many bytes the stacks may take on a page. The call sites get as many again, and the holders a quarter
/// as many.
pub const PART_BYTES: usize = 4_000_000;
/// About the fewest bytes that a node of the call tree takes on the page.
const FRAME_BYTES: usize = 10;
/// Below this many frames or call sites, the size comes from the number of tests, and joining more does not
/// help.
const FEWEST: usize = 1000;
/// At most this many tests keep their histories, since each history takes up to 12 kB.
const MOST_HISTORIES: usize = 50;

/// Joins the tests with their stacks, and shrinks those, their histories and their holders. Their call sites are
/// fitted by [`lists_within`].
pub fn graphs_within(part_bytes: usize, tests: Vec<Test>, tables: StackTables) -> Graphs {
    let frames = tables.frames.values().into_iter().cloned().collect();
    let mut graphs = Graphs { tests, frames, stacks: tables.stacks, lacks_frame_lines: false };
    shrink(&mut graphs, part_bytes);
    graphs
}

fn shrink(graphs: &mut Graphs, part_bytes: usize) {
    if !stacks_fit(graphs, part_bytes) {
        merge_frames_by_name(graphs);
        let mut max_frames = (part_bytes / FRAME_BYTES).min(graphs.stacks.count());
        while !stacks_fit(graphs, part_bytes) && max_frames >= FEWEST {
            max_frames = max_frames * 2 / 3;
            join_stacks(graphs, max_frames);
        }
    }
    drop_small_histories(graphs);
    let mut max_holders = MOST_HOLDERS;
    while max_holders > 1
        && !fits_in(part_bytes / 4, &Vec::from_iter(graphs.tests.iter().map(|it| &it.scans)))
    {
        max_holders /= 2;
        graphs.tests.iter_mut().flat_map(|test| &mut test.scans).for_each(|it| it.keep_largest(max_holders));
    }
}

fn drop_small_histories(graphs: &mut Graphs) {
    let mut tests: Vec<_> = graphs.tests.iter_mut().filter(|test| test.history.is_some()).collect();
    tests
        .sort_by_cached_key(|test| Reverse(test.history.iter().flat_map(|it| it.live.iter().copied()).max()));
    for test in tests.into_iter().skip(MOST_HISTORIES) {
        test.history = None;
        test.notes.push(
            "To keep this page small, its memory over time is left out; `render --test` has it.".into(),
        );
    }
}

/// A writer that discards up to this many bytes, and fails on any more.
struct ByteLimit(usize);

impl Write for ByteLimit {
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

fn fits_in(bytes: usize, part: &impl Serialize) -> bool {
    serde_json::to_writer(ByteLimit(bytes), part).is_ok()
}

fn stacks_fit(graphs: &Graphs, bytes: usize) -> bool {
    let stacks = graphs.tests.iter().flat_map(|test| test.stack_lists());
    fits_in(bytes, &(&graphs.frames, &graphs.stacks, stacks.collect::<Vec<_>>()))
}

/// The largest share that `figures` have of their `totals`, over all metrics. Weighing by this makes a small
/// test count as much as a large one.
fn share(figures: impl Iterator<Item = u64>, totals: &[Option<i128>]) -> f32 {
    let totals = totals.iter().map(|total| total.unwrap_or(0).unsigned_abs().max(1) as f32);
    figures.zip(totals).map(|(figure, total)| figure as f32 / total).fold(0.0, f32::max)
}
