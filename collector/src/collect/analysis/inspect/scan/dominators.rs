//! Dominators by Lengauer and Tarjan's simple algorithm, in O(m log n) and without recursion.
//!
//! petgraph and the other crates use Cooper's, which is quadratic on a long doubly linked list.

use super::graph::{Graph, NONE, Node};

/// Each node that `start` leads to with its immediate dominator, which comes before it in the list.
pub fn dominators(graph: &Graph, start: Node) -> Vec<(Node, Node)> {
    // From here on, a node is known by its place in the depth-first order.
    let (mut place, mut nodes, mut parent) = (vec![NONE; graph.count() as usize], Vec::new(), Vec::new());
    let enter = |node: Node, from: Node| {
        let is_new = place[node as usize] == NONE;
        if is_new {
            place[node as usize] = nodes.len() as u32;
            nodes.push(node);
            parent.push(place.get(from as usize).copied().unwrap_or(0));
        }
        is_new
    };
    graph.walk(start, enter, |_| {});

    let (count, reversed) = (nodes.len(), graph.reversed());
    let own_places = || (0..count as u32).collect::<Vec<_>>();
    let mut forest =
        Forest { ancestor: vec![NONE; count], best: own_places(), semi: own_places(), path: Vec::new() };
    // Each bucket is a list of the nodes that have one semidominator.
    let (mut dominator, mut bucket, mut next) = (vec![0; count], vec![NONE; count], vec![NONE; count]);
    for at in (1..count).rev() {
        for from in reversed.targets(nodes[at]).iter().map(|&it| place[it as usize]).filter(|&it| it != NONE)
        {
            let best = forest.best_above(from as usize);
            forest.semi[at] = forest.semi[at].min(forest.semi[best]);
        }
        next[at] = std::mem::replace(&mut bucket[forest.semi[at] as usize], at as u32);
        forest.ancestor[at] = parent[at];
        let mut waiting = std::mem::replace(&mut bucket[parent[at] as usize], NONE);
        while waiting != NONE {
            let (node, best) = (waiting as usize, forest.best_above(waiting as usize));
            dominator[node] = if forest.semi[best] < forest.semi[node] { best as u32 } else { parent[at] };
            waiting = next[node];
        }
    }
    for at in 1..count {
        if dominator[at] != forest.semi[at] {
            dominator[at] = dominator[dominator[at] as usize];
        }
    }
    (1..count).map(|at| (nodes[at], nodes[dominator[at] as usize])).collect()
}

struct Forest {
    ancestor: Vec<u32>,
    /// The node with the lowest semidominator on the way to `ancestor`.
    best: Vec<u32>,
    semi: Vec<u32>,
    path: Vec<u32>,
}

impl Forest {
    /// The node with the lowest semidominator on the way from `node` to its tree's root.
    fn best_above(&mut self, node: usize) -> usize {
        let mut at = node;
        while self.ancestor.get(self.ancestor[at] as usize).is_some_and(|&above| above != NONE) {
            self.path.push(at as u32);
            at = self.ancestor[at] as usize;
        }
        while let Some(at) = self.path.pop() {
            let (at, above) = (at as usize, self.ancestor[at as usize] as usize);
            if self.semi[self.best[above] as usize] < self.semi[self.best[at] as usize] {
                self.best[at] = self.best[above];
            }
            self.ancestor[at] = self.ancestor[above];
        }
        self.best[node] as usize
    }
}
