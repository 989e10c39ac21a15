//! Makes the flamegraphs' data smaller, by merging frames and joining light stacks.

use rustc_hash::FxHashMap;

use super::share;
use crate::profile::Origin;
use crate::report::render::html::data::{Frame, PageData, Test};
use crate::report::render::prune::Pruning;
use crate::support::tree::Tree;

const JOINED_STACKS: &str = "(smaller stacks)";

/// Gives each of a test's stacks a new number, and sums those that then have the same one.
fn renumber_stacks(test: &mut Test, mut new: impl FnMut(u32) -> u32) {
    let library = test.library.iter_mut().map(|library| &mut library.stacks);
    let compared = test.comparison.iter_mut().map(|comparison| &mut comparison.stacks);
    for stacks in library.chain([&mut test.selected.stacks]).chain(compared) {
        stacks.iter_mut().for_each(|entry| entry.0 = new(entry.0));
        stacks.sort_unstable_by_key(|entry| entry.0);
        stacks.dedup_by(|later, kept| {
            if later.0 == kept.0 {
                kept.1.iter_mut().zip(&later.1).for_each(|(sum, &more)| *sum = sum.saturating_add(more));
            }
            later.0 == kept.0
        });
    }
}

/// A new call tree that has one frame for each name.
#[derive(Default)]
struct Rebuilt {
    frames: Vec<Frame>,
    tree: Tree<1>,
    by_name: FxHashMap<String, u32>,
    by_old_frame: FxHashMap<u32, u32>,
}

impl Rebuilt {
    fn frame(&mut self, name: &str, origin: Origin) -> u32 {
        *self.by_name.entry(name.to_owned()).or_insert_with(|| {
            self.frames.push((name.to_owned(), None, origin));
            self.frames.len() as u32 - 1
        })
    }

    fn copy(&mut self, frames: &[Frame], tree: &Tree<1>, stack: u32) -> u32 {
        let inwards = tree.labels_upwards(stack).collect::<Vec<_>>().into_iter().rev();
        inwards.fold(0, |caller, old| {
            let frame = self.by_old_frame.get(&old).copied().unwrap_or_else(|| {
                let (name, _, origin) = &frames[old as usize];
                let frame = self.frame(name, *origin);
                self.by_old_frame.insert(old, frame);
                frame
            });
            self.tree.child(caller, frame)
        })
    }
}

/// Merges the frames that have the same name. The graph does that anyway, so only their lines are lost. It
/// must come before [`join_stacks`], or a name could be shown with the figures of only some of its lines.
pub fn merge_frames_by_name(report: &mut PageData) {
    let mut new = Rebuilt::default();
    for test in &mut report.tests {
        renumber_stacks(test, |stack| new.copy(&report.frames, &report.stacks.0, stack));
    }
    (report.frames, report.stacks.0, report.lacks_frame_lines) = (new.frames, new.tree, true);
}

/// Cuts each light stack short at its nearest heavy caller, and ends it there with a marker frame.
pub fn join_stacks(report: &mut PageData, max_frames: usize) {
    let tree = &report.stacks.0;
    let ends = report.tests.iter().flat_map(|test| {
        let totals = &test.selected.totals;
        // A compared stack weighs as much as its two sides together.
        let weight = |figures: &[u64]| {
            figures.chunks(totals.len()).map(|side| share(side.iter().copied(), totals)).sum()
        };
        test.stack_lists().flatten().map(move |(stack, figures)| (*stack, weight(figures)))
    });
    let pruning = Pruning::new(tree, ends, max_frames);
    let mut new = Rebuilt::default();
    for test in &mut report.tests {
        let mut is_joined = false;
        renumber_stacks(test, |stack| {
            let kept = pruning.nearest_kept(tree, stack);
            let copy = new.copy(&report.frames, tree, kept);
            if kept == stack {
                return copy;
            }
            is_joined = true;
            let marker = new.frame(JOINED_STACKS, Origin::Marker);
            new.tree.child(copy, marker)
        });
        test.has_joined_stacks |= is_joined;
    }
    (report.frames, report.stacks.0) = (new.frames, new.tree);
}
