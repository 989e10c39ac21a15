//! A test's stacks on both sides, matched by function.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::identity::Identity;
use super::{BASE, Diff, HEAD, TestDiff};
use crate::profile::{Frame, FrameId, Metric, Origin, Site};
use crate::report::select::FoldMemory;
use crate::support::tree::Tree;

/// One function. It has the same name wherever it appears in a test: the head's, if it has one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MatchedFrame {
    pub name: Arc<str>,
    pub origin: Origin,
}

/// One frame of one side's stack.
pub struct MatchedStep<'s> {
    pub side: usize,
    pub id: FrameId,
    pub function: &'s MatchedFrame,
    /// The frame as this side has it, with its file and line.
    pub frame: &'s Frame,
}

/// A function in a test's call tree. Its figures include those of its children.
#[derive(Debug)]
pub struct CallNode {
    pub frame: MatchedFrame,
    pub parent: Option<usize>,
    pub base: u64,
    pub head: u64,
    /// The width of the stacks that end here, each of which counts with its larger side.
    pub own_width: u64,
}

impl CallNode {
    pub fn change(&self) -> i128 {
        i128::from(self.head) - i128::from(self.base)
    }
}

impl<'a> Diff<'a> {
    /// Works out a value for each of a test's trimmed stacks, with `step` as in `View::fold`.
    /// Returns the head's sites and then the base's, each with its side and its value.
    pub fn fold_stacks<'t, T: Copy + Default>(
        &self,
        test: &TestDiff<'t>,
        outermost: T,
        mut step: impl FnMut(T, MatchedStep) -> T,
    ) -> Vec<(usize, &'t Site, T)> {
        let (mut shown, mut ends) = (FxHashMap::<Identity, MatchedFrame>::default(), Vec::new());
        for (side, test) in [(HEAD, test.head), (BASE, test.base)] {
            let (view, mut memory) = (&self.sides[side].view, FoldMemory::default());
            for site in test.into_iter().flat_map(|test| &test.sites) {
                let value = view.fold(site.stack, &mut memory, outermost, |caller, id| {
                    let frame = view.frame(id);
                    let named = || MatchedFrame { name: view.name(id), origin: frame.origin };
                    let function = shown.entry(self.sides[side].identity(id)).or_insert_with(named);
                    step(caller, MatchedStep { side, id, function, frame })
                });
                ends.push((side, site, value));
            }
        }
        ends
    }

    /// The call tree of a test in one metric, depth first and with siblings in the order of their names. The
    /// first node is the test itself.
    pub fn call_tree(&self, test: &TestDiff, metric: Metric) -> Vec<CallNode> {
        let (mut tree, mut frames) = (Tree::<1>::default(), Vec::<MatchedFrame>::new());
        let (mut by_id, mut by_name) = (FxHashMap::default(), FxHashMap::default());
        let ends = self.fold_stacks(test, 0, |caller, MatchedStep { side, id, function, .. }| {
            let label = by_id.entry((side, id)).or_insert_with(|| {
                *by_name.entry(function.clone()).or_insert_with(|| {
                    frames.push(function.clone());
                    frames.len() as u32 - 1
                })
            });
            tree.child(caller, *label)
        });
        let mut own = vec![[0_u64; 2]; tree.count()];
        for (side, site, node) in ends {
            own[node as usize][side] = own[node as usize][side].saturating_add(metric.of(site));
        }

        let node = |frame, parent, [base, head]: [u64; 2]| CallNode {
            frame,
            parent,
            base,
            head,
            own_width: base.max(head),
        };
        let root = MatchedFrame { name: test.label.as_str().into(), origin: Origin::Marker };
        let (mut nodes, mut path) = (vec![node(root, None, own[0])], vec![0]);
        tree.walk_by_labels(&frames, |at, depth, label| {
            path.truncate(depth + 1);
            nodes.push(node(frames[label as usize].clone(), Some(path[depth]), own[at as usize]));
            path.push(nodes.len() - 1);
        });
        for at in (0..nodes.len()).rev() {
            let CallNode { parent, base, head, .. } = nodes[at];
            if let Some(parent) = parent.map(|parent| &mut nodes[parent]) {
                (parent.base, parent.head) =
                    (parent.base.saturating_add(base), parent.head.saturating_add(head));
            }
        }
        nodes
    }
}
