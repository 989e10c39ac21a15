//! Choosing the heaviest part of a call tree that is too large to draw.

use crate::support::tree::Tree;

/// Weights that differ only in this many low bits are kept or left out together, which gives 8 groups per
/// doubling.
const IGNORED_BITS: u32 = 20;

pub struct Pruning {
    /// The weight of each node, including its descendants. Weights only rank nodes, so they need not be
    /// exact.
    weights: Vec<f32>,
    /// Every node that is left out weighs less than this, and no other does.
    pub least: f32,
}

impl Pruning {
    /// Keeps at most `max_nodes` nodes, and the root. `ends` gives each stack's last node and weight.
    pub fn new(tree: &Tree<1>, ends: impl Iterator<Item = (u32, f32)>, max_nodes: usize) -> Self {
        let mut weights = vec![0.0_f32; tree.count()];
        for (node, weight) in ends {
            weights[node as usize] += weight;
        }
        // The bits of a positive float sort as its value does.
        let mut counts = vec![0_usize; 1 << (u32::BITS - IGNORED_BITS)];
        for (node, (parent, _)) in (1..tree.count()).zip(tree.edges()).rev() {
            weights[parent as usize] += weights[node];
            counts[(weights[node].to_bits() >> IGNORED_BITS) as usize] += 1;
        }
        let mut kept = 0;
        let first_left_out = counts.iter().rposition(|count| {
            kept += count;
            kept > max_nodes
        });
        let least = first_left_out.map_or(0.0, |group| f32::from_bits((group as u32 + 1) << IGNORED_BITS));
        Self { weights, least }
    }

    /// The node itself if it is kept, or else its nearest ancestor that is.
    pub fn nearest_kept(&self, tree: &Tree<1>, mut node: u32) -> u32 {
        while let Some((parent, _)) = tree.split(node).filter(|_| self.weights[node as usize] < self.least) {
            node = parent;
        }
        node
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_caller_weighs_as_much_as_all_it_calls() {
        let mut tree = Tree::default();
        let (heavy, shared) = (tree.child(0, 0), tree.child(0, 1));
        let light: Vec<u32> = (0..10).map(|label| tree.child(shared, label)).collect();
        let kept = |max_nodes| {
            let ends = light.iter().map(|&node| (node, 1.0)).chain([(heavy, 5.0)]);
            let pruning = Pruning::new(&tree, ends, max_nodes);
            [heavy, light[3]].map(|node| pruning.nearest_kept(&tree, node))
        };
        assert_eq!(
            [kept(12), kept(11), kept(1), kept(0)],
            [[heavy, light[3]], [heavy, shared], [0, shared], [0, 0]]
        );
    }
}
