//! Call stacks as a tree of interned (caller, frame) pairs.
//!
//! A new stack adds its new frames one after another, so most nodes have the previous node as their parent,
//! and need to store only their label. The others are branches, which also store their parent.
//!
//! ```text
//! node     0    1    2    3    4    5
//! label         main parse push eval push
//! parent                       1          node 4 is a branch
//! ```

use rustc_hash::FxHashMap;
use serde::{Serialize, Serializer};

use super::narrow_vec::NarrowVec;

const BLOCK_NODES: u32 = u64::BITS;

/// A bitmap of the branches among [`BLOCK_NODES`] consecutive nodes, with a count that locates their parents.
#[derive(Clone, Copy, Debug, Default)]
struct Block {
    is_branch: u64,
    branches_before: u32,
}

/// The roots, of which there are 1 to 64, come first. The other nodes are numbered in order of creation.
#[derive(Clone, Debug)]
pub struct Tree<const ROOTS: u32> {
    count: u32,
    labels: NarrowVec,
    blocks: Vec<Block>,
    branch_parents: Vec<u32>,
    /// Maps a parent and a label to the branch node.
    branches: FxHashMap<(u32, u32), u32>,
}

impl<const ROOTS: u32> Default for Tree<ROOTS> {
    fn default() -> Self {
        const { assert!(0 < ROOTS && ROOTS <= BLOCK_NODES) };
        Self {
            count: ROOTS,
            labels: NarrowVec::default(),
            blocks: vec![Block::default()],
            branch_parents: Vec::new(),
            branches: FxHashMap::default(),
        }
    }
}

impl<const ROOTS: u32> Serialize for Tree<ROOTS> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.edges())
    }
}

impl<const ROOTS: u32> Tree<ROOTS> {
    /// Finds or creates the child of `parent` that has this label.
    #[inline]
    pub fn child(&mut self, parent: u32, label: u32) -> u32 {
        let (next, new) = (parent + 1, self.count);
        if next == new {
            self.add(label, None);
            return new;
        }
        if next >= ROOTS && self.labels.get(next) == label && !self.is_branch(next) {
            return next;
        }
        let child = *self.branches.entry((parent, label)).or_insert(new);
        if child == new {
            self.add(label, Some(parent));
        }
        child
    }

    #[inline]
    fn add(&mut self, label: u32, branch_parent: Option<u32>) {
        let node = self.count;
        self.count += 1;
        self.labels.set(node, label);
        if node.is_multiple_of(BLOCK_NODES) {
            self.blocks.push(Block { is_branch: 0, branches_before: self.branch_parents.len() as u32 });
        }
        if let Some(parent) = branch_parent {
            self.blocks[(node / BLOCK_NODES) as usize].is_branch |= 1 << (node % BLOCK_NODES);
            self.branch_parents.push(parent);
        }
    }

    #[inline]
    fn is_branch(&self, node: u32) -> bool {
        self.blocks[(node / BLOCK_NODES) as usize].is_branch >> (node % BLOCK_NODES) & 1 == 1
    }

    #[inline]
    fn edge(&self, node: u32) -> (u32, u32) {
        let parent = if self.is_branch(node) {
            let block = self.blocks[(node / BLOCK_NODES) as usize];
            let earlier = block.is_branch & ((1 << (node % BLOCK_NODES)) - 1);
            self.branch_parents[(block.branches_before + earlier.count_ones()) as usize]
        } else {
            node - 1
        };
        (parent, self.labels.get(node))
    }

    /// A node's parent and label, or `None` for a root.
    #[inline]
    pub fn split(&self, node: u32) -> Option<(u32, u32)> {
        (node >= ROOTS).then(|| self.edge(node))
    }

    /// The labels from a node up to its root.
    pub fn labels_upwards(&self, node: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(self.split(node), |&(parent, _)| self.split(parent)).map(|(_, label)| label)
    }

    /// The parent and label of each node but the roots, in order.
    pub fn edges(&self) -> impl ExactSizeIterator<Item = (u32, u32)> + DoubleEndedIterator {
        (ROOTS..self.count).map(|node| self.edge(node))
    }

    /// How many nodes there are, the roots included.
    pub fn count(&self) -> usize {
        self.count as usize
    }

    /// Walks below the first root. The labels are indexes into `names`, in whose order siblings come.
    pub fn walk_by_labels(&self, names: &[impl Ord], visit: impl FnMut(u32, usize, u32)) {
        let mut sorted = Vec::from_iter(0..names.len());
        sorted.sort_unstable_by_key(|&label| &names[label]);
        let mut ranks = vec![0; sorted.len()];
        for (rank, label) in (0..).zip(sorted) {
            ranks[label] = rank;
        }
        self.walk(0, |_, label| Some(ranks[label as usize]), visit);
    }

    /// Visits the nodes below `root` depth first, passing each node, its depth from 0 and its label. Siblings
    /// come in the order of `rank(node, label)`. A node with no rank is skipped, with its whole subtree.
    pub fn walk(
        &self,
        root: u32,
        rank: impl Fn(u32, u32) -> Option<u32>,
        mut visit: impl FnMut(u32, usize, u32),
    ) {
        let mut branches: Vec<(u32, u32)> =
            self.branches.iter().map(|(&(parent, _), &node)| (parent, node)).collect();
        branches.sort_unstable();
        let mut has_branches = vec![0_u64; self.blocks.len()];
        for &(parent, _) in &branches {
            has_branches[(parent / BLOCK_NODES) as usize] |= 1 << (parent % BLOCK_NODES);
        }

        let (mut node, mut depth, mut waiting) = (root, 0, Vec::new());
        loop {
            let first = waiting.len();
            let mut add =
                |child| waiting.extend(rank(child, self.labels.get(child)).map(|at| (at, child, depth)));
            if (ROOTS..self.count).contains(&(node + 1)) && !self.is_branch(node + 1) {
                add(node + 1);
            }
            if has_branches[(node / BLOCK_NODES) as usize] >> (node % BLOCK_NODES) & 1 == 1 {
                let from = &branches[branches.partition_point(|&(parent, _)| parent < node)..];
                from.iter().take_while(|&&(parent, _)| parent == node).for_each(|&(_, child)| add(child));
                waiting[first..].sort_unstable_by(|a, b| b.cmp(a));
            }
            let Some((_, next, next_depth)) = waiting.pop() else { return };
            visit(next, next_depth, self.labels.get(next));
            (node, depth) = (next, next_depth + 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Tree;

    proptest! {
        #![proptest_config(crate::support::testing::seeded())]

        #[test]
        fn equal_pairs_and_no_others_share_a_node(steps in proptest::collection::vec((0..6_u32, 0..4_u32), 0..200)) {
            let (mut tree, mut pairs) = (Tree::<2>::default(), Vec::new());
            for (back, label) in steps {
                let pair = ((pairs.len() as u32 + 1).saturating_sub(back), label);
                if !pairs.contains(&pair) {
                    pairs.push(pair);
                }
                let node = tree.child(pair.0, pair.1);
                prop_assert_eq!(Some(node as usize - 2), pairs.iter().position(|&known| known == pair));
                prop_assert_eq!(tree.split(node), Some(pair));
            }
            prop_assert_eq!(tree.edges().collect::<Vec<_>>(), pairs);

            let (mut walked, mut path) = (Vec::new(), Vec::new());
            for root in 0..2 {
                tree.walk(root, |_, label| Some(label), |node, depth, label| {
                    path.truncate(depth);
                    path.push(label);
                    walked.push((root, path.clone(), node));
                });
            }
            prop_assert!(walked.is_sorted());
            prop_assert_eq!(walked.len(), tree.count() - 2);
            for (_, path, node) in walked {
                prop_assert!(tree.labels_upwards(node).eq(path.into_iter().rev()));
            }
        }
    }
}
