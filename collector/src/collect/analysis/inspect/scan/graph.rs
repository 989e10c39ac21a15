//! A directed graph in two arrays, built node by node.

use anyhow::{Result, ensure};

pub type Node = u32;

pub const NONE: Node = Node::MAX;
/// This bit marks an edge that does not own its target.
const WEAK: u32 = 1 << 31;

#[derive(Default)]
pub struct Graph {
    /// Where each node's edges end.
    ends: Vec<u32>,
    edges: Vec<u32>,
}

impl Graph {
    pub fn count(&self) -> Node {
        self.ends.len() as Node
    }

    fn start(&self, node: Node) -> usize {
        node.checked_sub(1).map_or(0, |before| self.ends[before as usize] as usize)
    }

    /// Adds edges to the node that is being built.
    pub fn extend(&mut self, targets: impl IntoIterator<Item = Node>) {
        self.edges.extend(targets);
    }

    /// Removes the edges of the node that is being built.
    pub fn forget_edges(&mut self) {
        self.edges.truncate(self.start(self.count()));
    }

    pub fn end_node(&mut self) -> Result<()> {
        ensure!(
            self.edges.len() < WEAK as usize && self.count() < WEAK - 4,
            "it has over 2 billion pointers"
        );
        self.close_node();
        Ok(())
    }

    /// Like [`Self::end_node`], for a graph that is made from one whose size was checked.
    pub fn close_node(&mut self) {
        self.ends.push(self.edges.len() as u32);
    }

    /// Each edge's target, and whether it is weak.
    pub fn edges(&self, node: Node) -> impl Iterator<Item = (Node, bool)> {
        self.targets(node).iter().map(|edge| (edge & !WEAK, edge & WEAK != 0))
    }

    /// The node's targets. The graph must have no weak edges.
    pub fn targets(&self, node: Node) -> &[Node] {
        &self.edges[self.start(node)..self.ends[node as usize] as usize]
    }

    pub fn mark_weak(&mut self, node: Node, mut is_weak: impl FnMut(Node) -> bool) {
        let range = self.start(node)..self.ends[node as usize] as usize;
        self.edges[range].iter_mut().filter(|edge| is_weak(**edge & !WEAK)).for_each(|edge| *edge |= WEAK);
    }

    /// The graph with every edge turned around. It must have no weak edges.
    pub fn reversed(&self) -> Self {
        let mut ends = vec![0; self.ends.len()];
        self.edges.iter().for_each(|&target| ends[target as usize] += 1);
        // Each of `ends` is set to its node's start, and moves to the node's end as its edges are filled in.
        ends.iter_mut().fold(0, |start, end| start + std::mem::replace(end, start));
        let mut edges = vec![0; self.edges.len()];
        for node in 0..self.count() {
            for &target in self.targets(node) {
                edges[ends[target as usize] as usize] = node;
                ends[target as usize] += 1;
            }
        }
        Self { ends, edges }
    }

    /// Walks strong edges depth first from `start`, into the nodes that `enter` accepts; it is given each with
    /// the node before. `leave` is called once all that follows a node is done.
    pub fn walk(&self, start: Node, mut enter: impl FnMut(Node, Node) -> bool, mut leave: impl FnMut(Node)) {
        let mut path = Vec::from_iter(enter(start, NONE).then_some((start, 0_u32)));
        while let Some((node, done)) = path.last_mut() {
            let (node, edge) = (*node, self.targets(*node).get(*done as usize));
            *done += 1;
            match edge.copied() {
                Some(WEAK..) => {}
                Some(target) => path.extend(enter(target, node).then_some((target, 0))),
                None => path.pop().into_iter().for_each(|_| leave(node)),
            }
        }
    }
}
