//! Which pointers have the best claim to each block.
//!
//! Blocks are reached in rounds: from statics and thread-locals, then from stacks, then through weak
//! pointers, and last from the blocks that nothing reaches. A pointer into an earlier round is
//! dropped. So a stack that only borrows what a static owns does not share in holding it.

use super::graph::{Graph, NONE, Node};

pub struct Claims {
    /// The pointers that were kept. The graph has three more nodes: the root of blocks with no pointer to them, the root of cycles, and
    /// one that leads to every root.
    pub graph: Graph,
    pub is_unreachable: Vec<bool>,
}

struct Rounds<'a> {
    graph: &'a Graph,
    /// The round in which each node was reached.
    round: Vec<u32>,
    current: u32,
}

impl Rounds<'_> {
    /// Makes a round of all that `starts` lead to by strong edges. Returns the targets of its weak ones.
    fn reach(&mut self, starts: impl IntoIterator<Item = Node>) -> Vec<Node> {
        let (mut waiting, mut weakly) = (Vec::from_iter(starts), Vec::new());
        while let Some(node) = waiting.pop() {
            if self.round[node as usize] == NONE {
                self.round[node as usize] = self.current;
                for (target, is_weak) in self.graph.edges(node).filter(|it| self.round[it.0 as usize] == NONE)
                {
                    if is_weak { weakly.push(target) } else { waiting.push(target) }
                }
            }
        }
        self.current += 1;
        weakly
    }
}

/// The last nodes of `graph` are roots, one for each of `is_stack`.
pub fn claims(graph: &Graph, is_stack: &[bool]) -> Claims {
    let (count, blocks) = (graph.count(), graph.count() - is_stack.len() as Node);
    let mut rounds = Rounds { graph, round: vec![NONE; count as usize], current: 0 };
    let roots = |stacks: bool| (blocks..).zip(is_stack).filter(move |it| *it.1 == stacks).map(|it| it.0);
    let mut weakly = rounds.reach(roots(false));
    weakly.extend(rounds.reach(roots(true)));
    let first_weak_round = rounds.current;
    while !weakly.is_empty() {
        weakly = rounds.reach(weakly);
    }
    let is_unreachable: Vec<bool> = rounds.round.iter().map(|&round| round == NONE).collect();

    // The node that a depth-first search leaves last has no edge to it, other than from its own cycle.
    let (mut is_new, mut left) = (is_unreachable.clone(), Vec::new());
    for node in (0..blocks).filter(|&node| is_unreachable[node as usize]) {
        graph.walk(node, |node, _| std::mem::take(&mut is_new[node as usize]), |node| left.push(node));
    }
    let mut is_pointed_to = is_new;
    let mut heads = Vec::new();
    let first_lost_round = rounds.current;
    for &head in left.iter().rev() {
        if rounds.round[head as usize] == NONE {
            heads.push(head);
            rounds.reach([head]);
        }
    }

    let mut kept = Graph::default();
    for node in 0..count {
        let own = rounds.round[node as usize];
        let has_claim = |&(target, is_weak): &(Node, bool)| match rounds.round[target as usize] {
            round if round == own => !is_weak,
            round => own < round && (first_weak_round..first_lost_round).contains(&round),
        };
        for (target, _) in graph.edges(node).filter(has_claim) {
            is_pointed_to[target as usize] = true;
            kept.extend([target]);
        }
        kept.close_node();
    }
    for is_cycle in [false, true] {
        kept.extend(heads.iter().copied().filter(|&head| is_pointed_to[head as usize] == is_cycle));
        kept.close_node();
    }
    kept.extend(blocks..count + 2);
    kept.close_node();
    Claims { graph: kept, is_unreachable }
}
