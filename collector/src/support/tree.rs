//! Call stacks as a tree of interned (caller, frame) pairs.

use std::num::NonZeroU32;

use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Debug, Default)]
struct Node {
    parent: u32,
    label: u32,
    first_child: Option<NonZeroU32>,
}

/// Nodes are numbered in the order of their making, after the roots. There is at least one root.
#[derive(Clone, Debug)]
pub struct Tree<const ROOTS: u32> {
    nodes: Vec<Node>,
    /// Most frames have one callee, so few nodes need a lookup, and its cache miss.
    later_children: FxHashMap<(u32, u32), u32>,
}

impl<const ROOTS: u32> Default for Tree<ROOTS> {
    fn default() -> Self {
        Self { nodes: vec![Node::default(); ROOTS as usize], later_children: FxHashMap::default() }
    }
}

impl<const ROOTS: u32> Tree<ROOTS> {
    /// The child of `parent` that has this label, made if need be.
    #[inline]
    pub fn child(&mut self, parent: u32, label: u32) -> u32 {
        let new = self.nodes.len() as u32;
        let child = match self.nodes[parent as usize].first_child {
            None => {
                self.nodes[parent as usize].first_child = NonZeroU32::new(new);
                new
            }
            Some(first) if self.nodes[first.get() as usize].label == label => first.get(),
            _ => *self.later_children.entry((parent, label)).or_insert(new),
        };
        if child == new {
            self.nodes.push(Node { parent, label, first_child: None });
        }
        child
    }

    /// A node's parent and label, or `None` for a root.
    #[inline]
    pub fn split(&self, node: u32) -> Option<(u32, u32)> {
        (node >= ROOTS).then(|| self.nodes[node as usize]).map(|node| (node.parent, node.label))
    }

    /// The parent and label of each node but the roots, in order.
    pub fn edges(&self) -> impl ExactSizeIterator<Item = (u32, u32)> {
        self.nodes[ROOTS as usize..].iter().map(|node| (node.parent, node.label))
    }

    /// How many nodes there are, the roots included.
    pub fn count(&self) -> usize {
        self.nodes.len()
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
        }
    }
}
