//! Makes the flamegraphs' data smaller, by merging frames and joining light stacks.

use smallvec::SmallVec;

use super::share;
use crate::profile::Origin;
use crate::report::render::html::data::{Frame, Graphs, Test};
use crate::report::render::prune::Pruning;
use crate::report::render::table::Table;
use crate::support::tree::Tree;

const JOINED_STACKS: &str = "(smaller stacks)";
/// The reader of a diff has come for the stacks that changed, so those are the last to be joined.
const CHANGE_WEIGHT: f32 = 100.0;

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
    names: Table<String>,
    /// The copy of each old stack, or 0 if it has none yet.
    by_old_stack: Vec<u32>,
}

impl Rebuilt {
    fn frame(&mut self, name: &str, origin: Origin) -> u32 {
        let index = self.names.insert_copy(name);
        self.frames.extend((index as usize == self.frames.len()).then(|| (name.to_owned(), None, origin)));
        index
    }

    /// Copies a stack of the old `tree`, whose labels are indexes into the old `frames`.
    fn copy(&mut self, frames: &[Frame], tree: &Tree<1>, mut stack: u32) -> u32 {
        self.by_old_stack.resize(tree.count(), 0);
        let mut uncopied = SmallVec::<[_; 32]>::new();
        while let Some((caller, frame)) = tree.split(stack).filter(|_| self.by_old_stack[stack as usize] == 0)
        {
            uncopied.push((stack, frame));
            stack = caller;
        }
        uncopied.into_iter().rev().fold(self.by_old_stack[stack as usize], |caller, (old, frame)| {
            let (name, _, origin) = &frames[frame as usize];
            let frame = self.frame(name, *origin);
            self.by_old_stack[old as usize] = self.tree.child(caller, frame);
            self.by_old_stack[old as usize]
        })
    }
}

/// Merges the frames that have the same name. The graph does that anyway, so only their lines are lost. It
/// must come before [`join_stacks`], or a name could be shown with the figures of only some of its lines.
pub fn merge_frames_by_name(graphs: &mut Graphs) {
    let mut new = Rebuilt::default();
    for test in &mut graphs.tests {
        renumber_stacks(test, |stack| new.copy(&graphs.frames, &graphs.stacks, stack));
    }
    (graphs.frames, graphs.stacks, graphs.lacks_frame_lines) = (new.frames, new.tree, true);
}

/// Cuts each light stack short at its nearest heavy caller, and ends it there with a marker frame.
pub fn join_stacks(graphs: &mut Graphs, max_frames: usize) {
    let tree = &graphs.stacks;
    let ends = graphs.tests.iter().flat_map(|test| {
        let totals = &test.selected.totals;
        let delta = test.comparison.as_ref().map_or(&[][..], |comparison| &comparison.delta);
        // A compared stack weighs as much as its two sides together, and as its part in the test's change.
        let weight = move |figures: &[u64]| {
            let (head, base) = figures.split_at(totals.len());
            let moved = head.iter().zip(base).zip(delta);
            let moved =
                moved.map(|((head, &base), by)| by.filter(|&by| by != 0).map_or(0, |_| head.abs_diff(base)));
            [head, base].map(|side| share(side.iter().copied(), totals)).iter().sum::<f32>()
                + CHANGE_WEIGHT * share(moved, delta).min(1.0)
        };
        test.stack_lists().flatten().map(move |(stack, figures)| (*stack, weight(figures)))
    });
    let pruning = Pruning::new(tree, ends, max_frames);
    let mut new = Rebuilt::default();
    for test in &mut graphs.tests {
        let mut is_joined = false;
        renumber_stacks(test, |stack| {
            let kept = pruning.nearest_kept(tree, stack);
            let copy = new.copy(&graphs.frames, tree, kept);
            if kept == stack {
                return copy;
            }
            is_joined = true;
            let marker = new.frame(JOINED_STACKS, Origin::Marker);
            new.tree.child(copy, marker)
        });
        test.has_joined_stacks |= is_joined;
    }
    (graphs.frames, graphs.stacks) = (new.frames, new.tree);
}
